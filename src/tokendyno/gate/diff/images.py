"""Finds the images that prose names, and says whether a config's image is the one meant."""

import re
from collections.abc import Collection, Iterator

from tokendyno.engines import any_spelling
from tokendyno.model.hardware import priced_gpus

_REFERENCE = re.compile(
    r"(?<![\w./:@#$-])(?:conda:[A-Za-z][\w.=*<>-]*[\w*]"
    r"|[a-z0-9][\w.-]*(?::\d+)?(?:[/#][\w.-]+)+:\w(?:[\w.-]*\w)?(?![\w/]))",
    re.ASCII,
)
_TAG = (
    r"(?:v\d+\.\d+|\d+\.\d+\.\d+|(?:\w+-)*(?:nightly|dev)-(?=[\w.-]*\d)\w)"
    r"(?:[\w.+-]*\w)?(?![\w/%]|[.:+-]\w)"
)
_SHORT = re.compile(rf"(?<![\w./:-])([a-z][\w-]*):({_TAG})", re.ASCII)  # vllm-openai:v0.15.1
# A version counts only after a word that makes it the image's: "ROCm 7.2.1" names no image.
_LEAD = (
    r"(?:\b(?:images?|tags?|container|from|to|is|the|now|uses?|using|on|same|still|stays|remains|"
    rf"at|be|{any_spelling()}|{'|'.join(priced_gpus())})\b"
    r"(?:\s+version)?|->|→|[像为从到至用])"
)
_GAP = r"[\s:：=|(`'\"*]*"
_BARE = re.compile(
    rf"(?:{_LEAD}{_GAP}(?={_TAG})|\bimage{_GAP}(?=v\d))({_TAG}|v\d+\b)", re.ASCII | re.IGNORECASE
)
_OF_IMAGES = re.compile(
    r"(?<![\w-])(?:images?|container)(?![\w-])|镜像"
    rf"|\b(?:bump|upgrad|updat)\w* (?:the )?(?:{any_spelling()}) (?:version )?(?:from|to)\b",
    re.ASCII | re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[,;，；。]|\.\s|\s(?:and|which|that|with|since|because|as|so|but|until|once)\s", re.IGNORECASE
)


def tag_of(image: str) -> str:
    """What tells an image from the others of its name."""
    if image.startswith("conda:"):
        version = re.search(r"[=<>\s]+([\w.]*\w)", image)
        return version[1] if version else image
    name, _, digest = image.partition("@")
    _, colon, tag = name.rpartition("/")[2].partition(":")
    return tag if colon else digest or image


def repository_of(image: str) -> str:
    """An image's name with no registry and no tag. Enroot spells a registry `nvcr.io#`."""
    parts = re.split("[/#]", image.partition("@")[0])
    parts[-1] = parts[-1].partition(":")[0]
    return "/".join(parts[1:] if len(parts) > 1 and re.search("[.:]", parts[0]) else parts)


def named_in(line: str, repositories: Collection[str]) -> Iterator[str]:
    """The whole references and the bare tags in a line of prose."""
    last_names = {name.rpartition("/")[2] for name in repositories}
    for clause in _CLAUSE_END.split(re.sub(r"\w+://\S+", " ", line)):
        of_images = _OF_IMAGES.search(_REFERENCE.sub(" ", clause))
        for reference in _REFERENCE.findall(clause):
            name = repository_of(reference)
            if name in repositories or (of_images and not re.search(r"\.[a-z]+$", name)):
                yield reference
        rest = _REFERENCE.sub(" to ", clause)
        short = [tag for name, tag in _SHORT.findall(rest) if name in last_names]
        yield from short
        if of_images:
            yield from (tag for tag in _BARE.findall(rest) if tag not in short)


def is_meant(name: str, image: str) -> bool:
    """Whether a name from `named_in` can stand for an image."""
    if name.startswith("conda:"):
        return _holds(image, name)
    if ":" not in name:
        return _holds(tag_of(image), name.removeprefix("v"))
    tag, named = tag_of(image), tag_of(name)
    return repository_of(name) == repository_of(image) and (
        tag == named or (tag.startswith(named) and _ends_in_hash(named))
    )


def is_told(image: str, text: str) -> bool:
    """Whether prose gives an image's tag, or that tag with its commit hash cut short."""
    tag = tag_of(image).removeprefix("v")
    return _holds(text, re.sub(r"(?<=[0-9a-f]{7})[0-9a-f]{5,}$", "", tag))


def _holds(text: str, part: str) -> bool:
    """Whether a version is in a text, and is not just the start or the end of another number."""
    end = "" if _ends_in_hash(part) else r"(?!\d)"
    return bool(re.search(rf"(?<!\d)(?<!\d\.){re.escape(part)}{end}", text, re.IGNORECASE))


def _ends_in_hash(tag: str) -> bool:
    return bool(re.search(r"[0-9a-f]{7}$", tag))
