import argparse
import re
import shutil
import sys
import zipfile
from collections import OrderedDict, defaultdict, deque
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from nanscope import scan_files
from nanscope.engine.files.reading import read_arrays
from support.files import assert_scanned_as, only_error, places


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["a.pt", "a.pth", "a.bin", "a.ckpt", "a.pth.tar", "a"])
@pytest.mark.parametrize("zipped", [True, False])
def test_nested_state_and_optimiser_state_are_scanned(tmp_path, torch, name, zipped):
    weight = torch.ones(2, 3, dtype=torch.bfloat16)
    weight[0, 2] = torch.nan
    checkpoint = {
        "model": {"fc.weight": torch.nn.Parameter(weight.t())},
        "optimizer": {
            "state": {0: {"exp_avg": torch.tensor([1, torch.inf]), "step": torch.tensor(3)}},
            "param_groups": [{"lr": 0.1, "betas": (0.9, 0.99), "params": [0]}],
        },
        "epoch": 3,
    }
    torch.save(checkpoint, tmp_path / name, _use_new_zipfile_serialization=zipped)
    report = scan_files(tmp_path)
    assert places(report) == {"model.fc.weight": [(2, 0)], "optimizer.state.0.exp_avg": [(1,)]}
    assert [tensor.dtype for tensor in report.tensors] == ["bfloat16", "float32", "int64"]


def test_a_python_nan_is_found_and_a_python_inf_is_a_warning(tmp_path, torch):
    state = {"w": torch.ones(1), "losses": [2.0, float("nan")], "best": float("inf")}
    torch.save(state, tmp_path / "a.pt")
    report = scan_files(tmp_path)
    assert places(report) == {"losses": [(1,)]}
    assert "'best' holds Inf" in report.warnings[0]


def test_sparse_tensors_are_located_and_tensors_without_values_are_errors(tmp_path, torch):
    dense = torch.tensor([[0, 0], [0, 0], [1, torch.nan]])
    state = {"all": dense.to_sparse(), "rows": dense.to_sparse(1), "m": dense.to("meta")}
    torch.save(state, tmp_path / "a.pt")
    report = scan_files(tmp_path)
    assert places(report) == {"all": [(2, 1)], "rows": [(2, 1)]}
    assert "'m'" in only_error(report)


def test_a_checkpoint_that_was_zipped_again_is_not_misread(tmp_path, torch):
    torch.save(torch.full((500,), torch.nan), tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as old,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert np.isnan(read_arrays(tmp_path / "b.pt")["b"]).all()


@pytest.mark.parametrize("zipped", [True, False])
def test_the_settings_of_a_training_run_are_read_in_full(tmp_path, torch, zipped):
    def scan():
        state = {"args": args, "w": torch.ones(1), "meters": meters, "recent": recent}
        torch.save(state, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
        return scan_files(tmp_path)

    args = argparse.Namespace(out=Path("runs"), at=datetime(2020, 1, 1, tzinfo=UTC), act=print)
    args.sizes, args.kinds, args.more = range(3), (int, str), SimpleNamespace(lr=np.float32(0.1))
    args.is_nested = True  # which is also how a nested tensor says what it is
    meters, recent = defaultdict(list, loss=[0.5]), deque([1.0, 2.0], maxlen=5)
    allowed = set(torch.serialization.get_safe_globals())
    assert scan().verdict == "clean"
    args.more.weights, args.best = torch.tensor([1, torch.inf]), float("nan")
    meters["loss"].append(float("nan"))
    recent.append(float("nan"))
    expected = {"args.more.weights": [(1,)], "args.best": [()], "meters.loss": [(1,)]}
    assert places(scan()) == expected | {"recent": [(2,)]}
    assert set(torch.serialization.get_safe_globals()) == allowed


@pytest.mark.parametrize("zipped", [True, False])
def test_what_a_checkpoint_calls_is_never_run_and_never_clean(tmp_path, torch, zipped):
    class Hook:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    state = {"hook": Hook(), "w": torch.ones(1)}
    torch.save(state, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    report = scan_files(tmp_path)
    assert "is a pickle that calls shutil.copy" in only_error(report)
    assert [tensor.name for tensor in report.tensors] == ["w"]
    assert not (tmp_path / "ran").exists()


def test_values_that_only_their_class_can_read_are_not_called_clean(tmp_path, torch):
    torch.save({"w": torch.ones(1), "loss": Decimal("nan")}, tmp_path / "a.pt")
    assert "decimal.Decimal" in only_error(scan_files(tmp_path))


def test_the_weights_of_a_whole_module_are_found(tmp_path, torch):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3))
    model[0].weight.data[2, 1] = torch.nan
    torch.save(model, tmp_path / "a.pt")
    report = scan_files(tmp_path)
    assert places(report) == {"_modules.0._parameters.weight": [(2, 1)]}
    assert "if you trust the file" in only_error(report)


def test_a_class_that_the_caller_allowed_stays_allowed(tmp_path, torch):
    torch.save([argparse.Namespace(w=torch.tensor([torch.nan])), Path("x")], tmp_path / "a.pt")
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert places(scan_files(tmp_path)) == {"0.w": [(0,)]}
        assert argparse.Namespace in torch.serialization.get_safe_globals()


def test_every_object_saved_into_one_file_is_read(tmp_path, torch):
    with (tmp_path / "a.pt").open("wb") as file:
        for value in (1.0, 2.0, torch.nan):
            torch.save({"w": torch.tensor([value])}, file, _use_new_zipfile_serialization=False)
    report = scan_files(tmp_path)
    assert (places(report), report.errors) == ({"w#3": [(0,)]}, ())
    with (tmp_path / "a.pt").open("ab") as file:
        torch.save(torch.ones(1), file)
    report = scan_files(tmp_path)
    assert "other data follows" in only_error(report)
    assert len(report.tensors) == 3


def test_attributes_keys_and_complex_numbers_are_not_skipped(tmp_path, torch):
    weight, state = torch.nn.Parameter(torch.ones(1)), OrderedDict()
    weight.extra = torch.tensor([1, torch.nan])
    state.scale = torch.tensor([torch.inf])
    by_tensor = {torch.tensor([torch.nan]): 1}
    nan = complex(0, np.nan)
    torch.save(
        {"w": weight, "s": state, "t": by_tensor, "c": nan, "l": [1, nan]}, tmp_path / "a.pt"
    )
    expected = {"w.extra": [(1,)], "s.scale": [(0,)], "t.keys.0": [(0,)], "c": [()], "l": [(1,)]}
    assert places(scan_files(tmp_path)) == expected


@pytest.mark.parametrize("zipped", [True, False])
def test_plain_numpy_values_are_read(tmp_path, torch, zipped):
    array = np.asfortranarray([[1, 2, np.nan], [4, 5, 6]], ">f4")
    state = {"a": array, "acc": np.float64(0.5), "loss": np.float32("nan"), "e": np.empty((0, 2))}
    state |= {"rng": np.random.RandomState(0).get_state(), "name": np.str_("run")}
    allowed = set(torch.serialization.get_safe_globals())
    torch.save(state, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    report = scan_files(tmp_path)
    assert (places(report), report.errors) == ({"a": [(0, 2)], "loss": [()]}, ())
    np.testing.assert_array_equal(read_arrays(tmp_path / "a.pt")["a"], array)
    assert set(torch.serialization.get_safe_globals()) == allowed


@pytest.mark.parametrize("dtype", [object, [("x", object)]])
def test_numpy_arrays_of_objects_are_refused_as_a_pickle(tmp_path, torch, dtype):
    torch.save({"o": np.zeros(2, dtype), "w": torch.ones(1)}, tmp_path / "a.pt")
    assert "is a pickle" in only_error(scan_files(tmp_path))


def test_containers_may_loop_but_not_nest_without_end(tmp_path, torch):
    loop = deep = [torch.ones(1)]
    loop.append(loop)
    for _ in range(101):
        deep = [deep]
    torch.save(loop, tmp_path / "loop.pt")
    torch.save(deep, tmp_path / "deep.pt")
    assert scan_files(tmp_path / "loop.pt").verdict == "clean"
    assert "limit of 100 nested" in only_error(scan_files(tmp_path / "deep.pt"))


def test_one_value_broadcast_to_petabytes_is_refused(tmp_path, torch):
    torch.save(torch.ones(1).expand(10**15), tmp_path / "a.pt")
    assert "past the limit of 4 GiB" in only_error(scan_files(tmp_path))


def test_without_torch_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\x02}.")
    assert "nanscope[torch]" in only_error(scan_files(tmp_path))


@pytest.mark.parametrize(("count", "scanned"), [(900, 1), (1100, 0)])
def test_a_checkpoint_may_name_a_thousand_classes(tmp_path, torch, monkeypatch, count, scanned):
    classes = [type(f"C{n}", (), {"__module__": __name__}) for n in range(count)]
    for one in classes:
        monkeypatch.setitem(globals(), one.__name__, one)
    torch.save([torch.ones(1), [one() for one in classes]], tmp_path / "a.pt")
    report = scan_files(tmp_path)
    assert "is a pickle" in only_error(report)
    assert len(report.tensors) == scanned


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_protocol_and_kind_of_tensor_is_read_as_torch_holds_it(
    tmp_path, torch, protocol, zipped
):
    x = torch.arange(120.0).reshape(2, 3, 4, 5)
    x[0, 1, 2, 3], x[1, 0, 0, 4], x[1, 2, 3, 0] = torch.nan, torch.inf, -torch.inf
    scales, zeros = torch.tensor([1, torch.inf]), torch.tensor([0, 0])
    state = {
        "plain": x,
        "part": x[1],
        "stepped": x[:, ::2, 1:],
        "transposed": x[1, 2].t(),
        "channels_last": x.contiguous(memory_format=torch.channels_last),
        "broadcast": x[0, 1, 2].expand(3, 5),
        "empty": x[:0],
        "parameter": torch.nn.Parameter(x),
        "conjugate": torch.complex(x, x).conj(),
        "negated": torch.complex(x, x).conj().imag,
        "csr": x[1, 2].to_sparse_csr(),
        "quantised": torch.quantize_per_channel(torch.ones(2, 3), scales, zeros, 0, torch.qint8),
    }
    extras = {"array": np.array([1, np.nan]), "set": {1}, "bytes": b"ab", "size": x.shape}
    path = tmp_path / "a.pt"
    torch.save(
        state | extras, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped
    )
    state |= {"quantised": state["quantised"].dequantize(), "csr": x[1, 2]}
    expected = {name: tensor.numpy(force=True) for name, tensor in state.items()}
    expected["array"] = extras["array"]
    assert_scanned_as(scan_files(path), expected)
    np.testing.assert_equal(read_arrays(path), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_type_of_number_that_torch_saves_is_read(tmp_path, torch):
    bits = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (8, 4096), np.uint8))
    dtypes = {x for x in vars(torch).values() if isinstance(x, torch.dtype)}
    state = {
        str(dtype): bits.clone().view(dtype)
        for dtype in dtypes
        if re.match(r"torch\.(b?float(?!4)|complex|u?int(8|\d\d))", str(dtype))
    }
    torch.save(state, tmp_path / "a.pt")
    wide = {
        k: x.to(torch.complex128 if x.is_complex() else torch.float64) for k, x in state.items()
    }
    assert len(state) >= 19
    assert_scanned_as(scan_files(tmp_path), {name: x.numpy() for name, x in wide.items()})


def test_pairs_of_float4_are_unpacked_along_the_last_axis(tmp_path, torch):
    if not hasattr(torch, "float4_e2m1fn_x2"):
        pytest.skip("this torch has no float4")
    pairs = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    torch.save({"w": pairs}, tmp_path / "a.pt")
    assert scan_files(tmp_path).verdict == "clean"
    assert read_arrays(tmp_path)["w"].astype(float).tolist() == [[0.5, 1, 6, -6]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", ["strided", "jagged"])
def test_nested_tensors_and_bare_storages_are_read(tmp_path, torch, layout):
    parts = [torch.ones(1), torch.tensor([1, torch.nan])]
    nested = torch.nested.nested_tensor(parts, layout=getattr(torch, layout))
    torch.save({"n": nested, "s": parts[1].storage()}, tmp_path / "a.pt")
    report = scan_files(tmp_path)
    assert (places(report), report.errors) == ({"n.1": [(1,)], "s": [(1,)]}, ())


def test_a_checkpoint_from_a_big_endian_machine_is_read(tmp_path, torch):
    x = torch.tensor([[1, 2, torch.nan], [4, 5, 6]])
    torch.save({"x": x, "stepped": x[:, ::2]}, tmp_path / "a.pt")
    swapped = {"a/byteorder": b"big", "a/data/0": x.numpy().byteswap().tobytes()}
    with zipfile.ZipFile(tmp_path / "a.pt") as old, zipfile.ZipFile(tmp_path / "b.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, swapped.get(name) or old.read(name))
    expected = {name: x.numpy() for name, x in torch.load(tmp_path / "b.pt").items()}
    assert_scanned_as(scan_files(tmp_path / "b.pt"), expected)
    np.testing.assert_equal(read_arrays(tmp_path / "b.pt"), expected)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_newer_pickle_is_never_run_either(tmp_path, torch, protocol):
    class Hook:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    torch.save([Hook(), torch.ones(1)], tmp_path / "a.pt", pickle_protocol=protocol)
    assert "calls shutil.copy" in only_error(scan_files(tmp_path))
    assert not (tmp_path / "ran").exists()
