"""What a pull request owes its readers: both languages, and a code owner's sign-off."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tokendyno.base.git import folder_in_repository
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import Tree
from tokendyno.base.words import counted, listed
from tokendyno.base.yaml.document import read_yaml
from tokendyno.catalog.settings import FILE as SETTINGS
from tokendyno.gate.diff.change import Change
from tokendyno.gate.review.checklist import blank_checklist, open_items, signers, visible
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.owners import PLACES, Ownership, ownership_of, read_owners
from tokendyno.gate.review.pull_request import Comment
from tokendyno.gate.review.rules.under_review import UnderReview

_HAN = "[\u3400-\u4dbf\u4e00-\u9fff]"
_WORD = r"(?<![\w./-])[A-Za-z]+(?![\w/-]|\.\w)"
_NOT_PROSE = re.compile(r"(?s)```.*?```|`[^`\n]*`|\w+://\S+|(?m:^#+ [^\n]*)")


def missing_languages(review: UnderReview) -> Iterator[Fault]:
    line = _line_of_setting(review, "pr-bilingual")
    title, body = review.pull.title, review.pull.body
    prose = None if body is None else _NOT_PROSE.sub(" ", visible(body))
    fixes = ('Write it as "English / 中文".', '"tokendyno diff --format pr" writes both.')
    for part, text, fix in zip(("title", "body"), (title, prose), fixes, strict=True):
        if text is not None and (lacking := _lacking(text)):
            yield Fault(SETTINGS, line, f"the pull request's {part} lacks {lacking}. {fix}")


def missing_signoff(review: UnderReview) -> Iterator[Fault]:
    change, pull = review.change, review.pull
    ownerships = _ownerships(change, review.trusted_tree)
    if ownerships is None:
        message = f"no one can sign off, since there are no code owners. List them in {PLACES[0]}."
        yield Fault(SETTINGS, _line_of_setting(review, "signoff"), message)
    if not ownerships:
        return
    owners = [owner for ownership in ownerships for owner in ownership.owners]
    logins = _logins(owners, pull.teams)
    blank = blank_checklist(review.trusted_tree)
    left = [
        len(open_items(comment.text, blank))
        for comment in (Comment(pull.author, pull.body or ""), *pull.comments)
        if logins & _authors(comment)
    ]
    if 0 not in left:
        closest = f" The closest has {counted(min(left), 'item')} still open." if left else ""
        message = (
            f"no code owner of the changed files has filled in the checklist.{closest} Ask one of "
            f'{listed(owners)} to tick and sign the one that "tokendyno diff --format pr" writes.'
        )
        yield Fault(ownerships[0].file, ownerships[0].line, message)


def _lacking(text: str) -> str:
    # Chinese prose holds names such as vLLM, so English takes a part of its own or a run of words.
    parts = re.split(r"\n|(?<!\w)/|/(?![A-Za-z0-9])", text)
    has_english = re.search(rf"(?:{_WORD}[ ,]+){{2}}{_WORD}", text, re.ASCII) or any(
        re.search(_WORD, part) and not re.search(_HAN, part) for part in parts
    )
    has_chinese = len(re.findall(_HAN, text)) >= 2
    return " and ".join(["English"] * (not has_english) + ["Chinese"] * (not has_chinese))


def _ownerships(change: Change, base: Tree) -> list[Ownership] | None:
    """The lines that give the changed files owners. A change cannot make itself a new owner."""
    folder = folder_in_repository(change.root)
    if folder and isinstance(base, GitTree):
        base = GitTree(change.root.resolve().parents[folder.count("/") - 1], base.commit)
    lines = read_owners(base) or read_owners(change.head.tree)
    if lines is None:
        return None
    found = (ownership_of(folder + path, lines) for path in sorted(change.files.changed))
    return [ownership for ownership in dict.fromkeys(found) if ownership and ownership.owners]


def _logins(owners: Sequence[str], teams: Mapping[str, Sequence[str]]) -> set[str]:
    members = {_login(team): logins for team, logins in teams.items()}
    return {_login(login) for owner in owners for login in members.get(_login(owner), [owner])}


def _authors(comment: Comment) -> set[str]:
    """A signature counts only where the true author is unknown."""
    return set(map(_login, [comment.author] if comment.author else signers(comment.text)))


def _login(name: str) -> str:
    return name.removeprefix("@").lower()


def _line_of_setting(review: UnderReview, rule: str) -> int:
    return read_yaml(review.settings_tree, SETTINGS).line("review", rule)
