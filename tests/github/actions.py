"""Runs the workflows that `init --github` wrote, as Actions would: each job in a fresh clone."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support.github import REPOSITORY
from support.harness import TOKENDYNO, git, write

_WORD = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[a-z][\w.*-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


@dataclass
class Ran:
    result: str
    outputs: dict = field(default_factory=dict)
    log: str = ""


def evaluate(expression, context):
    """The value of one of Actions' expressions, as far as the workflows use them."""

    def python(found):
        word = found[0]
        if word in _OPERATORS or word[0] == "'" or word[-1] == "(":
            return _OPERATORS.get(word, word)
        found = _look_up(context, word.split("."))
        return repr("" if found is None and ".outputs." in word else found)

    functions = {"always": lambda: True, "cancelled": lambda: False}
    functions |= {"fromJSON": json.loads, "startsWith": str.startswith}
    functions["contains"] = lambda items, item: item in items
    return eval(_WORD.sub(python, expression.strip("${} ")).strip(), functions)


def _look_up(value, names):
    if not names or value is None:
        return value
    if names[0] == "*":
        return [_look_up(item, names[1:]) for item in value]
    return _look_up(value.get(names[0]), names[1:])


def _filled(mapping, context):
    def value(found):
        return str(evaluate(found[0], context) or "")

    return {name: re.sub(r"\$\{\{.*?\}\}", value, str(text)) for name, text in mapping.items()}


def _is_due(part, context, all_went_well):
    condition = part.get("if")
    if not (all_went_well or re.search(r"always\(|cancelled\(", condition or "")):
        return False
    return condition is None or evaluate(condition, context)


class Actions:
    def __init__(self, github, folder):
        self.github, self.folder = github, folder
        self.vars, self.secrets, self.runner_env = {}, {}, {}
        self.swept_on = []
        self.while_sweeping = lambda process: None
        self.artifacts = None  # Those of the latest workflow run, a folder for each.
        write(folder, {"bin/tokendyno": f'#!/bin/sh\nexec {shlex.join(TOKENDYNO)} "$@"\n'})
        (folder / "bin/tokendyno").chmod(0o755)

    def run(self, name, kind, event, *, failing=(), without=()):
        """Each job's outcome. Just the `failing` ones fail, and those in `without` are not run."""
        workflow = self._read(f".github/workflows/tokendyno-{name}.yml")
        trigger = workflow[True][kind]  # YAML 1.1 reads `on` as true.
        assert "action" not in event or event["action"] in trigger["types"]
        self.artifacts = Path(tempfile.mkdtemp(dir=self.folder, prefix="artifacts-"))
        ran = self._jobs(workflow, event, self.secrets, without)
        for job, outcome in ran.items():
            assert (outcome.result == "failure") == (job in failing), f"{job}:\n{outcome.log}"
            assert "Traceback (most recent call last)" not in outcome.log, outcome.log
        return ran

    def _read(self, path):
        return yaml.safe_load(git(self.github.bare, "show", f"main:{path.removeprefix('./')}"))

    def _jobs(self, workflow, event, secrets, without=()):
        ran = {}
        for name, job in workflow["jobs"].items():
            needed = job.get("needs", [])
            needs = {each: vars(ran[each]) for each in ran if each in needed}
            github = {"event": event, "repository": REPOSITORY, "run_attempt": 1}
            context = {"github": github, "needs": needs, "vars": self.vars, "secrets": secrets}
            went_well = all(each["result"] == "success" for each in needs.values())
            if name in without or not _is_due(job, context, went_well):
                ran[name] = Ran("skipped")
            elif "uses" in job:
                passed = secrets if job.get("secrets") == "inherit" else {}
                (ran[name],) = self._jobs(self._read(job["uses"]), event, passed).values()
            else:
                ran[name] = self._matrix(workflow, job, context)
        return ran

    def _matrix(self, workflow, job, context):
        """Its jobs run one after the other."""
        listed = _look_up(job, ["strategy", "matrix", "runner"])
        each = []
        for index, runner in enumerate(evaluate(listed, context) if listed else [None]):
            own = context | {"matrix": {"runner": runner}, "strategy": {"job-index": str(index)}}
            self.swept_on += [runner] if listed else []
            with tempfile.TemporaryDirectory(dir=self.folder, prefix="runner-") as disk:
                each.append(self._job(workflow, job, own, Path(disk)))
        result = min(ran.result for ran in each)
        return Ran(result, each[0].outputs, "".join(ran.log for ran in each))

    def _job(self, workflow, job, context, disk):
        write(disk, {"event.json": json.dumps(context["github"]["event"]).encode()})
        context["github"]["token"] = self.github.token(job["permissions"])
        context |= {"steps": {}, "runner": {"temp": str(disk / "temp")}}
        folder = _look_up(workflow, ["defaults", "run", "working-directory"]) or ""
        ran = Ran("success")
        for step in job["steps"]:
            if not _is_due(step, context, ran.result == "success"):
                continue
            if step.get("uses", "").startswith("actions/checkout@"):
                self._clone(disk / "clone", context["github"]["token"])
            elif step.get("uses", "").startswith("actions/upload-artifact@"):
                name, path = map(_filled(step["with"], context).get, ("name", "path"))
                if os.path.exists(path):  # With no file, the action only warns.
                    (self.artifacts / name).mkdir()
                    subprocess.run(["cp", "-r", path, self.artifacts / name], check=True)
            elif step.get("uses", "").startswith("actions/download-artifact@"):
                given = _filled(step["with"], context)
                named = [self.artifacts / given["name"]] if "name" in given else []
                for artifact in named or self.artifacts.glob(f"{given['pattern']}/*"):
                    shutil.copytree(artifact, given["path"], dirs_exist_ok=True)
            elif "run" in step and "uv tool install" not in step["run"]:
                env = _filled(workflow["env"] | job.get("env", {}) | step.get("env", {}), context)
                done = self._step(step["run"], disk, disk / "clone" / folder, env)
                context["steps"][step.get("id")] = {"outcome": done.result, "outputs": done.outputs}
                ran.log += done.log
                ran.result = "failure" if done.result == "failure" else ran.result
        ran.outputs = _filled(job.get("outputs", {}), context)
        return ran

    def _clone(self, to, token):
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        header = f"http.extraheader=Authorization: Basic {basic}"
        # The stand-in reads no chunked request.
        settings = ["-c", "http.postBuffer=100000000", "-c", "http.proxy="]
        git(
            to.parent, "-c", header, "clone", "-q", *settings, f"{self.github.url}/{REPOSITORY}", to
        )

    def _step(self, script, disk, folder, env):
        write(disk, {"output": "", "step.sh": script})
        env = (
            os.environ
            | self.runner_env
            | env
            | {
                "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
                "GITHUB_API_URL": f"{self.github.url}/api",
                "GITHUB_SERVER_URL": self.github.url,
                "GITHUB_REPOSITORY": REPOSITORY,
                "GITHUB_REF_NAME": "main",
                "GITHUB_RUN_ID": "7",
                "GITHUB_EVENT_PATH": str(disk / "event.json"),
                "GITHUB_OUTPUT": str(disk / "output"),
                "RUNNER_TEMP": str(disk / "temp"),
                "no_proxy": "127.0.0.1",
            }
        )
        with (disk / "log").open("w") as log:
            command = ["bash", "-e", disk / "step.sh"]
            with subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as process:
                if "github sweep" in script:
                    self.while_sweeping(process)
        outputs = dict(line.split("=", 1) for line in (disk / "output").read_text().splitlines())
        return Ran(
            "failure" if process.returncode else "success", outputs, (disk / "log").read_text()
        )
