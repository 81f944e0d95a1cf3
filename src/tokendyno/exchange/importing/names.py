"""Reads what a result file's name says, in the spellings of InferenceX's scripts."""

import re
from math import inf

from tokendyno.engines import any_spelling
from tokendyno.inferencex.rows import Row
from tokendyno.model.hardware import priced_gpus

_NUMBERS = {
    "tp": "tp",
    "ep": "ep",
    "pp": "pp",
    "conc": "conc|concurrency",
    "isl": "isl",
    "osl": "osl",
    "gpus": "gpus",
}
_FRAMEWORKS = f"(?:dynamo-|mori-)?(?:{any_spelling()})"
_PRECISIONS = "(?:mx|nv)?fp(?:4|8|16)|bf16|int[48]"


def facts_in(file_name: str) -> Row:
    """Fields of a row. A word that the name gives two values says nothing."""
    # vLLM's client starts a name with its API flavour, which need not be the engine.
    name = re.sub(r"^[\w-]+?-(inf|[0-9.]+)qps", "", file_name.lower())

    def word(pattern: str) -> str | None:
        found = set(re.findall(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", name))
        return found.pop() if len(found) == 1 else None

    facts: Row = {
        field: int(digits)
        for field, spelled in _NUMBERS.items()
        if (digits := word(rf"(?:{spelled})[_=-]?([1-9][0-9]{{0,8}})"))
    }
    # The sizes may be those of one role or one replica, and then do not count the GPUs.
    replicated = word("dp[_=-]?([2-9]|[1-9][0-9]+)") or facts.get("ep", 0) > facts.get("tp", inf)
    if "prefill" in name or "decode" in name or (replicated and "gpus" not in facts):
        facts = {field: size for field, size in facts.items() if field not in ("tp", "ep", "pp")}
    if lengths := word("([1-9][0-9]{0,3}k[1-9][0-9]{0,3})k"):
        facts = (
            dict(zip(("isl", "osl"), (1024 * int(k) for k in lengths.split("k")), strict=True))
            | facts
        )
    if split := re.search(r"gpus_[0-9]+_ctx_([0-9]{1,6})_gen_([0-9]{1,6})", name):
        facts |= {"num_prefill_gpu": int(split[1]), "num_decode_gpu": int(split[2])}
    prefix = re.match(rf"agg_([^_]+)_[0-9]+k[0-9]+k|([^_]+)_[0-9]+k[0-9]+k_({_PRECISIONS})", name)
    facts |= {
        "hw": word(f"({'|'.join(map(re.escape, priced_gpus()))})"),
        "framework": word(f"({_FRAMEWORKS})"),
        "precision": word(f"({_PRECISIONS})"),
        "spec_decoding": word("spec-(none|mtp|draft_model)") or word("(?<!no[_-])(mtp)(?![_-]off)"),
        "dp_attention": word("dpa[_-]?(true|false)"),
        "infmax_model_prefix": prefix and (prefix[1] or prefix[2]),
    }
    return {field: value for field, value in facts.items() if value is not None}
