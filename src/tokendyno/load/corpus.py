"""Cuts prompts of exact lengths from text whose tokens are already known. No tokenizer is here."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from tokendyno.load.phases import Phase

PIECE = 512  # The most words in a row that come from one place in the corpus.


class Corpus(Struct, frozen=True):
    """Random words of one token each. None needs escaping in JSON."""

    text: bytes
    starts: Sequence[int]  # Where each word begins, and last the text's end.
    openers: tuple[bytes, ...]  # Words that are one token at a message's start too.
    overhead: int  # Tokens that the server counts beside the words.

    def prompt(self, phase: Phase, ticket: int, index: int) -> bytes:
        conversation = phase.conversation(ticket)
        turn = conversation.turns[index]
        words, own = turn.prompt_tokens - self.overhead, hash((phase.salt, ticket, 1))
        if not turn.id_ranges:
            return b"".join(self._blocks(own, [index], words)).lstrip()
        scope, block, ids = phase.scope(ticket), conversation.block, list(turn.hash_ids())
        in_blocks = min(words, len(ids) * block)
        whole, rest = divmod(in_blocks, block or 1)
        parts = self._blocks(scope, ids[:whole], block)
        parts += self._blocks(scope, ids[whole : whole + 1], rest)
        parts += self._blocks(own, [index], words - in_blocks)
        parts[0] = parts[0].lstrip()  # Templates and tokenizers disagree about a leading space.
        return b"".join(parts)

    def _blocks(self, scope: int, ids: list[int], words: int) -> list[bytes]:
        """The text that each id stands for. Fewer words are a prefix of more."""
        text, starts, openers = self.text, self.starts, self.openers
        places, choices = len(starts) - PIECE, len(openers)
        pieces = _pieces(words)
        parts: list[bytes] = []
        for hash_id in ids:
            for at, few, many in pieces:
                # Three independent choices open each piece, so two ids part within a few tokens.
                key = hash((hash_id, at, scope, 0))
                second, third = (key >> 12) % places, (key >> 37) % places
                parts += (
                    openers[key % choices],
                    text[starts[second] : starts[second + few]],
                    text[starts[third] : starts[third + many]],
                )
        return parts


@lru_cache(maxsize=1024)
def _pieces(words: int) -> list[tuple[int, int, int]]:
    """Where each piece starts, and the words of its second and its third part."""
    sizes = ((at, min(words - at, PIECE)) for at in range(0, words, PIECE))
    return [(at, min(size - 1, 2), max(size - 3, 0)) for at, size in sizes]
