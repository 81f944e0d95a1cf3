"""Turns what a walk found into traits: the flags, variables and steps of one point, as values."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from tokendyno.gate.diff.script import NO_OPTIONS, settings_in
from tokendyno.gate.diff.tampering import tampering
from tokendyno.inferencex.behaviour import Behaviour
from tokendyno.plan.traits import (
    OPTION,
    REVISION,
    SETUP,
    STEP,
    UNSET,
    VARIABLE,
    Trait,
    options_in,
)
from tokendyno.shell.running import installs_packages
from tokendyno.shell.walk.state import EXPORT, FLOW, FORGET, RUN, WRITE, Effect
from tokendyno.shell.walk.values import BETWEEN, Givens
from tokendyno.shell.walk.walks import Walk
from tokendyno.shell.words import EITHER

_UNKNOWN = re.compile(r"<[\w ]+>")  # As `Givens.shown` puts it.

Located = dict[Trait, tuple[str, str]]  # Each trait's value, and the file that sets it.


def traits_in(behaviour: Behaviour) -> Located:
    return {
        trait: found
        for process in behaviour.processes
        for trait, found in _traits(_telling(process.walk), process.givens).items()
    }


def differing_traits(old: Behaviour, new: Behaviour) -> tuple[Located, Located]:
    """Those of the effects that only one side has."""
    shared = {p.digest for p in old.processes} & {p.digest for p in new.processes}
    olds, news = ([p for p in side.processes if p.digest not in shared] for side in (old, new))
    sides: tuple[Located, Located] = {}, {}
    for traits, own, others in zip(sides, (olds, news), (news, olds), strict=True):
        for process in own:
            effects = _only_in(process.walk, tuple(other.walk for other in others))
            traits |= _traits(effects, process.givens)
    return sides


@cache
def _telling(walk: Walk) -> list[Effect]:
    """A variable counts with its last value, and with the one before if that may stay."""
    last: dict[str, Effect] = {}
    undecided = 0
    for each in walk.effects:
        if each.kind == FLOW:
            undecided += (each.words[0] == "if") - (each.words[0] == "fi")
        elif each.kind in (EXPORT, FORGET):
            name, before = each.words[0], last.get(each.words[0])
            if undecided and before and each.kind == before.kind == EXPORT:
                each = each._replace(words=(name, before.words[1] + EITHER + each.words[1]))
            last[name] = each
    others = (each for each in walk.effects if each.kind in (RUN, WRITE))
    return [*last.values(), *_with_revisions(dict.fromkeys(others))]


def _with_revisions(effects: Iterable[Effect]) -> Iterator[Effect]:
    """A clone and the checkout after it become one effect: a repository, at some revision."""
    chosen: dict[str, Effect] = {}
    repository = None
    for effect in effects:
        words = effect.words if effect.kind == RUN and effect.words[0] == "git" else ()
        if "clone" in words and (urls := [w for w in words if "://" in w or "@" in w]):
            repository = urls[0]
            named = [after for flag, after in pairwise(words) if flag in ("-b", "--branch")]
            at = named[0] if named else "its default branch"
        elif repository and {"checkout", "switch"}.intersection(words):
            at = words[-1]
        else:
            yield effect
            continue
        chosen[repository] = effect._replace(kind=REVISION, words=(repository, at))
    yield from chosen.values()


@cache
def _only_in(walk: Walk, others: tuple[Walk, ...]) -> list[Effect]:
    known = {each[:4] for other in others for each in _telling(other)}
    return [each for each in _telling(walk) if each[:4] not in known]


def _traits(effects: Iterable[Effect], givens: Givens) -> Located:
    found: Located = {}
    for effect in effects:
        words, env = (tuple(map(givens.shown, texts)) for texts in (effect.words, effect.env))
        text = givens.shown(effect.text)
        if effect.kind != WRITE:  # Of a command's input, only a file's name is told.
            words, text = (*words, *[text] * text.startswith("< ")), ""
        for trait, value in _of_effect(effect.kind, words, env, text):
            found[trait] = value, effect.file
    return found


@cache
def _of_effect(
    kind: str, words: tuple[str, ...], env: tuple[str, ...], text: str
) -> list[tuple[Trait, str]]:
    if kind == EXPORT:
        return [(Trait(VARIABLE, words[0]), _once_each(words[1].replace(BETWEEN, " ")))]
    if kind == FORGET:
        return [(Trait(UNSET, words[0]), "")]
    if kind == REVISION:
        name = posixpath.basename(words[0]).removesuffix(".git").removesuffix("-nv")
        return [(Trait(REVISION, name), f"{words[1]} of {words[0]}")]
    if kind == WRITE:
        options = {} if words[1].endswith(NO_OPTIONS) else options_in(_UNKNOWN.sub("unknown", text))
        return [(Trait(OPTION, key), value) for key, value in options.items()]
    line = [word for each in words for word in each.split(BETWEEN) if word]
    variables = [(Trait(VARIABLE, n), v) for n, _, v in (each.partition("=") for each in env)]
    if settings := list(settings_in(line, has_engine=True)):
        return [*variables, *settings]
    is_setup = installs_packages(line) or tampering(line)
    return [*variables, *_handed_on(line), (Trait(SETUP if is_setup else STEP, " ".join(line)), "")]


def _once_each(values: str) -> str:
    return EITHER.join(dict.fromkeys(values.split(EITHER)))


def _handed_on(words: Sequence[str]) -> Iterator[tuple[Trait, str]]:
    """The variables that a launcher gives its container."""
    named = [word for flag, word in pairwise(words) if flag in ("-e", "--env")]
    lists = (word.removeprefix("--export=") for word in words if word.startswith("--export="))
    named += (item for text in lists for item in text.split(","))
    settings = (re.fullmatch(r"([A-Z_][A-Z0-9_]*)=(.*)", each) for each in named)
    return ((Trait(VARIABLE, found[1]), found[2]) for found in settings if found)
