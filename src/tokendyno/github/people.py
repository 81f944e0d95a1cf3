"""Asks GitHub who someone is: a maintainer, or a member of a team."""

import os
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote

from tokendyno.github.api import Api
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
    teams = {owner: owner[1:].partition("/") for owner in owners if owner.startswith("@")}
    listed = replace(api, token=token).listed
    return {
        owner: [user["login"] for user in listed(f"/orgs/{quote(org)}/teams/{quote(team)}/members")]
        for owner, (org, _, team) in teams.items()
        if team
    }
