"""A project on the stand-in: people open, label and merge pull requests, and workflows answer."""

import copy
import json

import yaml
from github.actions import Actions

from support.github import REPOSITORY, GitHub
from support.harness import commit, git, tokendyno, write
from support.results import measurement, store_run
from support.workspace import Workspace
from tokendyno.base.tree import DiskTree
from tokendyno.exchange.transfer import copying
from tokendyno.github.workflows import write_workflows
from tokendyno.store.store import open_store
from tokendyno.workspace import plan

SOURCE = "git+https://example.com/acme/tokendyno@v1"
HOME = {"full_name": REPOSITORY, "default_branch": "main"}
CHANGELOG = "perf-changelog.yaml"


def entry(key, text, link="XXX"):
    return f"- config-keys: [{key}]\n  description: [{text}]\n  pr-link: {link}\n"


class Project:
    """`root` is a contributor's own clone. No job sees it, but for the model and logs in it."""

    def __init__(self, folder, workspace=""):
        self.folder, self.top = folder, folder / "clone"
        self.root, self.store = self.top / workspace, folder / "store"
        self.workspace = Workspace(self.root).add("fake", conc=(1,)).add("other", conc=(1,))
        self.store.mkdir()
        git(folder, "init", "-q", "--bare", "-b", "main", "bare")
        git(self.top, "init", "-q", "-b", "main")
        git(self.top, "remote", "add", "origin", folder / "bare")
        write(self.root, {CHANGELOG: entry("fake", "Start", "https://example.com/old/pull/1")})
        write_workflows(self.root, SOURCE)
        self.push_main()
        self.github = GitHub(folder / "bare")
        self.actions = Actions(self.github, folder)
        self.actions.vars["TOKENDYNO_STORE"] = str(self.store)
        self.actions.vars["TOKENDYNO_FORK_RUNNER"] = "for-forks"

    def push_main(self):
        commit(self.top, "Set up")
        git(self.top, "push", "-q", "origin", "HEAD:main")

    def on_main(self):
        git(self.top, "fetch", "-q", "origin", "main")
        git(self.top, "checkout", "-q", "--detach", "FETCH_HEAD")
        for name, file in {"configs": "configs/test-master", "recipes": "recipes/test"}.items():
            setattr(self.workspace, name, yaml.safe_load((self.root / f"{file}.yaml").read_text()))

    def change(self, key="fake", link="XXX", conc=(1,), **args):
        """Give a config's server other flags, and say so in the changelog."""
        self.workspace.add(key, conc=conc, args={k.replace("_", "-"): v for k, v in args.items()})
        with (self.root / CHANGELOG).open("a") as changelog:
            changelog.write(entry(key, f"Set {' and '.join(args).replace('_', '-')}", link))

    def open(self, *, fork=False, **fields):
        """Open a pull request with the working tree."""
        number = len(self.github.pulls) + 2
        pull = self.github.pulls[number] = {
            "number": number,
            "state": "open",
            "title": "Tune the server",
            "body": None,
            "html_url": f"https://example.com/{REPOSITORY}/pull/{number}",
            "user": {"login": "stranger"},
            "labels": [],
            "merged": False,
            "base": {"ref": "main", "sha": self.main(), "repo": HOME},
            "head": {
                "ref": "tune",
                "repo": HOME | {"full_name": "stranger/bench"} if fork else HOME,
            },
        } | fields
        self.push(pull)
        return pull

    def push(self, pull, by="maintainer"):
        pull["head"]["sha"] = commit(self.top, f"Work on {pull['number']}")
        git(self.top, "push", "-q", "origin", f"+HEAD:refs/pull/{pull['number']}/head")
        return self.event(pull, "synchronize", by)

    def label(self, pull, by="maintainer", name="sweep"):
        pull["labels"].append({"name": name})
        event = self.event(pull, "labeled", by) | {"label": {"name": name}}
        event["pull_request"]["merged"] = None  # This event's schema allows that.
        return event

    def merge(self, pull, how="squash"):
        head, subject = pull["head"]["sha"], f"Tune the server (#{pull['number']})"
        self.on_main()
        if how == "rebase":
            git(self.top, "-c", "committer.name=GitHub", "cherry-pick", f"HEAD..{head}")
        elif how == "fast-forward":
            git(self.top, "merge", "-q", "--ff-only", head)
        elif how == "squash":
            git(self.top, "merge", "-q", "--squash", head)
            commit(self.top, subject)
        else:
            git(self.top, "merge", "-q", "--no-ff", "-m", subject, head)
        git(self.top, "push", "-q", "origin", "HEAD:main")
        self.on_main()
        pull.update(state="closed", merged=True, merge_commit_sha=self.main())
        return self.event(pull, "closed")

    def event(self, pull, action, by="maintainer"):
        about = {"action": action, "sender": {"login": by}, "repository": HOME}
        return about | {"pull_request": copy.deepcopy(pull)}

    def run(self, workflow, event, **options):
        return self.actions.run(workflow, "pull_request_target", event, **options)

    def gate(self, pull, **options):
        return self.run("gate", self.event(pull, "opened", "stranger"), **options)["gate"]

    def publish(self, **options):
        return self.actions.run("report", "workflow_dispatch", {}, **options)["publish"]

    def main(self):
        return git(self.folder / "bare", "rev-parse", "main")

    def links(self):
        path = (self.root / CHANGELOG).relative_to(self.top)
        entries = yaml.safe_load(git(self.folder / "bare", "show", f"main:{path}"))
        return [each["pr-link"] for each in entries[1:]]

    def stored_run(self, *keys, pull=None, figures=None, **fields):
        """Put a run of the working tree in the store, with made-up figures and no sweep."""
        points = plan(DiskTree(self.root), keys).checked()
        made = [measurement(each, config=each.config, **(figures or {})) for each in points]
        if pull:
            fields |= {"pull_request": pull["number"], "commit": pull["head"]["sha"]}
        run = store_run(self.root, made, **{"official": not pull} | fields)
        copying.push(open_store(self.root), str(self.store))
        return run

    def stored(self, *command):
        env = {"TOKENDYNO_RESULTS": str(self.store)}
        return json.loads(tokendyno(*command, cwd=self.root, env=env).stdout)
