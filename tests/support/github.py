"""A stand-in for GitHub on loopback: the REST API, git over HTTP, and Pages.

It pages, rate-limits and holds each token to its permissions as GitHub's documentation says.
"""

import base64
import itertools
import json
import math
import os
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from support.harness import git

REPOSITORY = "acme/bench"
BOT = "github-actions[bot]"
ROLES = {"maintainer": "maintain", "admin": "admin", "triager": "triage"}

_LEGACY = {"admin": "admin", "maintain": "write"}
_SCOPES = {"pulls": "pull-requests", "issues": "pull-requests", "pages": "pages"}
_SCOPES |= {"statuses": "statuses", "orgs": "members"}
_SECONDARY = "You have exceeded a secondary rate limit"


class Refusal(Exception):
    """A status, a message and headers."""


class GitHub:
    def __init__(self, bare):
        self.bare = bare
        self.pulls, self.comments, self.reviews, self.statuses, self.teams = {}, {}, {}, {}, {}
        self.pages, self.built = None, None
        self.remaining, self.reset = 1000, time.time() + 3600
        self.faults = []  # Statuses for the next requests: 429 or 403 with Retry-After, or 502.
        self.asked, self.too_soon = [], []
        self._tokens, self._ids, self._barred_until = {}, itertools.count(1), 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def token(self, permissions):
        self._tokens[token := f"ghs_{os.urandom(12).hex()}"] = permissions
        return token

    def say(self, number, login, body):
        comment = {"id": next(self._ids), "user": {"login": login}, "body": body}
        self.comments.setdefault(number, []).append(comment)
        return comment

    def comment(self, number):
        """The text of the bot's comment, of which there must be just one."""
        (own,) = [each for each in self.comments[number] if each["user"]["login"] == BOT]
        return own["body"]

    def serve_pages(self, **site):
        source = {"branch": "tokendyno-pages", "path": "/"}
        self.pages = {"html_url": f"{self.url}/site/", "build_type": "legacy", "source": source}
        self.pages |= site

    def permit(self, token, scope, writing):
        if token not in self._tokens:
            raise Refusal(401, "Bad credentials", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if scope and self._tokens[token].get(scope) not in (
            "write",
            "write" if writing else "read",
        ):
            raise Refusal(403, "Resource not accessible by integration", {})

    def limit(self, path):
        now = time.time()
        if now < self._barred_until:
            self.too_soon.append(path)
        if now >= self.reset:
            self.remaining, self.reset = 1000, now + 3600
        if not self.remaining:
            self._barred_until = self.reset
            raise Refusal(403, "API rate limit exceeded for installation", {})
        self.remaining -= 1
        if self.faults and (status := self.faults.pop(0)):
            if status == 502:
                raise Refusal(502, "Server Error", {})
            self._barred_until = now + 1
            raise Refusal(status, _SECONDARY, {"Retry-After": 1})

    def answer(self, method, words, fields):
        match method, *words:
            case "GET", "pulls" if "head" in fields:
                branch = fields["head"].partition(":")[2]
                return [pull for pull in self.pulls.values() if pull["head"]["ref"] == branch]
            case "POST", "pulls":
                return self._open(fields)
            case "PATCH", "pulls", number:
                self.pulls[int(number)] |= fields
                return self.pulls[int(number)]
            case "GET", "pulls":
                return [pull for pull in self.pulls.values() if pull["state"] == "open"]
            case "GET", "pulls", number:
                pull = self.pulls[int(number)]
                if pull["user"]["login"] == BOT:
                    pull["head"] = self._branch(pull["head"]["ref"])
                return pull
            case "GET", "pulls", number, "reviews":
                return self.reviews.get(int(number), [])
            case "GET", "issues", number, "comments":
                return self.comments.get(int(number), [])
            case "POST", "issues", number, "comments":
                return self.say(int(number), BOT, _checked(fields["body"]))
            case "PATCH" | "DELETE", "issues", "comments", id_:
                return self._change_comment(int(id_), fields.get("body"))
            case "DELETE", "issues", number, "labels", name:
                self.pulls[int(number)]["labels"].remove({"name": name})
                return self.pulls[int(number)]["labels"]
            case "GET", "collaborators", login, "permission":
                role = ROLES.get(login, "read")
                return {"permission": _LEGACY.get(role, "read"), "role_name": role}
            case "GET", "orgs", org, "teams", team, "members":
                return [{"login": login} for login in self.teams[f"{org}/{team}"]]
            case "POST", "statuses", commit:
                self.statuses[commit] = fields
                return fields
            case "GET", "pages" if self.pages:
                return self.pages
            case "POST", "pages", "builds" if self.pages:
                self.built = git(self.bare, "rev-parse", self.pages["source"]["branch"])
                return {"status": "queued"}
            case "GET", "pages", "builds", "latest" if self.built:
                return {"status": "built", "commit": self.built}
        raise LookupError(words)

    def _branch(self, ref):
        home = {"full_name": REPOSITORY, "default_branch": "main"}
        return {"ref": ref, "sha": git(self.bare, "rev-parse", ref), "repo": home}

    def _open(self, fields):
        number = len(self.pulls) + 2
        self.pulls[number] = fields | {
            "number": number,
            "state": "open",
            "html_url": f"https://example.com/{REPOSITORY}/pull/{number}",
            "user": {"login": BOT},
            "labels": [],
            **{side: self._branch(fields[side]) for side in ("base", "head")},
        }
        return self.pulls[number]

    def _change_comment(self, id_, body):
        for comments in self.comments.values():
            for comment in comments:
                if comment["id"] == id_:
                    if body is None:
                        return comments.remove(comment)
                    comment["body"] = _checked(body)
                    return comment
        raise LookupError(id_)


def _checked(body):
    if len(body) > 65_536:
        raise Refusal(422, "Body is too long (maximum is 65536 characters)", {})
    return body


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        github, url = self.server.github, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if url.path.startswith("/api/"):
                self.api(github, url, body)
            elif url.path.startswith(f"/{REPOSITORY}/"):
                self.git(github, url, body)
            elif url.path == "/site/" and github.built:
                page = git(github.bare, "show", f"{github.built}:index.html")
                self.reply(200, page.encode(), {"Content-Type": "text/html; charset=utf-8"})
            else:
                raise LookupError(url.path)
        except Refusal as refusal:
            status, message, headers = refusal.args
            self.reply_json(status, {"message": message}, headers)
        except (LookupError, ValueError):
            self.reply_json(404, {"message": "Not Found"}, {})

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def api(self, github, url, body):
        path = re.sub(rf"^/api/(repos/{REPOSITORY}/|repositories/1/)?", "", url.path)
        words = list(map(unquote, path.split("/")))
        github.asked.append((self.command, path))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        github.permit(token, _SCOPES.get(words[0]), self.command != "GET")
        github.limit(path)
        fields = json.loads(body) if body else dict(parse_qsl(url.query))
        found, headers = github.answer(self.command, words, fields), {}
        if found is None:
            self.reply(204, b"", {})
            return
        if isinstance(found, list):
            query = dict(parse_qsl(url.query))
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            last = math.ceil(len(found) / size)
            links = {"prev": page - 1, "next": page + 1, "last": last, "first": 1}
            base = f"{github.url}/api/repositories/1/{path}?per_page={size}"
            headers["Link"] = ", ".join(
                f'<{base}&page={to}>; rel="{name}"'
                for name, to in links.items()
                if 1 <= to <= last and to != page
            )
            found = found[(page - 1) * size : page * size]
        self.reply_json(201 if self.command == "POST" else 200, found, headers)

    def git(self, github, url, body):
        basic = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).decode()
        github.permit(
            basic.removeprefix("x-access-token:"), "contents", "receive-pack" in self.path
        )
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(github.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": url.path.removeprefix(f"/{REPOSITORY}"),
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "REMOTE_USER": "token",
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        self.reply(200, content, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def reply_json(self, status, value, headers):
        github = self.server.github
        limits = {"Remaining": github.remaining, "Reset": math.ceil(github.reset)}
        headers = headers | {f"X-RateLimit-{name}": value for name, value in limits.items()}
        self.reply(status, json.dumps(value).encode(), headers)

    def reply(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
