import pytest
from playwright.sync_api import expect, sync_playwright

from dashboard.driver import Tab, serving
from dashboard.story import tell
from support.harness import program, shared, tokendyno

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    path = program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="package")
def shared_tab(browser):
    """One tab serves all tests, since each new one must compile plotly again."""
    return Tab(browser)


@pytest.fixture
def tab(shared_tab):
    shared_tab.reset()
    yield shared_tab
    assert shared_tab.faults == []


@pytest.fixture(scope="package")
def story(tmp_path_factory):
    """The story's workspace, with a server at `url` and a report at `report`."""
    told = tell(tmp_path_factory.mktemp("story"))
    file = tmp_path_factory.mktemp("pages") / "index.html"
    tokendyno("report", "-o", file, cwd=told.root)
    with serving(told.root) as told.url:
        told.report = file.as_uri()
        yield told


@pytest.fixture(scope="package")
def published(tmp_path_factory):
    """The address of a server over InferenceX's published results, with no catalog."""
    root = tmp_path_factory.mktemp("published")
    tokendyno("import", shared("data/results/api"), shared("data/results/agg"), cwd=root)
    with serving(root) as url:
        yield url
