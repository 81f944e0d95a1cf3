"""Finds the configs whose image has a newer release of the same flavour in its registry."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokendyno.artifacts import registry
from tokendyno.base.errors import Failure
from tokendyno.catalog.keys import select
from tokendyno.catalog.load import Catalog
from tokendyno.model.images import is_contained

_RELEASE = re.compile(
    r"(?P<before>(?:[A-Za-z][\w.]*[-_])*?v?)(?P<version>\d+(?:\.\d+)+)"
    r"(?:\.?rc(?P<candidate>\d+))?(?:\.post(?P<post>\d+))?(?P<after>[-_].*)?"
)
_DAY = re.compile(r"(?<=[-_])20\d{6}\b")
_UNRELEASED = re.compile(r"nightly|\bdev|[-_.][0-9a-f]*[a-f][0-9a-f]{6,}\b")


class _Release(NamedTuple):
    order: tuple[object, ...]
    flavour: tuple[str, str]  # All of a tag but its version and its day, such as "-cu130".
    is_candidate: bool


class Outdated(NamedTuple):
    config: str
    image: str
    newer: list[str]  # Tags, the newest last.
    latest: str  # The image with that tag.


class Survey(NamedTuple):
    outdated: list[Outdated]
    problems: list[str]  # Of the registries that did not answer.


def find_outdated(catalog: Catalog, patterns: Sequence[str] = ()) -> Survey:
    keys = select(patterns, catalog.documents) if patterns else catalog.configs
    images = {key: catalog.configs[key].image for key in keys if key in catalog.configs}
    references = {i: registry.parse(i) for i in images.values() if is_contained(i) and "@" not in i}
    tags: dict[tuple[str, ...], list[str]] = {}
    survey = Survey([], [])
    for key, image in images.items():
        if not ((reference := references.get(image)) and _release_of(reference.tag)):
            continue
        if (repository := reference[:2]) not in tags:
            try:
                tags[repository] = registry.tags_of(reference)
            except Failure as error:
                tags[repository] = []
                survey.problems.append(str(error))
        if newer := newer_tags(reference.tag, tags[repository]):
            latest = image.removesuffix(reference.tag) + newer[-1]
            survey.outdated.append(Outdated(key, image, newer, latest))
    return survey


def newer_tags(own: str, tags: Iterable[str]) -> list[str]:
    """Release candidates count only for an image that is one."""
    if not (now := _release_of(own)):
        return []
    releases = {tag: release for tag in tags if (release := _release_of(tag))}
    alike = {
        tag: release.order
        for tag, release in releases.items()
        if release.flavour == now.flavour and (now.is_candidate or not release.is_candidate)
    }
    return sorted((tag for tag in alike if alike[tag] > now.order), key=alike.__getitem__)


def _release_of(tag: str) -> _Release | None:
    if _UNRELEASED.search(tag) or not (found := _RELEASE.fullmatch(tag)):
        return None
    after, candidate = found["after"] or "", found["candidate"]
    version = [int(part) for part in found["version"].split(".")]
    order = (
        version,
        not candidate,
        int(candidate or 0),
        int(found["post"] or 0),
        _DAY.findall(after),
    )
    return _Release(order, (found["before"], _DAY.sub("DAY", after)), bool(candidate))
