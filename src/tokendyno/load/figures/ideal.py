"""The share of prompt tokens that a cache without limit would have held when each was sent."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from tokendyno.base.data import grouped
from tokendyno.load.figures.metrics import Raw
from tokendyno.load.figures.samples import Sample
from tokendyno.load.spool import Wording


def ideal_hit_rate(raw: Raw) -> float | None:
    phase, hits = raw.phase, 0.0
    ordered = sorted(raw.completed, key=lambda sample: sample.entry.sent)

    def scope(sample: Sample) -> tuple[bool, int]:
        return bool(sample.turn.prompt_tokens), phase.scope(sample.entry.ticket)

    for (is_random, _), samples in grouped(ordered, scope).items():
        hits += _in_blocks(raw, samples) if is_random else _in_text(raw, samples)
    meant = sum(sample.turn.prompt_tokens or sample.input_tokens for sample in ordered)
    return hits / meant if meant else None


def _in_blocks(raw: Raw, samples: list[Sample]) -> int:
    held: dict[int, int] = {}  # For a chain of hash ids, the tokens held of its last block.

    def hits(ids: Iterable[int], left: int, block: int) -> int:
        chain = found = 0
        for hash_id in ids:
            chain, size = hash((chain, hash_id)), min(left, block)
            had = held.get(chain, 0)
            held[chain] = max(had, size)
            found, left = found + min(had, size), left - block
        return found

    for each in raw.sent.warmup.conversations if raw.sent.warmup else ():
        hits(each.turns[0].hash_ids(), each.turns[0].prompt_tokens, each.block)
    return sum(
        hits(s.turn.hash_ids(), s.turn.prompt_tokens, raw.phase.conversation(s.entry.ticket).block)
        for s in samples
    )


def _in_text(raw: Raw, samples: list[Sample]) -> float:
    """A first turn's shared bytes count at its own tokens a byte. A later one holds the last."""

    @lru_cache(maxsize=2)
    def opening(ticket: int) -> tuple[bytes, bool]:
        at, spool = raw.phase.conversation(ticket).wording, raw.sent.spool
        assert spool and at is not None
        return _plain(json.loads(spool.get(at, Wording).body(b"", (), 0)))

    seen, hits = _Prefixes(lambda ticket: opening(ticket)[0]), 0.0
    held: dict[int, int] = {}
    for sample in samples:
        ticket, tokens = sample.entry.ticket, sample.input_tokens
        if ticket in held:
            hits += min(held[ticket], tokens)
        else:
            text, opens_with_user = opening(ticket)
            template = min(raw.sent.template_tokens * opens_with_user, tokens)
            marked = template + len(raw.phase.mark(ticket)) * 0.5  # A token a digit, or a third.
            share = seen.add(ticket, text) / max(len(text), 1)
            hits += min(tokens, marked + share * (tokens - marked)) if held else template
        held[ticket] = tokens + sample.output_tokens
    return hits


def _plain(body: dict[str, Any]) -> tuple[bytes, bool]:
    """A request's text in a template's order, and whether a user's words come first."""
    messages = body.get("messages") or [{"content": body["prompt"]}]
    parts = [json.dumps(body["tools"])] if body.get("tools") else []
    for message in messages:
        content = message.get("content") or ""
        for part in content if isinstance(content, list) else [{"text": content}]:
            text = part.get("text") if isinstance(part, dict) else None
            parts.append(text if isinstance(text, str) else _stand_in(part))
    return "".join(parts).encode(), messages[0].get("role") == "user"


def _stand_in(image: object) -> str:
    """As long as a text of an image's usual tokens."""
    return hashlib.sha256(json.dumps(image).encode()).hexdigest() * 16


class _Prefixes:
    """A Patricia tree that holds no text, only where texts part. So it stays small."""

    def __init__(self, text_of: Callable[[int], bytes]) -> None:
        self._text_of = text_of
        self._root: tuple[int, dict[bytes, Any], int] | int | None = None

    def add(self, key: int, text: bytes) -> int:
        """The most bytes that a text shares with one before it."""
        node: Any = self._root
        while isinstance(node, tuple):
            depth, children, any_key = node
            node = children.get(text[depth : depth + 1], any_key)
        if node is None:
            self._root = key
            return 0
        other = self._text_of(node)
        shared = _common(text, other)
        top = {b"": self._root}
        children, branch = top, b""
        while isinstance(node := children.get(branch), tuple) and node[0] <= shared:
            children, branch = node[1], text[node[0] : node[0] + 1]
        if node is None:
            children[branch] = key
        elif text != other:
            after = slice(shared, shared + 1)
            children[branch] = shared, {other[after]: node, text[after]: key}, key
        self._root = top[b""]
        return shared


def _common(one: bytes, other: bytes) -> int:
    size = min(len(one), len(other))
    differs = np.frombuffer(one, np.uint8, size) != np.frombuffer(other, np.uint8, size)
    return int(differs.argmax()) if differs.any() else size
