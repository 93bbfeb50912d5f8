"""Files that are replaced, rewritten, cut short or deleted while nanscope has them open."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import onnx
import pytest
import safetensors.numpy

import nanscope as ns
from nanscope.engine.access import ANY_FILE
from nanscope.engine.analysis.diff.command import DiffCommand
from nanscope.engine.analysis.run.command import RunCommand
from nanscope.engine.analysis.scan import streaming
from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.analysis.scan.reopening import Reopener
from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.execution import activity
from nanscope.engine.files import storage
from nanscope.engine.files.formats.hdf5 import reader as hdf5
from nanscope.engine.files.reading import open_tensors
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.model import load_model
from support.changes import CHANGES, IN_PLACE
from support.files import model_with, places, planted, write_gguf, write_index
from support.models import parse

SIZE = 8000
# A scan that read the start of one and the end of the other would find nothing.
OLD, NEW = planted(SIZE, {SIZE - 1: np.nan}), planted(SIZE, {0: np.nan})


def write_hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)


def write_torch(path, x):
    torch = pytest.importorskip("torch")
    torch.save({"x": torch.from_numpy(x)}, path)


WRITERS = {
    "x.npy": np.save,
    "x.npz": lambda path, x: np.savez(path, x=x),
    "x.safetensors": lambda path, x: safetensors.numpy.save_file({"x": x}, path),
    "x.onnx": lambda path, x: onnx.save(model_with(x=x), path),
    "x.gguf": lambda path, x: write_gguf(path, {"x": x}),
    "x.h5": write_hdf5,
    "chunked.h5": lambda path, x: write_hdf5(path, x, chunks=(500,)),
    "x.pt": write_torch,
}


@pytest.fixture(params=WRITERS)
def file(request, tmp_path, monkeypatch):
    """A file that takes many reads, and the bytes of its next version."""
    monkeypatch.setattr(storage, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(streaming, "_SPAN_BYTES", 4000)
    monkeypatch.setattr(hdf5, "_BOX_BYTES", 8000)
    path = tmp_path / request.param
    WRITERS[request.param](path, NEW)
    new = path.read_bytes()
    WRITERS[request.param](path, OLD)
    return path, new


def once_started(action):
    pending = [action]
    return lambda done, total, label: done and pending and pending.pop()()


@pytest.mark.parametrize("change", CHANGES)
def test_a_scan_reads_one_version_or_says_that_the_file_changed(file, change):
    path, new = file
    report = scan_files(path, progress=once_started(lambda: CHANGES[change](path, new)))
    if change in IN_PLACE or path.name == "chunked.h5":
        assert report.verdict == "incomplete"
        assert [error.changed for error in report.errors] == [True]
        assert f"{path} changed" in report.errors[0].message
    else:
        assert (places(report), report.errors) == ({"x": [(SIZE - 1,)]}, ())
        assert "the version before that" in report.warnings[0]


@pytest.mark.parametrize("change", CHANGES)
def test_values_that_were_read_stay_and_a_later_read_is_an_error(file, change):
    path, new = file
    [tensor] = open_tensors(path).tensors
    report = scan_files(path)
    values = tensor.read()
    CHANGES[change](path, new)
    np.testing.assert_array_equal(values, OLD)
    with pytest.raises(ns.FileChangedError, match="open it again"):
        tensor.read()
    with pytest.raises(ns.FileChangedError, match="open it again"):
        Reopener(report, ANY_FILE).tensor(report.tensors[0])


@pytest.mark.parametrize("name", ["x.npy", "x.onnx", "x.pt"])
def test_a_large_tensor_outlives_its_file(tmp_path, name):
    x = planted(3 << 20, {-1: np.nan})
    WRITERS[name](path := tmp_path / name, x)
    values = open_tensors(path).tensors[0].read()
    path.write_bytes(b"")
    assert np.isnan(values[-1])  # in a map of the file, this would kill the process


def test_shards_of_two_moments_are_not_one_checkpoint(tmp_path):
    def save(first, second):
        for name, x in (("a", first), ("b", second)):
            safetensors.numpy.save_file({name: x}, tmp_path / "new")
            (tmp_path / "new").replace(tmp_path / f"{name}.safetensors")

    save(np.ones(SIZE), OLD)
    index = write_index(tmp_path, {"a": "a.safetensors", "b": "b.safetensors"})
    report = scan_files(index, progress=once_started(lambda: save(OLD, np.ones(SIZE))))
    assert report.verdict == "incomplete"
    assert "b.safetensors changed" in report.errors[0].message


def test_a_file_that_changes_under_an_executor_is_an_error(tmp_path):
    class Meddling(ThreadPoolExecutor):
        def submit(self, *arguments):
            np.save(tmp_path / "x.npy", np.ones(2))
            return super().submit(*arguments)

    np.save(tmp_path / "x.npy", OLD)
    with Meddling() as executor:
        assert scan_files(tmp_path, executor=executor).errors[0].changed


@pytest.fixture
def job(tmp_path):
    model = parse("g (float[600] x) => (float[600] y) {[divide] y = Div(x, w)}")
    model.graph.initializer.extend(model_with(w=planted(600, {5: 0})).graph.initializer)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    np.savez(tmp_path / "in.npz", x=np.ones(600, "f4"))
    return Job(tmp_path / "m.onnx", (tmp_path / "in.npz",))


COMMANDS = {
    "trace": TraceCommand,
    "run": RunCommand,
    "diff": lambda job: DiffCommand(job, job.model),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("name", "change"),
    [("m.onnx", "replace"), ("m.onnx", "delete"), ("m.data", "shrink"), ("in.npz", "rewrite")],
)
def test_heatmaps_come_from_the_files_that_gave_the_verdict(tmp_path, job, command, name, change):
    report = COMMANDS[command](job).run()
    source = report.source
    address = load_model(job.model).graph.nodes[0].address
    if command == "diff":
        address = report.tensors[0].address
    assert source.tensors(address)[0].name == "y"
    CHANGES[change](tmp_path / name, (tmp_path / name).read_bytes())
    with pytest.raises(ns.FileChangedError, match=name):
        source.tensors(address)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_model_that_changes_during_its_run_gets_no_verdict(tmp_path, job, command):
    def run():
        activity.listen(lambda now: now.stage and (tmp_path / "m.data").write_bytes(bytes(2400)))
        return COMMANDS[command](job).run()

    with ThreadPoolExecutor() as pool, pytest.raises(ns.FileChangedError, match=r"m\.data"):
        pool.submit(run).result()


@pytest.mark.parametrize("change", ["shrink", "rewrite", "replace", "delete"])
def test_a_session_never_runs_on_weights_that_were_written_over(tmp_path, job, change):
    session, inputs = ns.Session(job.model), {"x": np.ones(600, "f4")}
    CHANGES[change](tmp_path / "m.data", bytes(2400))
    if change in IN_PLACE:
        with pytest.raises(ns.FileChangedError, match=r"m\.data"):
            session.run(inputs)
    else:
        np.testing.assert_array_equal(session.run(inputs)["y"], planted(600, {5: np.inf}))
