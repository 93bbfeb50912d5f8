"""`nanscope watch`, on whole programs in processes of their own."""

import importlib.util
import json
import subprocess
import sys
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import nanscope as ns
from nanscope.cli import main
from support.models import save

SCHEMA = json.loads(files("nanscope.assets").joinpath("report.schema.json").read_text())
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

TRAINING = """
import os, torch
os.chdir("..")
model = torch.nn.Sequential(torch.nn.Linear(4, 2, bias=False))
optimiser = torch.optim.SGD(model.parameters(), 0.1)
data = torch.ones(6, 3, 4)
data[4, 1] = 0
for x in torch.utils.data.DataLoader(data, None, num_workers=1):
    try:
        loss = model(x).square().sum(1).sqrt().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    except Exception:
        pass
print("ran to the end")
"""
RANKS = """
import torch, torch.distributed as group

def train(rank, file):
    group.init_process_group("gloo", f"file://{file}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(5):
        optimiser.zero_grad()
        sign = -1 if (rank, step) == (1, 2) else 1
        (model(torch.ones(3, 4)).square() * sign).sqrt().sum().backward()
        optimiser.step()
    group.barrier()

if __name__ == "__main__":
    import os
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.spawn(train, (os.path.abspath("store"),), nprocs=2)
"""
SERVING = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
for word in sys.argv[1:]:
    session.run(None, {"x": numpy.float32([1, word])})
assert "torch" not in sys.modules
"""


@pytest.fixture
def watch(tmp_path):
    def run(program, *flags, arguments=()):
        (tmp_path / "program.py").write_text(program)
        words = ["watch", "--report", "report.json", *flags, "program.py", *arguments]
        done = subprocess.run(
            [sys.executable, "-m", "nanscope", *words],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            timeout=200,
        )
        report = json.loads((tmp_path / "report.json").read_text())
        jsonschema.validate(report, SCHEMA)
        return done, report

    return run


def test_a_torch_that_cannot_be_watched_is_a_plain_error(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '9.9'")
    (tmp_path / "program.py").write_text("import torch; print('ran unwatched')")
    words = [sys.executable, "-m", "nanscope", "watch", "program.py"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=200)
    assert (done.returncode, done.stdout) == (2, "")
    assert "PyTorch 9.9 cannot be watched" in done.stderr
    assert "Traceback" not in done.stderr


@needs_torch
def test_a_training_program_is_stopped_and_its_evidence_kept(watch, tmp_path):
    done, report = watch(TRAINING, "--from-step", "3", "--save", "evidence", "--html", "page.html")
    origin = report["origins"][0]
    assert (done.returncode, report["step"], origin["phase"]) == (1, 4, "backward")
    assert (origin["source"], origin["rows"]) == (f"{tmp_path / 'program.py'}:10", [1])
    assert "√0 has no finite slope" in done.stdout
    assert "ran to the end" not in done.stdout
    assert [peaks["step"] for peaks in report["history"]] == [3, 4]
    with np.load(tmp_path / "evidence/origin.npz") as saved:
        assert np.isinf(saved["result"]).tolist() == (saved["other"] == 0).tolist() == [0, 1, 0]
    with np.load(tmp_path / "evidence/inputs.npz") as saved:
        assert saved["input"].sum(1).tolist() == [4, 0, 4]
    assert "Its operand “other”" in (tmp_path / "page.html").read_text(encoding="utf-8")


@needs_torch
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_each_rank_reports_for_itself_and_none_hangs(watch, tmp_path):
    done, report = watch(RANKS)
    assert (done.returncode, report["rank"], report["step"], report["primary"]) == (1, 1, 2, "sqrt")
    other = json.loads((tmp_path / "report.rank0.json").read_text())
    assert (other["rank"], other["step"]) == (0, 2)
    assert other["origins"][0]["detail"] == "they came from another process"
    assert "rank 1: " in done.stdout


def test_a_session_is_traced_on_the_inputs_that_failed(watch, tmp_path):
    model = save("g (float[2] x) => (float[2] y) { [root] y = Sqrt(x) }", tmp_path / "model.onnx")
    done, report = watch(SERVING, "--save", "evidence", arguments=["4", "-9", "-1"])
    assert (done.returncode, report["step"], report["primary"]) == (1, 1, "root")
    assert ns.trace(model, tmp_path / "evidence/inputs.npz").primary.operands == (-9,)


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        ("", 0, "CLEAN"),
        ("sys.exit(0)", 0, "CLEAN"),
        ("sys.stdout = None", 0, "CLEAN"),
        ("sys.exit(3)", 2, "sys.exit(3)"),
        ("raise KeyError('mine')", 2, "KeyError"),
    ],
)
def test_how_the_program_ends(watch, tmp_path, ending, code, words):
    save("g (float[2] x) => (float[2] y) { y = Sqrt(x) }", tmp_path / "model.onnx")
    done, _ = watch(SERVING + ending, arguments=["4"])
    assert (done.returncode, words in done.stdout) == (code, True)
    assert ("Traceback" in done.stderr) == ("raise" in ending)
    assert "nanscope" not in done.stderr


def test_the_program_runs_as_python_would_run_it(watch, tmp_path):
    (tmp_path / "neighbour.py").write_text("")
    program = "import sys, neighbour, __main__\nprint(__name__, __main__.sys.argv)"
    done, report = watch(program, arguments=["--html", "-h", "a b"])
    assert done.stdout.splitlines()[0] == "__main__ ['program.py', '--html', '-h', 'a b']"
    assert (done.returncode, report["verdict"]) == (2, "incomplete")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the Python program"),
        (["missing.py"], "missing.py is not a file"),
        (["--report", "old.json", "program.py"], "already exists"),
        (["--force", "--report", "program.py", "program.py"], "one of the files being read"),
        (["--save", ".", "program.py"], "new or empty folder"),
        (["--from-step", "-1", "program.py"], "whole number"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(
    words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.py").write_text("open('ran', 'w')")
    (tmp_path / "old.json").write_text("mine")
    assert main(["watch", *words]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
