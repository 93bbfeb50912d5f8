import array
import subprocess
import sys
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.errors import UsageError
from nanscope.engine.tensors.arrays import as_array
from support.versions import with_dtype

CHECKS = [
    ns.has_nan_inf,
    ns.has_nan,
    ns.has_inf,
    ns.count_nan_inf,
    ns.scan,
    ns.assert_finite,
    ns.nan_inf_mask,
    ns.replace_nan_inf,
]


@pytest.mark.parametrize(
    "x",
    [
        float("nan"),
        np.float16("nan"),
        ml_dtypes.bfloat16("nan"),
        [[1, 2], [3, float("nan")]],
        array.array("f", [1, float("nan")]),
        np.array([1, float("nan")], object),
        [Decimal(1), Decimal("nan")],
        np.ma.masked_invalid([1, np.nan]),
        with_dtype("complex32", lambda dtype: np.array([1, complex(0, np.nan)], dtype)),
        with_dtype("bcomplex32", lambda dtype: np.array([1, complex(0, np.nan)], dtype)),
        np.array([1, complex(0, np.nan)], np.clongdouble),
    ],
    ids=repr,
)
def test_whatever_numpy_converts_is_scanned(x):
    assert ns.count_nan_inf(x).nan_count == 1
    assert not ns.has_nan(ns.replace_nan_inf(x))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "x",
    [
        None,
        "nan",
        ["1.0"],
        [1.0, None],
        [[1.0], [1.0, 2.0]],
        {"w": object()},
        (value for value in [1.0]),
        np.zeros(2, "V2"),
        np.zeros(2, [("a", "f4")]),
        np.array(["NaT"], "datetime64[s]"),
        np.array(["NaT"], "timedelta64[s]"),
        [Decimal("1e999")],
    ],
    ids=lambda x: type(x).__name__,
)
def test_what_cannot_be_read_is_an_error_and_never_clean(check, x):
    with pytest.raises(ns.NanscopeError):
        check(x)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, ml_dtypes.int4, ml_dtypes.uint2])
def test_integers_are_clean_whatever_their_bits(dtype):
    x = np.full(16, 255, np.uint8).view(dtype)
    assert ns.scan(x).is_clean
    assert not ns.nan_inf_mask(x).any()


def test_a_memory_map_is_scanned_in_place(tmp_path):
    x = np.zeros((300, 5000), np.float32, order="F")
    x[299, 7] = -np.inf
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.shares_memory(as_array(mapped), mapped)
    assert ns.scan(mapped, ns.ScanConfig.detailed()).locations[0].coordinates == (299, 7)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16", "float8_e5m2", "complex64"])
def test_torch_tensors_with_gradients_are_scanned(name):
    torch = pytest.importorskip("torch")
    x = torch.tensor([[1, float("inf"), 3], [4, 5, float("nan")]], requires_grad=True)
    tensor = x.to(getattr(torch, name)).T.conj()
    found = ns.scan(tensor, ns.ScanConfig.detailed()).locations
    assert [(f.coordinates, f.kind) for f in found] == [((1, 0), "+inf"), ((2, 1), "nan")]
    assert ns.replace_nan_inf(tensor).dtype.name == name
    assert ns.has_nan(tensor[2, 1])


def test_sparse_torch_tensors_are_read_and_those_without_data_refused():
    torch = pytest.importorskip("torch")
    assert ns.has_nan(torch.tensor([0, float("nan")]).to_sparse())
    with pytest.raises(ns.NanscopeError, match="meta"):
        ns.has_nan(torch.empty(3, device="meta"))


def test_scanning_bits_imports_neither_torch_nor_ml_dtypes():
    code = (
        "import sys, numpy as np, nanscope as ns\n"
        "from nanscope.engine.tensors.arrays import from_bits\n"
        "x = from_bits(np.array([0x7FC0], np.uint16), 'bfloat16')\n"
        "assert ns.scan(x, ns.ScanConfig.detailed()).locations and ns.has_nan([np.nan])\n"
        "assert not {'torch', 'ml_dtypes'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_collection_is_called_one(tmp_path):
    np.savez(tmp_path / "z.npz", w=np.ones(2))
    with np.load(tmp_path / "z.npz") as archive:
        for collection in (archive, dict(archive)):
            with pytest.raises(ns.NanscopeError, match=r"collection.*scan_files"):
                ns.scan(collection)
            assert ns.count_nan_inf(collection).total_elements == 2


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("layout", ["strided", "jagged"])
def test_a_nested_torch_tensor_gets_a_short_message(layout):
    torch = pytest.importorskip("torch")
    parts = [torch.ones(2), torch.ones(3)]
    with pytest.raises(ns.NanscopeError, match=r"^a nested torch tensor .{,60}unbind\(\)$"):
        ns.count_nan_inf(torch.nested.nested_tensor(parts, layout=getattr(torch, layout)))


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_the_bytes_of_a_nan_are_not_clean_integers(kind):
    with pytest.raises(UsageError, match="frombuffer"):
        as_array(kind(np.float32("nan").tobytes()))


def test_a_lazy_modules_parameter_is_an_error_of_ours():
    torch = pytest.importorskip("torch")
    with pytest.raises(UsageError, match="uninitialized"):
        as_array(torch.nn.LazyLinear(2).weight)


def test_a_float_type_that_has_no_row_is_refused_and_never_clean():
    code = """
import ml_dtypes, numpy as np, nanscope as ns
from nanscope.engine.tensors import dtypes
del dtypes.FLOAT_FORMATS["float8_e5m2fnuz"]
ns.scan(np.array([1, np.nan], ml_dtypes.float8_e5m2fnuz))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UsageError" in done.stderr
    assert "float8_e5m2fnuz" in done.stderr.splitlines()[-1]
