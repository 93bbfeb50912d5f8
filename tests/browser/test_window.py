import signal
import sys

import psutil
import pytest

from support.browser import PATIENCE, expect, is_alive, launch, visible_text, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are shell scripts")


def stand_in(folder, name, then):
    """A program that records its process id and arguments."""
    (folder / "bin").mkdir(exist_ok=True)
    program, record = folder / "bin" / name, folder / f"{name}.txt"
    program.write_text(f'#!/bin/sh\necho "$$ $*" > "{record}"\n{then}\n')
    program.chmod(0o755)
    return lambda: wait_until(lambda: record.exists() and record.read_text().split(), "it starts")


@pytest.mark.parametrize("ended", ["window", "server"])
def test_the_window_and_the_server_end_together(tmp_path, ended):
    started = stand_in(tmp_path, "chromium", "trap 'kill $!; exit 0' TERM; /bin/sleep 1000 & wait")
    with launch(tmp_path, "--window", env={"PATH": str(tmp_path / "bin")}) as server:
        pid, *arguments = started()
        assert f"--app={server.url}" in arguments
        window = psutil.Process(int(pid))
        if ended == "window":
            window.terminate()
            assert server.process.wait(PATIENCE) == 0
        else:
            server.process.send_signal(signal.SIGKILL)
            wait_until(lambda: not is_alive(window), "the window closes")
        wait_until(lambda: not any(server.temporary.iterdir()), "the profile is gone")


def test_without_a_window_the_default_browser_opens_and_its_tab_ends_the_server(browse, tmp_path):
    stand_in(tmp_path, "chromium", "exit 1")
    started = stand_in(tmp_path, "default-browser", "exit 0")
    env = {"PATH": str(tmp_path / "bin"), "BROWSER": "default-browser"}
    with launch(tmp_path, "--window", env=env) as server:
        _, url = started()
        page = browse(f"{url}?tab=tensors")
        expect(visible_text(page, "built-in example")).to_be_visible()
        assert server.process.poll() is None
        page.close()
        assert server.process.wait(PATIENCE) == 0
        assert "Traceback" not in server.log
