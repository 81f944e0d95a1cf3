"""Gets a load's tokenizer, template and corpus ready, once for all the loads that share them."""

import json
import random
import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from tokendyno.base.errors import InputError
from tokendyno.load.corpus import Corpus
from tokendyno.load.spec import Load
from tokendyno.load.template import chat_frame
from tokendyno.load.tokenizer import Tokenizer, load_tokenizer, special_tokens

_CORPUS_WORDS = 1 << 17
_FEWEST_WORDS = 8
_OPENERS = 1024
_BYTES_A_TOKEN = 4
_CHECKED_AT_ONCE = 1 << 14
# Kinds of vocabulary, as (a piece that is a word, what goes before it in a text): pieces that
# hold their space, pieces between spaces, and single letters.
_SPELLINGS = (
    (r"^[Ġ▁ ]([A-Za-z]+)$", " "),
    (r"^([A-Za-z0-9]+)$", " "),
    (r"^([A-Za-z])$", ""),
)
_lock = threading.Lock()
_tokenizer = lru_cache(maxsize=2)(load_tokenizer)


class Prompts(NamedTuple):
    tokenizer: Tokenizer
    corpus: Corpus
    frame: tuple[str, str]  # What the client itself puts around each message.
    is_exact: bool  # False where the server applies a template that the tokenizer lacks.


def prompts_for(load: Load) -> Prompts:
    variables = json.dumps(load.extra_body.get("chat_template_kwargs") or {})
    with _lock:
        source = load.tokenizer or load.model
        added = _tokenizer(source).added_by_sglang if load.engine == "sglang" else None
        return _prompts(
            source, load.is_chat, load.chat_template and not load.is_chat, variables, added
        )


def depends_on_engine(load: Load) -> bool:
    """Whether engines disagree on the tokens that they put around its prompts."""
    with _lock:
        return _tokenizer(load.tokenizer or load.model).added_by_sglang is not None


@lru_cache(maxsize=4)
def _prompts(
    source: str, chat: bool, templated: bool, variables: str, added: int | None
) -> Prompts:
    tokenizer = _tokenizer(source)
    frame = chat_frame(tokenizer, json.loads(variables)) if chat or templated else None
    if templated and not frame:
        raise InputError(
            f"The tokenizer {source} has no chat template. Use the chat endpoint, so that the "
            "server applies its own (endpoint: chat), or name the tokenizer of its chat version."
        )
    before, after = frame or ("", "")
    # On the chat endpoint the server applies the template, and adds nothing more. On the other
    # it adds its start token to any text, so the template's own would be a second one.
    added = tokenizer.added if added is None else added
    added = 0 if chat and frame else added
    if added:
        before = before.removeprefix(special_tokens(tokenizer.settings).get("bos_token", ""))
    corpus = _make_corpus(tokenizer, lambda text: tokenizer.count(before + text + after) + added)
    return Prompts(
        tokenizer, corpus, ("", "") if chat else (before, after), bool(frame) or not chat
    )


def _make_corpus(tokenizer: Tokenizer, counted: Callable[[str], int]) -> Corpus:
    """Random words, whose counts are proven. `counted` is what the server counts for a message."""
    vocabulary = "\n".join(tokenizer.pieces())
    for pattern, space in _SPELLINGS:
        found = sorted(set(re.findall(pattern, vocabulary, re.MULTILINE)))
        words = _single_tokens(tokenizer, [space + word for word in found])
        if len(words) >= _FEWEST_WORDS and (made := _checked_text(tokenizer, words)):
            overhead, openers = _openers(words, counted)
            return Corpus(*made, tuple(word.encode() for word in openers), overhead)
    raise InputError(
        f"The tokenizer {tokenizer.source} has too few words that stay one token in a text, so "
        "prompts of an exact length cannot be made. Check that it is the model's own."
    )


def _exact(tokenizer: Tokenizer, words: list[str]) -> bool:
    """Whether each word is one token. A text's first word has rules of its own, so one leads."""
    lead = "".join(words[:1])
    return tokenizer.count(lead + "".join(words)) == tokenizer.count(lead) + len(words)


def _single_tokens(tokenizer: Tokenizer, words: list[str]) -> list[str]:
    """Halve the list until each part has as many tokens as words: nearly all do at once."""
    if _exact(tokenizer, words):
        return words
    if len(words) == 1:
        return []
    half = len(words) // 2
    return _single_tokens(tokenizer, words[:half]) + _single_tokens(tokenizer, words[half:])


def _checked_text(tokenizer: Tokenizer, words: list[str]) -> "tuple[bytes, array[int]] | None":
    chance = random.Random(0)
    table = chance.sample(words, min(len(words), 1 << 16))
    table *= -(-(1 << 16) // len(table))
    texts, lengths = [], array("I")
    for _ in range(0, _CORPUS_WORDS, _CHECKED_AT_ONCE):
        drawn = [table[number] for number in array("H", chance.randbytes(2 * _CHECKED_AT_ONCE))]
        texts.append("".join(drawn))
        lengths.extend(map(len, drawn))
        if not _exact(tokenizer, drawn):
            return None
    return "".join(texts).encode(), array("I", accumulate(lengths, initial=0))


def _openers(words: list[str], counted: Callable[[str], int]) -> tuple[int, list[str]]:
    """The tokens that the server adds, and first words with which it adds just so many."""
    sample = random.Random(0).sample(words, min(len(words), _OPENERS))
    by_overhead = defaultdict(list)
    for word in sample:
        by_overhead[counted(word.lstrip() + word) - 2].append(word)
    # Without its space, a word may be several tokens. Take the least overhead that is no fluke.
    enough = min(max(map(len, by_overhead.values())), len(sample) // 16 + 1)
    return min(item for item in by_overhead.items() if len(item[1]) >= enough)


def counter_for(load: Load) -> tuple[Callable[[str], int], int]:
    """What counts real text, and the tokens that a template puts before a user's first words.

    The server's counts are the ones that are reported, so a model needs no tokenizer here.
    """
    try:
        with _lock:
            tokenizer = _tokenizer(load.tokenizer or load.model)
        before, _ = chat_frame(tokenizer, {}) or ("", "")
    except InputError:
        return lambda text: -(-len(text.encode()) // _BYTES_A_TOKEN), 0
    return tokenizer.count, tokenizer.count(before)
