"""Tells the edits that can move a figure from those that only see to where and how a job runs."""

import re
from fnmatch import fnmatchcase

from tokendyno.gate.diff.edits import Edit
from tokendyno.gate.diff.traits import FILE, FLAG, OPTION, SETUP, STEP, UNSET, VARIABLE
from tokendyno.inferencex.behaviour import variables_of_engines

WEIGHTS = re.compile(r"MODEL|MODEL_(PATH|DIR)|model_paths\..*")

_HOUSEKEEPING = re.compile(
    r"(?i)(^|[-_.])(time[-_]?out|log(ging|s|level)?|debug|verbose|port|host|dir|cache[-_]root"
    r"|metrics|health[-_]check|served[-_]model[-_]name|slurm|sbatch|srun|identity|mounts?)($|[-_.])"
)
_CHORE = re.compile(
    r"(sudo )?(mkdir|rm|cp|mv|ls|cat|tail|sleep|wait|kill|pkill|chmod|chown|date|tar|df|hostname|hf"
    r"|curl|grep|find|tee|flock|s(alloc|queue|cancel|control)|(nvidia|rocm|amd)-smi)\b"
)
_OF_A_JOB = re.compile(r"((base|\w*override\w*)\.)?(name|default_\w+|containers|srtctl_root)($|\.)")


def moves_figures(edit: Edit) -> bool:
    name = edit.name.rpartition(" ")[2]
    if edit.kind in (FLAG, OPTION, VARIABLE, UNSET) and not WEIGHTS.fullmatch(name):
        is_a_script = bool(edit.file and edit.file.endswith((".sh", ".slurm")))
        if is_a_script and (_HOUSEKEEPING.search(name) or _OF_A_JOB.match(name)):
            return False
        if edit.kind in (VARIABLE, UNSET) and (edit.file or "").startswith("runners/"):
            return is_an_engines(name)
    if edit.kind in (SETUP, FILE, STEP) and (edit.file or "").startswith("runners/"):
        return False
    return edit.kind != STEP or not _CHORE.match(edit.name)


def is_housekeeping(name: str) -> bool:
    return bool(_HOUSEKEEPING.search(name))


def is_an_engines(variable: str) -> bool:
    return any(fnmatchcase(variable, glob) for glob in variables_of_engines())
