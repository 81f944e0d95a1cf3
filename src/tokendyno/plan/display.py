"""Points and launches as `plan` shows them. Slots hold stand-ins, so commands can be pasted."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict

from tokendyno.base.words import counted
from tokendyno.model.images import is_endpoint, spec_of
from tokendyno.model.point import SERVER, Launch, Server
from tokendyno.model.slots import fill
from tokendyno.plan.planned import Outlook, Planned
from tokendyno.shell.writing import command_line, comment, writing

_FIRST_PORT = 8000
_PORT_STEP = 100
_PARTICULARS = re.compile(r" named \S+\.sh|; under recipes/.*")  # Of one config.


class _StandIns:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._ports: dict[str, int] = {}

    def fill(self, text: str, server: Server) -> str:
        return fill(text, lambda name: self._value(name, f"{server.role}.0."))

    def _value(self, name: str, own: str) -> str:
        model = self._launch.model
        if name.startswith("gguf:"):
            stem = model.rstrip("/").rsplit("/", 1)[-1]
            return model if model.endswith(".gguf") else f"{stem}-{name[5:]}.gguf"
        plain = {"model": model, "files": ".", "worker": "0", "node_rank": "0"}
        if name in plain:
            return plain[name]
        if name == "host" or name.endswith("address"):
            return "127.0.0.1"
        name = name.removeprefix("leader.")
        owner = own + name if name.split(":")[0] == "port" else name
        return str(self._ports.setdefault(owner, _FIRST_PORT + _PORT_STEP * len(self._ports)))


def _shown_server(server: Server, stand_ins: _StandIns) -> dict[str, Any]:
    def text(value: str) -> str:
        return stand_ins.fill(value, server)

    return {
        "role": server.role,
        "image": server.image,
        "workers": server.workers,
        "nodes": server.nodes,
        "gpus": server.gpus,
        "argv": [text(word) for word in server.argv],
        "env": {name: text(value) for name, value in server.env.items()},
        "secrets": list(server.secrets),
        "inherit": list(server.inherit),
        "setup": [[text(word) for word in step] for step in server.setup],
        "patches": [{"file": patch.file, "dir": text(patch.dir)} for patch in server.patches],
        "files": {name: text(content) for name, content in server.files.items()},
    }


def shown_launch(launch: Launch) -> dict[str, Any]:
    """A launch for JSON. With several roles, `argv` and `env` are those of the first."""
    about: dict[str, Any] = {"id": launch.id, "image": launch.image}
    if script := launch.script:
        argv = ["bash", *(script.launchers[:1] or [script.path])]
        about |= {"argv": argv, "env": script.env, "script": script.path or None}
        return about | {"launchers": script.launchers, "runners": list(script.runners)}
    stand_ins = _StandIns(launch)
    roles = [_shown_server(server, stand_ins) for server in launch.servers]
    own = ("argv", "env", "secrets", "inherit", "setup", "patches", "files")
    return about | {name: roles[0][name] for name in own} | {"roles": roles}


def launch_lines(launch: Launch) -> list[str]:
    """Shell lines that start a launch by hand, inside its image."""
    if is_endpoint(launch.image):
        key = [f"Its key is in {name}." for name in launch.servers[0].secrets]
        return [comment(" ".join([f"Nothing is started: it is at {spec_of(launch.image)}.", *key]))]
    shown = shown_launch(launch)
    if launch.script:
        runner = {"RUNNER_NAME": launch.runners[0]} if launch.runners else {}
        return [command_line(shown["argv"], shown["env"] | runner)]
    return [line for role in shown["roles"] for line in _role_lines(role)]


def _role_lines(role: dict[str, Any]) -> list[str]:
    lines = []
    if role["role"] != SERVER:
        size = f"{counted(role['gpus'], 'GPU')} on {counted(role['nodes'], 'node')}"
        image = f", in {role['image']}" if role["image"] else ""
        lines.append(comment(f"{role['role']}: {role['workers']} x {size}{image}"))
    if role["secrets"]:
        lines.append(comment(f"Export {', '.join(role['secrets'])} first."))
    for name, content in role["files"].items():
        lines += writing(name, content)
    lines += [shlex.join(step) for step in role["setup"]]
    for patch in role["patches"]:
        lines.append(f"patch -p1 -d {shlex.quote(patch['dir'])} < {shlex.quote(patch['file'])}")
    return [*lines, _command(role)]


def _command(shown: dict[str, Any]) -> str:
    return command_line(shown["argv"], shown["env"])


def arm_label(planned: Planned) -> str:
    at = planned.point.coordinates
    return f"{at.workload.name}  {at.topology.name}"


def plan_rows(points: Iterable[Planned], outlooks: Mapping[str, Outlook]) -> list[dict[str, Any]]:
    return [_row(planned, outlooks[planned.fingerprint]) for planned in points]


def _row(planned: Planned, outlook: Outlook) -> dict[str, Any]:
    point = planned.point
    pools = {name: getattr(point.case, name) for name in ("prefill", "decode")}
    return {
        "config": planned.config,
        "fingerprint": planned.fingerprint,
        **asdict(point.case),
        **{name: asdict(pool) for name, pool in pools.items() if pool},
        "hw": point.case.hw,
        "gpus": point.case.gpus,
        **outlook._asdict(),
        "recipe": planned.recipe,
        "skip": planned.skip,
        "fit": planned.fit and planned.fit._asdict(),
        "sources": sorted(point.files),
        "launch": point.launch and shown_launch(point.launch),
        "workload": point.workload and asdict(point.workload),
        "eval": _eval_row(planned),
    }


def _eval_row(planned: Planned) -> dict[str, Any] | None:
    point = planned.eval
    if not (point and point.eval and point.launch):
        return None
    about = {"fingerprint": point.fingerprint, "launch": shown_launch(point.launch)}
    return about | asdict(point.eval)


def skip_counts(reasons: Iterable[str | None]) -> list[str]:
    """A line for each reason why points can't run, the commonest first."""
    kinds = (_PARTICULARS.sub("", reason) for reason in reasons if reason)
    counts = Counter(kind.rstrip(".") for kind in kinds)
    return [f"{count:,} skipped: {kind}." for kind, count in counts.most_common()]
