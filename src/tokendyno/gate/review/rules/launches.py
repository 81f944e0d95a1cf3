"""Whether each new or changed config can run, and measures speculative decoding fairly."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.script import ShellFile, role_of
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.inferencex.scripts import script_names
from tokendyno.model.case import FIXED
from tokendyno.plan.checks import speculates
from tokendyno.plan.options import SPECULATION
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import base_for
from tokendyno.plan.traits import CLIENT, FLAG, OPTION, Trait, Traits

_ATOM_METHOD = "--method"
_CHAT_TEMPLATE = re.compile(r"--((use|apply)[-_]chat[-_]template|dsv4)\b|openai-chat")


def unrunnable(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    problems = change.head.problems_since(change.base)
    for problem in problems:
        yield Fault(problem.file or "configs", problem.line or 1, problem.message)
    if set(problems) & set(change.head.recipes.file_problems):
        return  # The recipes of a file that cannot be read would all seem to be missing.
    for diff in change.configs:
        old = {_script_kind(planned) for planned in diff.before if _is_bare(planned)}
        if bare := [p for p in diff.added if _is_bare(p) and _script_kind(p) not in old]:
            case = bare[0].point.case
            base = base_for(case.framework)
            message = (
                f"{diff.config} has no recipe and no script, so it cannot run. Add a recipe "
                f'{f"that extends {base}" if base else "with a command"} and has "configs: '
                f'[{diff.config}]", or the script {script_names(case)[-1]}.'
            )
            place = (bare[0].file, bare[0].line) if diff.before else None
            yield Fault(*(place or change.head.catalog.place(diff.config)), message)


def bare_speculation(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    for diff in change.configs:
        if any(_lacks_template(planned, change.base) for planned in _kinds(diff.before)):
            continue
        for planned in _kinds(diff.added):
            if lack := _lacks_template(planned, change.head):
                yield _template_fault(planned, review, doubtful=lack == "perhaps")
                break


def _is_bare(planned: Planned) -> bool:
    point = planned.point
    return not (point.case.multinode or planned.recipe or point.sources or planned.problems)


def _script_kind(planned: Planned) -> tuple[str, bool]:
    return planned.point.case.scenario, planned.point.case.spec_decoding == "mtp"


def _kinds(points: Sequence[Planned]) -> list[Planned]:
    """The points of a recipe, and one of each kind for a script, which they all read alike."""
    return list({p.fingerprint if p.recipe else _script_kind(p): p for p in points}.values())


def _lacks_template(planned: Planned, side: Revision) -> str | None:
    """Whether a point speculates with no chat template: "surely", "perhaps" or None."""
    point = planned.point
    declared = point.case.spec_decoding != "none"
    if workload := point.workload:
        servers = point.launch.servers if point.launch else ()
        lacks = not workload.is_templated
        return "surely" if lacks and (declared or any(map(speculates, servers))) else None
    if point.case.multinode or point.case.scenario != FIXED:
        return None
    # The library only offers the flag; a script has to pass it.
    paths = (path for path in point.sources if path not in side.library)
    scripts = [script for path in paths if (script := side.shell(path))]
    if not scripts or any(map(_passes_template, scripts)) or _library_passes_it(planned, side):
        return None
    if declared:
        return "surely"
    speculating = [script for script in scripts if _speculates(script.traits)]
    if not speculating or any(script.reads("SPEC_DECODING") for script in scripts):
        return None
    words = (w for script in speculating for c in script.shell.commands for w in c.words)
    written = any(SPECULATION.match(word) or word == _ATOM_METHOD for word in words)
    return "surely" if written else "perhaps"


def _speculates(traits: Traits) -> bool:
    named = any(t.kind in (FLAG, OPTION) and SPECULATION.match(t.name) for t in traits)
    return named or traits.get(Trait(FLAG, _ATOM_METHOD)) == "mtp"


def _passes_template(script: ShellFile) -> bool:
    commands = (words for _, words in script.commands if words[:1] != ["echo"])
    return any(_CHAT_TEMPLATE.search(word) for words in commands for word in words)


def _library_passes_it(planned: Planned, side: Revision) -> bool:
    paths = (path for path in planned.point.sources if path in side.library)
    return any(_always_passes_it(script) for path in paths if (script := side.shell(path)))


@cache
def _always_passes_it(library: ShellFile) -> bool:
    """Whether its own call of the client has the flag."""
    calls = (command.words for command in library.shell.commands)
    return any(
        _CHAT_TEMPLATE.search(" ".join(words)) and role_of(words) == CLIENT for words in calls
    )


def _template_fault(planned: Planned, review: UnderReview, *, doubtful: bool) -> Fault:
    file, line = review.launch_place(planned)
    fix = 'Add "workload: {chat-template: true}" to its recipe.'
    if not planned.recipe:
        line = review.line_of(file, "bench(mark)?.serv")
        fix = "Pass --use-chat-template to the client."
    message = (
        f"{planned.config} uses speculative decoding without the chat template, so drafts are "
        f"accepted at a rate that real prompts don't give. {fix}"
    )
    return Fault(file, line, message, doubtful)
