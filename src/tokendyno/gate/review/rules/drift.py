"""A launch should follow its engine's official recipe."""

import re
from collections.abc import Iterator, Sequence

from tokendyno.base.words import listed
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.official.recipe import OfficialRecipe
from tokendyno.gate.official.recipes import PUBLISHERS, OfficialRecipes
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.model.point import SERVER
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import FLAG, OPTION, VARIABLE
from tokendyno.shell.words import EITHER

# These fit a server to a benchmark's arm and load, which no recipe can know.
_SWEEP_SETTING = re.compile(
    r"--(host|port|model|served-model-name|\w+(-context)?-parallel-size|enable-expert-parallel"
    r"|max-(model-len|num-seqs|num-batched-tokens|cudagraph-capture-size)|gpu-memory-utilization"
    r"|no-enable-prefix-caching|stream-interval|disable-log-\S+|trust-remote-code)"
    r"|--(model-path|[tdep]p-size|attn-dp-size|enable-dp-attention|context-length|enable-metrics"
    r"|mem-fraction-static|max-(running-requests|prefill-tokens)|cuda-graph-max-bs\S*"
    r"|chunked-prefill-size|disable-radix-cache|scheduler-recv-interval)"
    r"|\w+_TIMEOUT(_S)?|\w+_CACHE_ROOT|(?!VLLM_|AITER_|NCCL_|SGLANG_|SGL_)\w+"
)


def drifted_launches(review: UnderReview) -> Iterator[Fault]:
    for engine, folder in review.official_recipes.items():
        if folder:
            yield from _drifted_from(engine, PUBLISHERS[engine].read(folder), review)


def _drifted_from(engine: str, recipes: OfficialRecipes, review: UnderReview) -> Iterator[Fault]:
    change = review.change
    for diff in change.edited_configs:
        if not (diff.added and diff.added[0].point.case.framework == engine):
            continue
        old = _drift(diff.before, change.base, recipes)
        new = {d: at for d, at in _drift(diff.added, change.head, recipes).items() if d not in old}
        if new:
            planned, official = next(iter(new.values()))
            message = (
                f"{diff.config} differs from {PUBLISHERS[engine].title} {official.file}: it "
                f"{listed(new, 30)}. Follow the recipe, or change it upstream first."
            )
            yield Fault(*review.launch_place(planned), message)


def _drift(
    points: Sequence[Planned], side: Revision, recipes: OfficialRecipes
) -> dict[str, tuple[Planned, OfficialRecipe]]:
    """Each difference, with the first point that has it."""
    found: dict[str, tuple[Planned, OfficialRecipe]] = {}
    for planned in points:
        case = planned.point.case
        if not case.multinode and (official := recipes.of(case)):
            for difference in _differences(_settings(planned, side), official):
                found.setdefault(difference, (planned, official))
    return found


def _settings(planned: Planned, side: Revision) -> dict[str, str]:
    own = {t: value for t, value in side.settings_of(planned).items() if t.role == SERVER}
    settings = {t.name: value for t, value in own.items() if t.kind in (FLAG, VARIABLE)}
    if settings.pop("--config", None):  # vLLM reads each key of that file as a flag.
        options = {t.name: value for t, value in own.items() if t.kind == OPTION}
        settings |= {f"--{name}": "" if v == "true" else v for name, v in options.items()}
    return settings


def _differences(launch: dict[str, str], official: OfficialRecipe) -> Iterator[str]:
    if not any(name.startswith("-") for name in launch):
        return
    for name, value in official.required.items():
        # A script's JSON that holds a variable cannot be taken apart.
        if name not in launch and name.partition(".")[0] not in launch:
            yield f"lacks {_setting(name, value)}"
    for name, value in launch.items():
        allowed = official.optional.get(name, set()) | {official.required.get(name)}
        wanted = sorted(each for each in allowed if each is not None)
        if wanted and "<" not in value and not set(value.split(EITHER)) & set(wanted):
            yield f"has {_setting(name, value)} in place of {' or '.join(wanted)}"
        elif not (wanted or _SWEEP_SETTING.fullmatch(name) or _is_offered(name, official)):
            yield f"adds {name}"


def _is_offered(name: str, official: OfficialRecipe) -> bool:
    known = (*official.required, *official.optional)
    in_guide = re.search(rf"{re.escape(name.rpartition('.')[2])}(?![\w-])", official.guide)
    return bool(in_guide) or any(other.startswith(f"{name}.") for other in known)


def _setting(name: str, value: str) -> str:
    return f"{name} {value}".strip() if name.startswith("-") else f"{name}={value}"
