"""Weighs what a file's name and the flags say about its rows, and tells where they differ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.exchange.fields import label
from tokendyno.inferencex.rows import Row
from tokendyno.model.hardware import needs_gpus, priced_gpus

Facts = Mapping[str, Any]  # Fields from a file's name and from flags. They only fill gaps.

_COUNTS = ("tp", "pp", "gpus", "num_prefill_gpu", "num_decode_gpu")
SIZES = (*_COUNTS, "ep", "dp_attention")
_FLAGS = {
    "infmax_model_prefix": "model-prefix",
    "dp_attention": "dp-attn",
    "num_prefill_gpu": "prefill-gpus",
    "num_decode_gpu": "decode-gpus",
}


def facts_from_flags(**flags: Any) -> Facts:
    """The fields that the flags of `import` stand for."""
    fields = {flag.replace("-", "_"): field for field, flag in _FLAGS.items()}
    facts = {fields.get(flag, flag): value for flag, value in flags.items() if value}
    roles = [facts[name] for name in ("num_prefill_gpu", "num_decode_gpu") if name in facts]
    if roles and (len(roles) < 2 or facts.setdefault("gpus", sum(roles)) != sum(roles)):
        raise InputError("Give both --prefill-gpus and --decode-gpus. Their sum is --gpus.")
    for name in facts.keys() & {"hw", "dp_attention"}:
        facts[name] = str(facts[name]).lower()
    if "date" in facts:
        facts["date"] = f"{facts['date']:%Y-%m-%d}"
    return facts


def unpriced_hardware(flags: Facts) -> Iterator[Problem]:
    if (hw := flags.get("hw")) and needs_gpus(hw) and hw not in priced_gpus():
        guess = did_you_mean(hw, priced_gpus())
        yield Problem(f'"{hw}" is hardware of no known price or power.{guess}')


def weighed(named: Facts, flags: Facts, *, only_file: bool) -> Row:
    """Flags for one file correct its name. Flags for many serve those whose names are silent."""
    first, second = (flags, named) if only_file else (named, flags)
    same = same_server(first, second)
    return {name: value for name, value in second.items() if same or name not in SIZES} | {**first}


def same_server(one: Facts, other: Facts) -> bool:
    """Whether two sources' sizes can be joined. Otherwise a mix would describe no real server."""
    return all(one[name] == other[name] for name in _COUNTS if one.get(name) and other.get(name))


def disagreements(named: Facts, flags: Facts, rows: Sequence[Row]) -> Iterator[str]:
    """A sentence for each flag that lost to the file or its name, or won over the name."""
    for name, given in flags.items():
        held = {label(str(row.get(name))) for row in rows}
        if held - {label(str(given))}:
            yield f"{flag_for(name)} is not used where the file or its name says otherwise."
        elif name in named and held - {str(named[name])}:
            yield f"{flag_for(name)} is used, though the file's name says {named[name]}."


def flag_for(field: str) -> str:
    return f"--{_FLAGS.get(field, field.replace('_', '-'))}"
