"""Asks GitHub who someone is: a maintainer, or a member of a team."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote

from tokendyno.github.api import Api, NotFound
from tokendyno.github.payloads import User


def is_maintainer(api: Api, user: User | None) -> bool:
    """Whether a user can push. Labels are open to the triage role too, and comments to all."""
    if user is None:
        return False
    found = api.find(f"collaborators/{quote(user.login, safe='')}/permission")
    return bool(found) and found["permission"] in ("admin", "write")  # "maintain" is "write" here.


def members_of(api: Api, owners: Iterable[str]) -> dict[str, list[str]]:
    """The logins in each owner that is a team. A workflow's own token cannot see teams."""
    if not (token := os.environ.get("TOKENDYNO_TEAMS_TOKEN")):
        return {}
    members = {}
    for owner in owners:
        org, _, team = map(quote, owner.removeprefix("@").partition("/"))
        if team:
            try:
                users = replace(api, token=token).listed(f"/orgs/{org}/teams/{team}/members")
            except NotFound:  # GitHub passes over such an owner too.
                message = f"there is no team {owner}, or TOKENDYNO_TEAMS_TOKEN cannot see it."
                print(f"warning: {message}", file=sys.stderr)
            else:
                members[owner] = [user["login"] for user in users]
    return members
