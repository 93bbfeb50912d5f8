import itertools
import json
import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

from nanscope import NanscopeError
from nanscope.engine.analysis.scan import streaming
from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.analysis.scan.streaming import scan_tensors
from nanscope.engine.errors import CancelledError
from nanscope.engine.files.reading import open_tensors
from support.files import only_error, places, planted


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(4))
    w = planted((2, 3), {(0, 2): -np.inf, (1, 0): np.nan})
    save_file({"w": w, "z": np.full(12, np.inf, "f2")}, tmp_path / "b.safetensors")
    (tmp_path / "c.npz").write_bytes(b"")
    (tmp_path / "d.csv").write_text("n,x\nfirst,nan\n")
    return tmp_path


def test_the_json_has_the_documented_keys(folder):
    document = json.loads(scan_files(folder).to_json())
    assert (document["command"], document["verdict"]) == ("scan", "non_finite")
    assert document["tensors"][1] == {
        "file": str(folder / "b.safetensors"),
        "name": "w",
        "dtype": "float32",
        "shape": [2, 3],
        "nan_count": 1,
        "pos_inf_count": 0,
        "neg_inf_count": 1,
        "locations": [
            {"coordinates": [0, 2], "kind": "-inf"},
            {"coordinates": [1, 0], "kind": "nan"},
        ],
    }
    assert len(document["tensors"][2]["locations"]) == 10
    empty = folder / "c.npz"
    assert document["errors"] == [{"file": str(empty), "message": f"{empty} is empty"}]


def test_the_text_leads_with_its_answer_and_stays_short(tmp_path):
    np.savez(tmp_path / "x.npz", **{f"w{n}\x1b[2J": np.full(99, np.nan) for n in range(300)})
    text = str(scan_files(tmp_path))
    assert text.startswith("NON_FINITE  29,700 NaN in 300 of 300 tensors")
    assert "NaN at [0], NaN at [1], NaN at [2] and 96 more" in text
    assert "all 300 tensors" in text
    assert "\x1b" not in text


def test_scattered_bad_tensors_are_listed_up_to_a_limit(tmp_path):
    words = map("".join, itertools.product("abcdefghij", repeat=2))
    np.savez(tmp_path / "x.npz", **{word: [np.nan if n % 2 else 1] for n, word in enumerate(words)})
    text = str(scan_files(tmp_path))
    assert "and 30 more tensors" in text
    assert len(text.splitlines()) < 50


def test_a_scan_that_checked_nothing_is_incomplete(tmp_path):
    (tmp_path / "README.md").write_text("weights to follow")
    report = scan_files(tmp_path)
    assert report.verdict == "incomplete"
    assert "holds no tensors" in only_error(report)


@pytest.mark.parametrize("paths", [[], None, 3, np.ones(2), b"x"], ids=repr)
def test_what_is_not_a_path_is_refused(paths):
    with pytest.raises(NanscopeError, match="takes a path"):
        scan_files(paths)


@pytest.fixture
def threaded(tmp_path, monkeypatch):
    """A tensor that is cut into many spans, with bad values on both sides of their edges."""
    monkeypatch.setattr(streaming, "_SPAN_BYTES", 1 << 18)
    x = np.ones((3000, 1000), "f4")
    edges = np.arange(20, 45) << 16
    x.flat[edges - 1], x.flat[edges] = np.inf, np.nan
    np.save(tmp_path / "x.npy", x)
    return tmp_path / "x.npy", [tuple(at) for at in np.argwhere(~np.isfinite(x)).tolist()]


def test_threads_lose_nothing_at_the_edges_of_their_spans(threaded):
    path, expected = threaded
    report = scan_files(path)
    assert (report.counts.nan_count, report.counts.pos_inf_count) == (25, 25)
    assert places(report) == {"x": expected[:10]}


def test_fail_fast_reports_the_first_bad_value_alone(threaded, tmp_path):
    path, expected = threaded
    np.save(tmp_path / "y.npy", np.array([np.nan]))
    report = scan_files([path, tmp_path / "y.npy"], fail_fast=True)
    assert places(report) == {"x": expected[:1]}
    assert (report.counts.pos_inf_count, report.counts.total_issues) == (1, 1)
    assert report.early_termination


def test_progress_rises_to_the_size_of_the_files(threaded):
    calls = []
    scan_files(threaded[0], progress=lambda *call: calls.append(call))
    size = threaded[0].stat().st_size
    assert len(calls) > 10
    assert calls == sorted(calls)
    assert calls[-1] == (size, size, "x.npy")


def test_progress_can_cancel(threaded):
    def cancel(done, total, label):
        if done:
            raise CancelledError

    with pytest.raises(CancelledError):
        scan_files(threaded[0], progress=cancel)


def test_a_file_that_shrinks_while_open_is_an_error(threaded):
    contents = open_tensors(threaded[0])
    threaded[0].write_bytes(b"gone")
    scans, [problem] = scan_tensors(contents.tensors, fail_fast=False, advance=lambda _: None)
    assert not scans
    assert "cut short" in problem.message


@pytest.mark.parametrize("saver", [np.save, np.savez_compressed])
def test_memory_does_not_grow_with_the_tensor(tmp_path, saver):
    saver(tmp_path / "x", np.broadcast_to(np.float32("nan"), (4000, 4000)))
    scan_files(tmp_path, fail_fast=True)  # for the imports
    tracemalloc.start()
    try:
        report = scan_files(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.counts.nan_count == 16_000_000
    assert peak < 16e6


def test_scanning_tensor_files_imports_nothing_heavy(folder):
    heavy = {"panel", "onnx", "onnxruntime", "ml_dtypes", "pandas", "torch"}
    code = (
        "import sys, nanscope\n"
        "assert len(nanscope.scan_files(sys.argv[1], dtype='bfloat16').tensors) == 5\n"
        f"assert not {heavy} & set(sys.modules)"
    )
    (folder / "e.bin").write_bytes(b"\xc0\x7f")
    subprocess.run([sys.executable, "-c", code, folder], check=True)


@pytest.mark.parametrize("fail_fast", [False, True])
@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_an_executor_gives_the_same_report(folder, monkeypatch, pool, fail_fast):
    monkeypatch.chdir(folder)
    with pool(1) as executor:
        report = scan_files(".", executor=executor, fail_fast=fail_fast)
    assert report.to_json() == scan_files(".", fail_fast=fail_fast).to_json()


def test_a_dask_cluster_gives_the_same_report_and_never_a_stale_one(folder):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        executor = client.get_executor()
        assert scan_files(folder, executor=executor).to_json() == scan_files(folder).to_json()
        np.save(folder / "a.npy", planted(4, {3: np.nan}, "f8"))
        assert places(scan_files(folder, executor=executor))["a"] == [(3,)]


def test_a_lost_worker_is_never_clean(folder):
    class Broken(Executor):
        def submit(self, *task):
            future = Future()
            future.set_exception(RuntimeError("worker died"))
            return future

    assert "worker died" in only_error(scan_files(folder / "a.npy", executor=Broken()))
