"""A forced acceptance length must be the golden one for its model and its length of draft."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from tokendyno.base.words import listed
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.inferencex.variables import settings_of
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import options_in

GOLDEN = "golden_al_distribution"

_VALUE = r"""["'\\]*[ :=]+["'\\]*(\d+(?:\.\d+)?)\b"""
_LENGTH = re.compile(
    r"(?i)(SIMULATE_ACC_LEN|(?:synthetic|decode).acceptance.length|FORCE_NUM_ACCEPTED_TOKENS)"
    + _VALUE
)
_DRAFT = re.compile(
    r"(?i)(?:num.speculative.tokens|speculative.num.steps|max_draft_len|num_nextn_predict_layers"
    rf"|DECODE_MTP_SIZE){_VALUE}"
)
_ROUNDING = 0.0051  # The golden lengths have two decimals.

_Curves = dict[int, list[float]]  # By length of draft, those of each file and mode.


def other_lengths(review: UnderReview) -> Iterator[Fault]:
    change, found = review.change, dict[tuple[str, float, str], list[Planned]]()
    for diff in change.edited_configs if change.head.tree.paths(GOLDEN) else ():
        wrong = dict(_wrong_in(diff.added, change.head))
        old = {key[:2] for key, _ in _wrong_in(diff.before if wrong else (), change.base)}
        for key in (key for key in wrong if key[:2] not in old):
            found.setdefault(key, []).append(wrong[key])
    for (_, length, golden), points in sorted(found.items()):
        message = (
            f"{listed([planned.config for planned in points])} forces an acceptance length of "
            f"{length:g}, but {GOLDEN}/ gives {golden}. Use that."
        )
        file, _ = review.launch_place(points[0])
        yield Fault(file, review.line_of(file, r"(?i)ACC(EPT\w*)?.(LEN|TOKENS)"), message)


def _wrong_in(
    points: Sequence[Planned], side: Revision
) -> Iterator[tuple[tuple[str, float, str], Planned]]:
    for planned in points:
        model = planned.point.case.model_prefix
        if not (_may_force(planned, side) and (curves := _curves(side, model))):
            continue
        text = "\n".join(f"{t.name} {value}" for t, value in side.settings_of(planned).items())
        drafts = sorted({int(float(each)) for each in _DRAFT.findall(text)} & curves.keys())
        golden = sorted({length for draft in drafts or curves for length in curves[draft]})
        for name, value in _LENGTH.findall(text):
            # TensorRT-LLM leaves out the token that the model itself adds.
            length = round(float(value) + name.upper().startswith("FORCE"), 4)
            if length > 1 and all(abs(length - each) > _ROUNDING for each in golden):
                said = " or ".join(f"{each:g}" for each in golden) if drafts else "no such length"
                about = f"drafts of {listed(map(str, drafts))}" if drafts else model
                yield (model, length, f"{said} for {about}"), planned


def _may_force(planned: Planned, side: Revision) -> bool:
    script, case = side.script_of(planned), planned.point.case
    texts = side.text(script) if script else "", str(settings_of(case))
    is_named = any(re.search("(?i)accept|ACC_LEN", text) for text in texts)
    return is_named or bool(planned.recipe) or case.spec_decoding != "none"


@cache
def _curves(side: Revision, model: str) -> _Curves:
    curves: _Curves = {}
    for path in side.tree.paths(GOLDEN):
        if re.match(rf"{re.escape(model)}[_-].*\.ya?ml$", posixpath.basename(path)):
            for name, value in options_in(side.text(path)).items():
                with suppress(ValueError):
                    length = float(value)
                    curves.setdefault(int(name.rpartition(".")[2]), []).append(length)
    return curves
