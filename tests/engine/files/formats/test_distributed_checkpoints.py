import pickle
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.files.reading import read_arrays
from support.files import assert_scanned_as, only_error, places, planted

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")

WHOLE = planted((5, 7), {(0, 6): np.inf, (1, 0): np.nan, (4, 5): -np.inf})
# Two real ranks, forked so that torch is imported once.
TWO_RANKS = """
import os, sys, numpy, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
folder = sys.argv[1]
child = os.fork()
dist.init_process_group("gloo", f"file://{folder}/store", rank=int(not child), world_size=2)
mesh = init_device_mesh("cpu", (2,))
whole = torch.from_numpy(numpy.load(f"{folder}/whole.npy"))
ways = {"rows": Shard(0), "columns": Shard(1), "copies": Replicate()}
state = {name: distribute_tensor(whole, mesh, [way]) for name, way in ways.items()}
state["one_row"] = distribute_tensor(whole[:1], mesh, [Shard(0)])
dcp.save({"model": state, "step": 3}, checkpoint_id=f"{folder}/saved")
dcp.save({"model": state}, checkpoint_id=f"{folder}/apart", use_collectives=False)
dist.barrier()
os._exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the ranks are forked")
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "whole.npy", WHOLE)
    subprocess.run([sys.executable, "-c", TWO_RANKS, folder], check=True, timeout=200)
    return folder / "saved"


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def save(state, folder, **options):
    with warnings.catch_warnings(action="ignore"):
        dcp.save(state, storage_writer=dcp.FileSystemWriter(folder, **options), no_dist=True)


def test_shards_have_the_names_and_coordinates_of_their_whole_tensor(saved):
    expected = {f"model.{name}": WHOLE for name in ("rows", "columns", "copies")}
    expected["model.one_row"] = WHOLE[:1]
    for named in (saved, saved / ".metadata", saved.parent / "apart"):
        assert_scanned_as(ns.scan_files(named), expected)
    np.testing.assert_equal(read_arrays(saved), expected)
    assert ns.diff(saved, expected).verdict == "agrees"


@pytest.mark.parametrize(
    "options", [{}, {"thread_count": 2}, {"single_file_per_rank": False}, "safetensors"], ids=str
)
def test_each_way_of_writing_is_read(tmp_path, options):
    if options == "safetensors":
        options = {"serialization_format": dcp.filesystem.SerializationFormat.SAFETENSORS}
    dtypes = (torch.float64, torch.float16, torch.bfloat16, torch.float8_e5m2, torch.int32)
    state = {str(dtype): torch.from_numpy(WHOLE).to(dtype) for dtype in dtypes}
    state |= {"scalar": torch.tensor(torch.nan), "empty": torch.ones(0, 2)}
    save(state, tmp_path, **options)
    assert_scanned_as(ns.scan_files(tmp_path), {k: x.double().numpy() for k, x in state.items()})


def test_values_that_are_not_tensors_are_read_too(tmp_path):
    save(
        {"w": torch.ones(1), "loss": float("nan"), "rng": (torch.tensor([1, torch.inf]),)}, tmp_path
    )
    assert places(ns.scan_files(tmp_path)) == {"loss": [()], "rng.0": [(1,)]}


@pytest.mark.parametrize("name", [".metadata", "__0_0.distcp", "__1_0.distcp"])
@pytest.mark.parametrize("kept", [None, 0, 0.02, 0.5, 0.99])
def test_a_file_that_is_missing_or_truncated_is_an_error(folder, name, kept):
    whole = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(whole[: int(kept * len(whole))])
    assert any(name in error.message for error in ns.scan_files(folder).errors)
    with pytest.raises(ns.FileError):
        read_arrays(folder)


def test_corrupt_metadata_is_an_error_or_changes_no_count(folder):
    whole, random = (folder / ".metadata").read_bytes(), np.random.default_rng(0)
    for at in random.integers(len(whole), size=100):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << random.integers(8)
        (folder / ".metadata").write_bytes(damaged)
        report = ns.scan_files(folder)
        assert report.errors or report.counts.total_issues == 10


def rewrite(folder, change):
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    change(metadata)
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))


def test_the_metadata_is_never_run(folder, tmp_path):
    class Hook:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    rewrite(folder, lambda metadata: setattr(metadata, "planner_data", Hook()))
    assert ns.scan_files(folder).counts.total_issues == 10
    assert not (tmp_path / "ran").exists()


def test_shards_outside_the_folder_are_refused(folder):
    def move(metadata):
        for where in metadata.storage_data.values():
            where.relative_path = f"../{where.relative_path}"

    rewrite(folder, move)
    assert any("outside its folder" in error.message for error in ns.scan_files(folder).errors)


def test_a_tensor_with_a_shard_left_out_is_not_checked(folder):
    def drop(metadata):
        del metadata.storage_data[next(i for i in metadata.storage_data if i.fqn == "model.rows")]

    rewrite(folder, drop)
    assert "shards of 'model.rows' do not make up" in only_error(ns.scan_files(folder))


def test_one_rank_s_file_alone_is_not_taken_for_the_checkpoint(saved):
    assert "name its folder" in only_error(ns.scan_files(saved / "__0_0.distcp"))
