"""Tells the edits that can move a figure from those that only see to where and how a job runs."""

import re
from fnmatch import fnmatchcase

from tokendyno.gate.diff.edits import Edit
from tokendyno.inferencex.behaviour import variables_of_engines
from tokendyno.plan.traits import FILE, FLAG, OPTION, REVISION, SETUP, STEP, UNSET, VARIABLE
from tokendyno.shell.words import EITHER

WEIGHTS = re.compile(r"MODEL|MODEL_(PATH|DIR)|model_paths\..*")

_HOUSEKEEPING = re.compile(
    r"(?i)(^|[-_.])(time[-_]?out|log(ging|s|level)?|debug|verbose|port|host|urls?|dir|cache[-_]root"
    r"|metrics|health[-_]check|served[-_]model[-_]name|slurm|sbatch|srun|identity|mounts?)($|[-_.])"
)
_CHORE = re.compile(
    r"(sudo )?(mkdir|rm|cp|mv|ls|cat|tail|sleep|wait|kill|pkill|chmod|chown|date|tar|df|hostname|hf"
    r"|curl|grep|find|tee|flock|s(alloc|queue|cancel|control)|(nvidia|rocm|amd)-smi)\b"
)
_OF_A_JOB = re.compile(r"((base|\w*override\w*)\.)?(name|default_\w+|containers|srtctl_root)($|\.)")


def moves_figures(edit: Edit) -> bool:
    name = edit.name.rpartition(" ")[2]
    if (edit.file or "").startswith("runners/") and _is_unsure(edit):
        return False
    if edit.kind in (FLAG, OPTION, VARIABLE, UNSET) and not WEIGHTS.fullmatch(name):
        is_a_script = bool(edit.file and edit.file.endswith((".sh", ".slurm")))
        if is_a_script and (_HOUSEKEEPING.search(name) or _OF_A_JOB.match(name)):
            return False
        if edit.kind in (VARIABLE, UNSET) and (edit.file or "").startswith("runners/"):
            return is_an_engines(name)
    if edit.kind in (SETUP, FILE, STEP) and (edit.file or "").startswith("runners/"):
        return False
    return edit.kind != STEP or not _CHORE.match(edit.name)


def is_a_launchers_chore(edit: Edit) -> bool:
    """One that is not worth a finding. A revision, weights and a helper's code always are."""
    is_of_launcher = re.fullmatch(r"runners/.*\.sh", edit.file or "")
    is_notable = edit.kind == REVISION or WEIGHTS.fullmatch(edit.name)
    return bool(is_of_launcher) and not (is_notable or moves_figures(edit))


def _is_unsure(edit: Edit) -> bool:
    """A branch that only its machine decides, or a step around an eval."""
    if edit.kind == REVISION:
        return not (edit.old and edit.new)
    olds, news = (set((value or "").split(EITHER)) for value in (edit.old, edit.new))
    return edit.scope == "the eval" or olds < news or news < olds


def is_housekeeping(name: str) -> bool:
    return bool(_HOUSEKEEPING.search(name))


def is_an_engines(variable: str) -> bool:
    return any(fnmatchcase(variable, glob) for glob in variables_of_engines())
