"""Cuts prompts of exact lengths from text whose tokens are already known. No tokenizer is here."""

from collections.abc import Sequence

from msgspec import Struct

from tokendyno.load.script import Phase

PIECE = 512  # The most words in a row that come from one place in the corpus.


class Form(Struct, frozen=True):
    """A request with gaps for its size, its output length and its prompt."""

    head: bytes
    opening: bytes
    middle: bytes
    closing: bytes

    def fill(self, prompt: bytes, output_tokens: int) -> bytes:
        start = b"%b%d%b" % (self.opening, output_tokens, self.middle)
        size = len(start) + len(prompt) + len(self.closing)
        return b"%b%d\r\n\r\n%b%b%b" % (self.head, size, start, prompt, self.closing)


class Corpus(Struct, frozen=True):
    """Random words of one token each. None needs escaping in JSON."""

    text: bytes
    starts: Sequence[int]  # Where each word begins, and last the text's end.
    openers: tuple[bytes, ...]  # Words that are one token at a message's start too.
    overhead: int  # Tokens that the server counts beside the words.

    def prompt(self, phase: Phase, ticket: int, index: int) -> bytes:
        session = phase.session(ticket)
        turn, scope = session.turns[index], phase.scope(ticket)
        left = turn.prompt_tokens - self.overhead
        parts: list[bytes] = []
        for hash_id in turn.hash_ids():
            self._add(parts, hash((scope, hash_id)), min(left, session.block))
            left -= session.block
        self._add(parts, hash((phase.salt, ticket, index)), left)
        parts[0] = parts[0].lstrip()  # Templates and tokenizers disagree about a leading space.
        return b"".join(parts)

    def _add(self, parts: list[bytes], key: int, words: int) -> None:
        """Add the words that a key stands for. Fewer words are a prefix of more."""
        text, starts, openers = self.text, self.starts, self.openers
        places = len(starts) - PIECE
        while words > 0:
            # Three independent choices open each piece, so two keys part within a few tokens.
            key = hash((key, key >> 29))
            size = min(words, PIECE)
            second, third = (key >> 12) % places, (key >> 37) % places
            parts += (
                openers[key % len(openers)],
                text[starts[second] : starts[second + min(size - 1, 2)]],
                text[starts[third] : starts[third + max(size - 3, 0)]],
            )
            words -= size
