"""Servers and pages for the tests that drive Chromium."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from bokeh.util.token import generate_jwt_token, generate_session_id
from playwright.sync_api import expect
from tornado.websocket import websocket_connect

APP = Path(__file__).parents[2] / "inspector" / "app.py"
PATIENCE = float(os.environ.get("NANSCOPE_TEST_PATIENCE", 90))  # seconds that a failure waits

expect.set_options(timeout=PATIENCE * 1000)


def find_chromium():
    """A Chromium on the PATH, or None for the one that Playwright installs."""
    names = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    return next(filter(None, map(shutil.which, names)), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    """A process that serves on 127.0.0.1, with a temporary folder and a log of its own."""

    def __init__(self, arguments, *, port, folder, path="/", env=None):
        self.port = port
        self.url = f"http://localhost:{port}{path}"
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self._log = folder / "server.log"
        environment = {**os.environ, "TMPDIR": str(self.temporary), **(env or {})}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def children(self):
        return list(filter(is_alive, psutil.Process(self.process.pid).children(recursive=True)))

    @property
    def addresses(self):
        sockets = psutil.Process(self.process.pid).net_connections()
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

    def __enter__(self):
        try:
            wait_until(self._answers, "the server answers")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def panel_serve(folder, *args, script=APP, options=()):
    port = free_port()
    command = ["-m", "panel", "serve", script, "--address", "127.0.0.1", "--port", port, *options]
    command += ["--check-unused-sessions", 500, "--unused-session-lifetime", 5000]
    return Server([*command, "--args", *args], port=port, folder=folder, path=f"/{script.stem}")


async def connect(url):
    """A websocket to a new session, as a browser opens one, but with no request for the page."""
    token = generate_jwt_token(generate_session_id())
    socket = await websocket_connect(url, subprotocols=["bokeh", token])
    assert "ACK" in await socket.read_message()
    return socket


def launch(folder, *arguments, env=None):
    port = free_port()
    command = ["-m", "nanscope", "serve", "--no-browser", "--port", port, *arguments]
    return Server(command, port=port, folder=folder, env=env)


@contextmanager
def watched_page(browser, **options):
    """A page of its own, with no network but loopback, and a list of what went wrong on it."""
    problems = []
    context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
    context.set_default_timeout(PATIENCE * 1000)

    def is_outside(url):
        parts = urlsplit(url)
        return parts.scheme.startswith("http") and parts.hostname not in ("localhost", "127.0.0.1")

    def refuse(route):
        problems.append(f"request to {route.request.url}")
        route.abort()

    context.route(is_outside, refuse)
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(f"page error: {error.stack or error}"))
    try:
        yield page, problems
    finally:
        context.close()


def open_path(page, path):
    box = page.get_by_placeholder("Path to a model or tensor file")
    box.fill(str(path))
    box.press("Enter")


def upload(page, *files):
    page.locator(".ns-header input[type=file]").set_input_files(list(files))


def show_tab(page, name):
    tab = page.get_by_role("tab", name=name, exact=True)
    tab.click()
    expect(tab).to_have_attribute("aria-selected", "true")
    expect(page.locator(f".ns-tab-{name.lower()}")).to_be_visible()


def unfold(page):
    """Open the form of the tab that is showing."""
    line = page.locator(".ns-fold").filter(visible=True)
    if line.get_attribute("aria-expanded") == "false":
        line.click()
    expect(line).to_have_attribute("aria-expanded", "true")


def find_node(page, query):
    box = page.get_by_placeholder("Find a node or tensor").filter(visible=True)
    box.fill(query)
    box.press("Enter")


def chosen_card(page):
    return page.locator(".ns-card", has=page.locator(".ns-chosen")).filter(visible=True)


def visible_text(page, text):
    return page.get_by_text(text).filter(visible=True).first


def shown_banner(page):
    return page.locator(".ns-banner").filter(visible=True).first


def save_page(page, target):
    """Press the visible "Save page" button, and keep what it downloads."""
    with page.expect_download() as download:
        page.get_by_role("button", name="Save page").filter(visible=True).first.click()
    download.value.save_as(target)
    return target
