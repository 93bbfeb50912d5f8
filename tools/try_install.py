"""Install nanscope outside the checkout, and run the dashboard and every command there.

Usage: python tools/try_install.py wheel | git | PATH_TO_A_PYTHON_THAT_HAS_IT
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def install(how: str, folder: Path) -> Path:
    requirement = f"git+{CHECKOUT.as_uri()}"
    if how == "wheel":
        # By way of the source archive, so that a file missing from either is noticed.
        build = [sys.executable, "-m", "build", "--outdir", folder / "dist", CHECKOUT]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        (requirement,) = map(str, (folder / "dist").glob("*.whl"))
    venv.create(folder / "venv", with_pip=True)
    python = folder / "venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
    return python


def try_commands(python: Path) -> None:
    where = "from nanscope.assets.examples import FOLDER; print(FOLDER)"
    examples = Path(subprocess.check_output([python, "-c", where], text=True).strip())
    assert not examples.is_relative_to(CHECKOUT), examples
    half, single = examples / "transformer_fp16.onnx", examples / "transformer_fp32.onnx"
    inputs = ["--inputs", examples / "transformer_inputs.npz"]
    for arguments, code, start in (
        (["scan", examples / "checkpoint.npz"], 1, "NON_FINITE"),
        (["run", single, *inputs], 0, "AGREES"),
        (["trace", half, *inputs, "--html", "trace.html"], 1, "SUSPECT"),
        (["diff", single, half, *inputs], 1, "DIFFERS"),
        (["fix", single, *inputs, "-o", "mixed.onnx"], 0, "VERIFIED"),
        (["lessons", "lessons"], 0, "lessons"),
    ):
        command = [python.with_name("nanscope"), *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stdout[: len(start)]) == (code, start), result
        print(f"nanscope {arguments[0]}: {start}")
    assert all(Path(name).exists() for name in ("trace.html", "mixed.onnx"))


def try_dashboard(python: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python.with_name("nanscope"), "serve", "--no-browser", "--port", str(port)]
    loopback = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(120):
                with suppress(OSError), loopback.open(f"http://127.0.0.1:{port}/") as page:
                    assert b"nanscope" in page.read()
                    print("nanscope serve: answers")
                    return
                assert server.poll() is None, "the server stopped"
                time.sleep(0.5)
            raise TimeoutError("the server never answered")
        finally:
            server.terminate()


def main(how: str) -> None:
    given = Path(how).absolute()
    with tempfile.TemporaryDirectory() as folder:
        python = install(how, Path(folder)) if how in ("wheel", "git") else given
        os.chdir(folder)
        # Many training repositories have one, and it must not shadow ours.
        Path("engine.py").write_text("raise SystemExit('the wrong engine was imported')\n")
        try_commands(python)
        try_dashboard(python)


if __name__ == "__main__":
    main(sys.argv[1])
