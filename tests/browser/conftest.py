import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import Error, sync_playwright

from support.browser import find_chromium, panel_serve, watched_page


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running, which must end before other modules' tests begin.
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=find_chromium())
        except Error as error:
            reason = (
                "no Chromium, so the dashboard and the notebook were not tested in a browser: "
                "install it, or run `playwright install chromium`"
            )
            if os.environ.get("CI", "").lower() in ("true", "1"):
                pytest.fail(f"{reason}\n{error}", pytrace=False)
            pytest.skip(reason)
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="session")
def server(root, tmp_path_factory):
    """One `panel serve inspector/app.py` for all the tests."""
    with panel_serve(tmp_path_factory.mktemp("server"), "--root", root) as running:
        yield running


@pytest.fixture
def served(root):
    """An empty folder that the server may read."""
    return Path(tempfile.mkdtemp(dir=root))


@pytest.fixture
def browse(browser):
    """Opens a URL in a page of its own. A page error or an outside request fails the test."""
    problem_lists = []
    with ExitStack() as pages:

        def open_page(url, **options):
            page, problems = pages.enter_context(watched_page(browser, **options))
            problem_lists.append(problems)
            page.goto(url)
            return page

        yield open_page
    found = [problem for problems in problem_lists for problem in problems]
    assert not found, "\n".join(found)


@pytest.fixture
def visit(browse, request):
    """Opens the dashboard with a query. A traceback in the server's log fails the test."""
    server = request.getfixturevalue("server")  # only now: without Chromium, none is started
    known = len(server.log)

    def open_dashboard(query="", **options):
        page = browse(f"{server.url}?{query}", **options)
        page.get_by_role("tab", name="Tensors").wait_for()
        return page

    yield open_dashboard
    assert "Traceback" not in server.log[known:], server.log[known:]
