"""Starts the dashboard's server, asks its API, and drives its pages in a browser."""

import csv
import json
import re
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlencode
from urllib.request import ProxyHandler, Request, build_opener

from support.harness import TOKENDYNO

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 360, "height": 740}


@contextmanager
def serving(root):
    command = [*TOKENDYNO, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def fetch(url, **options):
    """The status and the body."""
    try:
        with build_opener(ProxyHandler({})).open(Request(url, **options)) as reply:
            return reply.status, reply.read()
    except HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def ask(url, name, status=200, **query):
    got, body = fetch(f"{url}api/{name}?{urlencode(query, doseq=True)}")
    assert got == status, body
    return json.loads(body)


class Tab:
    """A page that notes script errors, refusals by its own policy, and calls to other places."""

    def __init__(self, browser):
        self.page = browser.new_page()
        self.page.set_default_timeout(60_000)
        self.faults, self._home = [], None
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", self._on_console)
        self.page.on("request", self._on_request)

    def _on_console(self, message):
        if message.type == "error" and "status of 404" not in message.text:
            self.faults.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith((self._home, "data:", "blob:")):
            self.faults.append(f"asked for {request.url}")

    def reset(self):
        self.faults.clear()
        self.page.set_viewport_size(DESKTOP)
        self.page.emulate_media(color_scheme="light")

    def visit(self, url):
        self._home = url.rsplit("/", 1)[0] if url.startswith("http") else url.partition("?")[0]
        self.page.goto(url)

    def open(self, home, **state):
        """Show a state. On the page that is already open, go there as its own links do."""
        address = f"{home}?{urlencode(state, doseq=True)}"
        if self.page.url.partition("?")[0] == home:
            move = "to => { history.pushState(null, '', to); dispatchEvent(new Event('popstate')) }"
            self.page.evaluate(move, address)
        else:
            self.visit(address)
        return self.settled()

    def settled(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        return self.page

    def state(self):
        return parse_qs(self.page.evaluate("location.search")[1:])

    def text(self):
        return self.settled().inner_text("main")

    def card(self, title):
        return self.settled().locator(".card", has=self.page.get_by_role("heading", name=title))

    def rows(self, title):
        """A card's table, as a dictionary of texts for each row."""
        read = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        header, *rows = self.card(title).locator("tr").evaluate_all(read)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def traces(self, mode):
        """What plotly holds for the main chart's lines or markers, by series."""
        data = self.settled().locator(".plot.large").evaluate("plot => plot.data")
        return {t["legendgroup"]: t for t in data if t["mode"].startswith(mode)}

    def download(self, title):
        with self.page.expect_download() as started:
            self.card(title).get_by_role("button", name="Download CSV").click()
        with open(started.value.path(), newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def point_at(self, marker):
        """Move the mouse onto one of plotly's markers, which lie under a layer that takes it."""
        marker.scroll_into_view_if_needed()
        box = marker.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        return self.page.wait_for_selector(".tooltip:not([hidden])").inner_text()

    def panel(self):
        self.page.wait_for_selector("dialog[open] h2")
        return self.page.inner_text("dialog")
