"""Writes a new config's benchmark script, under the name that its launchers look for."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

from tokendyno.gate.diff.revision import Revision, glance_at
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.script_text import export_line, flag_text
from tokendyno.inferencex.behaviour import LIBRARY
from tokendyno.inferencex.scripts import SINGLE_NODE, script_names
from tokendyno.model.case import Case
from tokendyno.model.topology import Sizes
from tokendyno.plan.names import version_of
from tokendyno.plan.planned import Planned

_ENGINES = ("vllm", "sglang", "trt")
_EARLY_DP_ATTENTION = '--data-parallel-size "$TP" --enable-dp-attention'  # Before SGLang 1.0.
_FIXED_LENGTHS = f"{SINGLE_NODE}/fixed_seq_len"


def add_script(draft: Draft, before: Revision, key: str, recipe: Mapping[str, Any]) -> list[str]:
    """Give a config a script that serves as its recipe does. Returns what the user must know."""
    points = glance_at(draft).points[key]
    case = points[0].point.case
    if not (draft.size(LIBRARY) and before.scripts.launchers_of(case.runner)):
        return []
    if case.framework not in _ENGINES or recipe.get("extends", case.framework) != case.framework:
        return [f"warning: {key} has no script, so its launchers can't run it."]
    folder = _FIXED_LENGTHS if draft.paths(_FIXED_LENGTHS) else SINGLE_NODE
    own, plain = (f"{folder}/{name}" for name in script_names(case))
    used = {before.script_of(planned) for planned in before.plan.points if _is_like(planned, case)}
    if draft.size(own) or used - {None}:
        there = min(filter(None, used), default=own)
        return [f"warning: the launchers of {key} would run {there}, which was there."]
    content = _script([planned.point.case for planned in points], recipe, folder, draft).encode()
    # Not every launcher tries the name with the framework.
    is_plain = case.framework != "trt" and not draft.size(plain)
    draft.edited[plain if is_plain else own] = content
    return list(_doubts(glance_at(draft), case, plain if is_plain else own))


def _is_like(planned: Planned, case: Case) -> bool:
    """Whether a script that is named for a case would be taken for another point too."""
    other = planned.point.case
    is_single = other.scenario == case.scenario and not other.multinode
    return is_single and script_names(other)[0] == script_names(case)[0]


def _doubts(after: Revision, case: Case, script: str) -> Iterator[str]:
    for launcher, started in after.exact.started_by_launchers(case).items():
        if script not in started:
            other = next((path for path in started if path.startswith(SINGLE_NODE)), None)
            does = f"starts {other} for it" if other else f"does not start {script}"
            yield f"warning: {launcher} {does}. Teach it this model and this script's name."


def _script(cases: list[Case], recipe: Mapping[str, Any], folder: str, draft: Draft) -> str:
    case, library = cases[0], draft.text(LIBRARY)
    args = recipe.get("args", {})
    options = recipe.get("files", {}).get("options.yaml")
    client = ["--use-chat-template"] * (case.spec_decoding != "none")
    client += ["--trust-remote-code"] * any("trust" in name for name in args)
    sizes = {"EP_SIZE": "ep", "PP_SIZE": "pp", "DP_ATTENTION": "dp_attn"}
    usual = Sizes()
    needed = [n for n, f in sizes.items() if any(getattr(c, f) != getattr(usual, f) for c in cases)]
    is_early = (version := version_of(case.image)) and version < (1,)
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return templates.from_string(Path(__file__).with_name("script.sh.j2").read_text()).render(
        engine=case.framework,
        library=posixpath.relpath(LIBRARY, folder),
        functions=re.findall(r"(?m)^(\w+)\(\)", library),
        # A launcher that hands on only some variables must fail, and not serve another arm.
        needed="".join(f" {name}" for name in needed),
        exports=[export_line(name, value) for name, value in recipe.get("env", {}).items()],
        args=args,
        flags=[flag_text(name, value, case.framework) for name, value in args.items()],
        options=yaml.safe_dump(options, sort_keys=False) if options else "",
        dp_attention=_EARLY_DP_ATTENTION if is_early else '--attn-dp-size "$TP"',
        client=client,
    )
