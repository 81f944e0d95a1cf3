"""Knows the type of each field that results have, and reads values that were spelled otherwise."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from math import inf, isfinite
from typing import Any

from tokendyno.inferencex.rows import Row
from tokendyno.model.metrics import METRICS, statistic_of

MOST_DEPTH = 64
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOTHING = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none", "inf", "infinity", "-infinity"}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "y": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False, "n": False}
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\u200b\ufeff]")
# In another tool's file, a field of such a name means something else.
_OURS = {"id", "kind", "run", "config", "fingerprint", "method", "source", "workload"}
_OURS |= {"official", "retracted", "retraction"}

Reader = Callable[[Any], Any]


class BadRow(Exception):
    """Each argument is one mistake in a row, as a sentence with its fix."""


def number(value: Any) -> float | None:
    if isinstance(value, str):
        if value.strip().lower() in _NOTHING:
            return None
        if not NUMBER.fullmatch(value.strip()):
            raise ValueError("a number")
    elif type(value) not in (int, float):
        raise ValueError("a number")
    try:
        found = float(value)
    except OverflowError:
        raise ValueError("a smaller number") from None
    return found if isfinite(found) else None


def figure(value: Any) -> float | None:
    found = number(value)
    if found is not None and found < 0:
        raise ValueError("a number that is not negative")
    return found


def count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < 2**53:
        return value
    found = number(value)
    if found is not None and not (0 <= found < 2**53 and found == int(found)):
        raise ValueError("a whole number that is not negative")
    return None if found is None else int(found)


def size(value: Any) -> int | None:
    found = value if type(value) is int else number(value)
    if found is not None and found < 1:
        raise ValueError("a whole number above 0")
    return count(found)


def truth(value: Any) -> bool | None:
    if isinstance(value, bool):
        return value
    word = str(value).strip().lower()
    if word not in _TRUTH and word not in _NOTHING:
        raise ValueError("true or false")
    return _TRUTH.get(word)


def truth_as_text(value: Any) -> str | None:
    return None if (found := truth(value)) is None else str(found).lower()


def text(value: Any) -> str:
    if isinstance(value, str) or type(value) is int:
        return str(value)
    raise ValueError("text")


def name(value: Any) -> str | None:
    """Text by which rows are grouped, where a stray space would start a series of its own."""
    return text(value).strip() or None


@lru_cache(maxsize=1024)
def label(value: str) -> str:
    """A name as catalogs spell it, so that "SGLang " and "sglang" make one series."""
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", value)).strip().rstrip(".").lower()


def anything(value: Any, depth: int = 0) -> Any:
    """An unknown field's value as it is, but with null for NaN and Infinity."""
    if depth > MOST_DEPTH:
        raise ValueError(f"nested at most {MOST_DEPTH} deep")
    if isinstance(value, dict):
        return {key: anything(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [anything(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def _rate(value: Any) -> float | str | None:
    return value if value == "trace" else figure(value)


def _of_each_role(names: str) -> list[str]:
    return [role + name for name in names.split() for role in ("", "prefill_", "decode_")]


_FIELDS: dict[Reader, Iterable[str]] = {
    figure: [
        *METRICS,
        *_of_each_role("avg_power_w avg_util_pct avg_mem_used_mb"),
        *"""request_throughput input_throughput output_throughput total_throughput
        total_token_throughput duration benchmark_start_time_unix benchmark_end_time_unix
        em_strict em_strict_se em_flexible em_flexible_se burstiness trace_speed
        random_range_ratio""".split(),
    ],
    number: ["score"],
    _rate: ["request_rate"],
    size: ["conc", "max_concurrency", "isl", "osl"],
    count: [
        *_of_each_role("tp ep pp dcp_size pcp_size num_workers"),
        *"""num_prefill_gpu num_decode_gpu gpus completed failed num_prompts total_input_tokens
        total_output_tokens total_output_tokens_retokenized random_input_len random_output_len
        sharegpt_output_len n_eff best_of config_id method""".split(),
    ],
    truth: """valid official retracted imported disagg is_multinode dp_attn shared_node
        chat_template prefill_dp_attention decode_dp_attention""".split(),
    truth_as_text: ["dp_attention"],
    name: """hw hardware runner model model_id infmax_model_prefix model_prefix framework precision
        spec_decoding spec_method image scenario task client backend dataset_name id run
        fingerprint config""".split(),
    text: """source source_id retraction version commit host cluster driver boot engine
        model_revision gpu_name cpu_name run_url trace trace_sha256""".split(),
    anything: ["date", "timestamp", "kind", "metrics", "mtp"],
}
_READERS = {field: reader for reader, names in _FIELDS.items() for field in names}
NUMERIC = (figure, number, _rate, size, count)
TEXTUAL = (name, text, truth_as_text)


@lru_cache(maxsize=4096)
def known(field: str) -> tuple[str, Reader]:
    """A field's own name, which may have been typed as "Median TTFT", and what reads its value."""
    plain = re.sub(r"[\s-]+", "_", field.strip().lower()).removeprefix("metrics.")
    # A file may have any percentile, and SGLang has its own name for E2EL.
    if statistic_of(plain.removesuffix("_ms").replace("e2e_latency", "e2el")):
        return plain, figure
    return (plain, _READERS[plain]) if plain in _READERS else (field, anything)


def typed(record: Mapping[str, Any], *, exported: bool = False) -> Row:
    """A record with each known field in its type. Raises BadRow with every field that is not."""
    row: Row = {}
    mistakes = []
    layout = _layout(tuple(record), exported)
    for (field, reader), value in zip(layout, record.values(), strict=True):
        if value is None or (reader is figure and type(value) is float and 0 <= value < inf):
            row[field] = value  # Most values are so, and a call for each would double the time.
            continue
        try:
            row[field] = reader(value)
        except ValueError as wanted:
            mistakes.append(f'"{field}" is {_shown(value)}, but must be {wanted}.')
    if mistakes:
        raise BadRow(*mistakes)
    return row


@lru_cache(maxsize=256)
def _layout(spelled: tuple[str, ...], exported: bool) -> list[tuple[str, Reader]]:
    layout = list(map(known, spelled))
    [(field, times)] = Counter(field for field, _ in layout).most_common(1) or [("", 0)]
    if times > 1:
        raise BadRow(f'"{field}" is given twice. Remove one.')
    if exported:
        return layout
    return [known(f"source_{each[0]}") if each[0] in _OURS else each for each in layout]


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    shown = f'"{value}"' if isinstance(value, str) else str(value).lower()
    return shown if len(shown) <= 60 else f"{shown[:57]}..."
