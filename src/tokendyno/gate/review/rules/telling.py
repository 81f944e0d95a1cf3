"""Holds an entry's flags and variables against the change's: none left out, and none made up."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from tokendyno.artifacts.resolve import texts_of
from tokendyno.base.data import grouped
from tokendyno.base.words import listed
from tokendyno.catalog.changelog import CHANGELOG, Entry
from tokendyno.gate.diff.edits import FIELD, IMAGE, Edit
from tokendyno.gate.diff.images import is_told, tag_of
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.weight import WEIGHTS, is_housekeeping, moves_figures
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.inferencex.srt import config_files
from tokendyno.plan.traits import (
    CLIENT,
    EVAL_SETTING,
    EVAL_SWITCH,
    FLAG,
    OPTION,
    REVISION,
    UNSET,
    VARIABLE,
    eval_traits,
    traits_of,
)

# A multi-node config sets variables in its additional-settings and in its srt-slurm file.
_VARIABLE = re.compile(r"(?!(EVAL_)?CONFIG_FILE$|\w+_NODES$)[A-Z][A-Z0-9_]+")
_OF_THE_WORKFLOW = ("CONC", "RESULT_FILENAME", "HF_HUB_CACHE", "TOTAL_CPU_DRAM_GB")
# The parts of an srt-slurm file that are about the job, or that the catalog repeats.
_NO_SERVER_OPTION = re.compile(
    r"((base|\w*override\w*)\.)?(name|model|identity|resources|slurm|sbatch_directives"
    r"|srun_options|health_check|benchmark)(\.|$)"
)
_FEW_FLAGS = 8
# These words of a name say little by themselves, and prose leaves them out.
_FILLERS = frozenset(
    """enable enabled disable use no size num max min dtype type mode config backend fraction
    static vllm sglang sgl rocm trtllm tllm atom opt per with of to for moe""".split()
)
_SYNONYMS = {
    "speculative": "speculat|mtp|eagle|draft|dspark",
    "spec": "speculat|mtp|eagle|draft|dspark",
    "memory": "mem",
    "utilization": "util|mem",
    "parallel": "parallel|[tde]p\\d*\\b|dep|tep",
    "attention": "attention|attn|dpa|dep",
    "cudagraph": "cuda.?graph|capture",
    "hierarchical": "hicache|hierarchical",
    "seqs": "seq|batch",
}
_CLAIM = re.compile(
    r"(?<![\w/.$-])(--[a-z][\w-]{3,}|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+(?==))(?![\w*/-])"
)
_NO_CLAIM = re.compile(
    r"(?i)\b(no|not|never|without|drop\w*|remov\w+|unset|omit\w*|instead|default\w*|replac\w+"
    r"|previous\w*|upstream|unlike|rather|legacy|deprecated|was|were)\b|n't"
)


def untold_edits(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    untold: dict[int, list[str]] = {}
    for diff in change.configs:
        if diff.status == "changed" and (entries := change.entries_for(diff.config)):
            text = "\n".join(line for entry in entries for line in entry.description).lower()
            own = [e for e in diff.edits if e.file not in change.head.library and moves_figures(e)]
            # Where no old point is altered, a script's new arms bring their own settings.
            own = own if diff.dropped or diff.rechecked or diff.after[0].recipe else []
            own = [edit for edit in own if not _comes_with_the_rest(edit, own)]
            names = (name for edit in own if (name := _untold(edit, text)))
            untold.setdefault(entries[0].line_of("description"), []).extend(names)
    for line, left in untold.items():
        left_out = [name for name in left if not any(o.startswith(f"{name}.") for o in left)]
        if left_out:
            message = (
                f"the entry leaves out {listed(left_out, 50)}. "
                'Name each, or let "tokendyno changelog add" write it.'
            )
            yield Fault(CHANGELOG, line, message)


def unset_claims(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    for entry in change.history.new:
        claims = [
            (index, name)
            for index, line in enumerate(entry.description)
            for clause in re.split(r";|\. ", line)
            if not _NO_CLAIM.search(_CLAIM.sub("", clause))
            for name in _CLAIM.findall(clause)
        ]
        sides = (change.base, change.head) if claims else ()
        texts = [_all_that_is_set(side, entry) for side in sides]
        if None in texts or not any(texts):
            continue
        known = _plain("\n".join(filter(None, texts)))
        for index, names in grouped(claims, lambda claim: claim[0]).items():
            if unset := [name for _, name in names if _plain(name).lstrip("-") not in known]:
                message = (
                    f"the entry names {listed(unset)}, which its configs never set. "
                    "Correct the entry, or the launch."
                )
                yield Fault(CHANGELOG, entry.line_of("description", index), message)


def _comes_with_the_rest(edit: Edit, edits: Sequence[Edit]) -> bool:
    """A flag that only hands on an arm's size, or one of all those that a new client takes."""
    if edit.kind != FLAG or not (edit.file or "").endswith(".sh"):
        return False
    of_client = sum(each.scope.startswith(CLIENT) for each in edits)
    is_a_size = re.search(r"parallel-size|[tdep]p[-_]size", edit.name) and None in edit[2:4]
    return bool(is_a_size) or (edit.scope.startswith(CLIENT) and of_client > _FEW_FLAGS)


def _untold(edit: Edit, text: str) -> str | None:
    """What to call an edit that a description does not tell of."""
    if edit.kind == IMAGE and edit.new:
        return None if is_told(edit.new, text) else f"the image tag {tag_of(edit.new)}"
    if edit.kind == REVISION:
        at = (edit.new or "").partition(" ")[0]
        is_named = at[:7].lower() in text or re.search(r"\b(srt|srtctl|pin\w*)\b", text)
        return f"{edit.name} at {at}" if edit.old and edit.new and not is_named else None
    *outer, last = edit.name.rpartition(" ")[2].lstrip("-").removeprefix("no-").split(".")
    if edit.kind in (VARIABLE, OPTION) and WEIGHTS.fullmatch(edit.name):
        name = posixpath.basename(edit.new or "")
        is_named = name.lower() in text or re.search("weights|checkpoint|model.path", text)
        return f"the weights {edit.new}" if edit.old and not is_named else None
    if edit.kind == FLAG:
        names = [*outer[:1], last]  # A flag stands for the keys of its JSON.
    elif edit.kind == OPTION and not _NO_SERVER_OPTION.match(edit.name):
        names = [*(key for key in outer[-1:] if key.endswith("config")), last]
    elif edit.kind in (VARIABLE, UNSET, EVAL_SETTING, EVAL_SWITCH) or (
        edit.kind in (OPTION, FIELD) and _VARIABLE.fullmatch(last)
    ):
        names = [last]
    else:
        return None
    is_chore = edit.file and not edit.file.startswith("recipes/") and is_housekeeping(last)
    if (
        is_chore
        or last in _OF_THE_WORKFLOW
        or any(_is_named(name, edit.new, text) for name in names)
    ):
        return None
    return f"the eval's {edit.name}" if edit.kind == EVAL_SETTING else edit.name


def _is_named(name: str, value: str | None, text: str) -> bool:
    """By its name or in prose, as "FP8 KV cache" tells of --kv-cache-dtype fp8."""
    words = re.split("[-_]", name.lower())
    if re.search(rf"(?<!\w)(?<!\w-)(no[-_])?{'[-_]'.join(map(re.escape, words))}(?!-?\w)", text):
        return True
    # The name of another flag is no prose about this one.
    prose = re.sub(r"--[\w.-]+|\b[a-z0-9]+(_[a-z0-9]+){2,}", " ", text)
    telling = [word for word in words if word not in _FILLERS]
    said = [word for word in telling if re.search(rf"\b({_in_prose(word)})", prose)]
    has_value = bool(value and len(value) > 2 and value.lower() in prose)
    return bool(said) and len(said) + has_value >= min(len(telling), 2 + len(telling) // 4)


def _in_prose(word: str) -> str:
    """A pattern for a word of a name. A long one may have another ending."""
    return _SYNONYMS.get(word) or re.escape(word[:5]) + r"\b" * (len(word) < 3)


def _all_that_is_set(side: Revision, entry: Entry) -> str | None:
    """The code and the settings of an entry's configs. None if some lie in another repository."""
    points = [p for key, own in side.points.items() if entry.covers(key) for p in own]
    texts, paths = set[str](), set[str]()
    for planned in {(p.point.behaviour or p.fingerprint): p for p in points}.values():
        case = planned.point.case
        if planned.point.behaviour:
            if config_files(case) and not side.script_of(planned):
                return None
            behaviour = side.scripts.behaviour_of(case)
            paths.update(behaviour.script.launchers, side.library)
            if script := side.script_of(planned):
                paths.update(side.scripts.behaviours.reach_of(script))
            texts.update(behaviour.variables)
        else:
            traits = traits_of(planned.point) | eval_traits(planned)
            texts.update(f"{trait.name} {value}" for trait, value in traits.items())
            launch = planned.point.launch
            texts.update(texts_of(launch) if launch else ())
            paths.update(planned.point.files)
    for path in paths:
        texts.add(re.sub(r"(?m)(^|\s)#.*", "", side.text(path)))
    return "\n".join(texts)


def _plain(text: str) -> str:
    return text.lower().replace("_", "-")
