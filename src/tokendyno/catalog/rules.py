"""The rules of a config that span several fields.

They read the config as it is written and pass over whatever has the wrong shape, so they are
reported together with the schema's mistakes, not after those are fixed.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import ValidationError

from tokendyno.base.yaml.document import adapter
from tokendyno.base.yaml.mistakes import Keys
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.master import EARLIER_FIXED, AgenticArm, Config, Scenarios
from tokendyno.model.case import AGENTIC, FIXED, SCENARIOS
from tokendyno.model.images import is_contained, is_endpoint

Fields = dict[str, Any]
Mistakes = Iterator[tuple[Keys, str]]

_ROLES = ("prefill", "decode")
_SIZES = ("tp", "pp", "dcp-size", "pcp-size")
_PACKAGE = re.compile(r"\w[\w.-]* ?[=<>][^/]*")


def broken_rules(written: Any) -> Mistakes:
    """The keys and a message for each rule that a config breaks."""
    config = _given(written)
    multinode = _read(bool, config.get("multinode", None if _misspelt(config, Config) else False))
    if multinode is False:
        if _read(bool, config.get("disagg")):
            yield ("disagg",), '"disagg" needs "multinode: true". Set that, or remove "disagg".'
        yield from _transfer(config)
    yield from _image(config.get("image"))
    if config:
        yield from _scenarios(config)
    for keys, written_arm in _arms(config):
        for at, message in _arm(_given(written_arm), config, multinode, AGENTIC in keys):
            # A misspelt field has its own message, and would only be told again as missing.
            if at or not _misspelt(written_arm, AgenticArm):
                yield keys + at, message


def _image(image: Any) -> Mistakes:
    if isinstance(image, str) and is_contained(image) and _PACKAGE.fullmatch(image):
        yield ("image",), f'"{image}" is no image. Write "pip:{image}" or "conda:{image}".'


def _scenarios(config: Fields) -> Mistakes:
    written = config.get("scenarios", {})
    scenarios = _given(written)
    misspelt = _misspelt(config, Config) or _misspelt(scenarios, Scenarios)
    if EARLIER_FIXED in config:
        if FIXED in scenarios:
            yield (EARLIER_FIXED,), f'"{EARLIER_FIXED}" is the earlier "{FIXED}". Keep one of them.'
    elif isinstance(written, dict) and not any(scenarios.values()) and not misspelt:
        yield ("scenarios",), f'it has no scenario. Add "{FIXED}" under "scenarios".'


def _arms(config: Fields) -> Iterator[tuple[Keys, Fields]]:
    scenarios = _given(config.get("scenarios"))
    lists: dict[Keys, Any] = {("scenarios", name): scenarios.get(name) for name in SCENARIOS}
    for keys, listed in (lists | {(EARLIER_FIXED,): config.get(EARLIER_FIXED)}).items():
        for n, scenario in _mappings(listed):
            for m, arm in _mappings(scenario.get("search-space")):
                yield (*keys, n, "search-space", m), arm


def _arm(arm: Fields, config: Fields, multinode: bool | None, agentic: bool) -> Mistakes:
    for name in ("router", "kv-p2p-transfer"):
        if name in arm and name in config:
            yield (name,), f'"{name}" is set on both the config and this arm. Keep one of them.'
    yield from _concurrency(arm)
    yield from _context_parallel(arm, ())
    for role in _ROLES:
        yield from _context_parallel(_given(arm.get(role)), (role,))
    if multinode is not None:
        yield from _multi_node(arm, agentic) if multinode else _single_node(arm, config)
    if agentic:
        yield from _offloading(arm)


def _concurrency(arm: Fields) -> Mistakes:
    ends = [name for name in ("conc-start", "conc-end") if name in arm]
    listed = arm.get("conc-list", []) != []
    if listed and ends:
        yield (
            (ends[0],),
            f'an arm has both "conc-list" and "{ends[0]}". Keep the list or the range.',
        )
    elif not listed and len(ends) < 2:
        yield (), 'an arm needs "conc-list", or both "conc-start" and "conc-end".'
    start, end = _read(int, arm.get("conc-start")), _read(int, arm.get("conc-end"))
    if start and end and start > end > 0:
        yield ("conc-start",), f'"conc-start" ({start}) is above "conc-end" ({end}). Swap them.'


def _context_parallel(sizes: Fields, keys: Keys) -> Mistakes:
    tp, dcp = _read(int, sizes.get("tp")), _read(int, sizes.get("dcp-size"))
    if tp and dcp and tp % dcp:
        message = f'"dcp-size" ({dcp}) does not divide "tp" ({tp}). Choose a size that does.'
        yield (*keys, "dcp-size"), message


def _single_node(arm: Fields, config: Fields) -> Mistakes:
    if role := next((role for role in _ROLES if role in arm), None):
        yield (role,), f'"{role}" needs "multinode: true" on the config. Set that, or use "tp".'
    elif "tp" not in arm and not is_endpoint(str(config.get("image"))):
        yield (), '"tp" is missing. Add it.'
    yield from _transfer(arm)


def _transfer(fields: Fields) -> Mistakes:
    if "kv-p2p-transfer" in fields:
        yield ("kv-p2p-transfer",), '"kv-p2p-transfer" needs "multinode: true". Remove it.'


def _multi_node(arm: Fields, agentic: bool) -> Mistakes:
    if not all(role in arm for role in _ROLES):
        yield (), 'with "multinode: true", an arm needs "prefill" and "decode" blocks.'
        return
    # InferenceX lets an agentic arm carry these two beside its roles, and ignores them.
    for name in _SIZES if agentic else (*_SIZES, "ep", "dp-attn"):
        if name in arm:
            yield (name,), f'a multi-node arm has no "{name}". Move it into "prefill" and "decode".'
    named = [role for role in _ROLES if "hardware" in _given(arm[role])]
    if len(named) == 1:
        message = f'only "{named[0]}" has "hardware". Set it on both roles or on neither.'
        yield (named[0], "hardware"), message


def _offloading(arm: Fields) -> Mistakes:
    offloads = arm.get("kv-offloading", "none") != "none"
    backend = arm.get("kv-offload-backend", "none") not in ("", "none")
    if "offloading" in arm and ("kv-offloading" in arm or backend):
        yield ("offloading",), '"offloading" is the earlier "kv-offloading". Keep one form.'
    elif backend and not offloads:
        message = '"kv-offload-backend" needs "kv-offloading: dram". Set that, or remove it.'
        yield ("kv-offload-backend",), message
    elif arm.get("kv-offloading") == "dram" and not backend:
        message = '"kv-offloading: dram" needs a "kv-offload-backend", such as {name: native}.'
        yield ("kv-offloading",), message


def _given(value: Any) -> Fields:
    """The fields of a mapping that are not empty."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def _mappings(value: Any) -> list[tuple[int, Fields]]:
    items = enumerate(value) if isinstance(value, list) else ()
    return [(n, item) for n, item in items if isinstance(item, dict)]


def _misspelt(fields: Fields, schema: type[Schema]) -> bool:
    return not fields.keys() <= _names(schema)


@cache
def _names(schema: type[Schema]) -> set[str]:
    return {name.replace("_", "-") for name in schema.model_fields}


def _read(kind: type, value: Any) -> Any:
    """A number or a boolean as the schema reads it, quoted or not. None where it can't."""
    if value is None or type(value) is kind:
        return value
    try:
        return adapter(kind).validate_python(value)
    except ValidationError:
        return None
