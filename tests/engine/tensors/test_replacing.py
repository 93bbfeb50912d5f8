import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import nanscope as ns
from support.arrays import seeded, tensors, widened
from support.versions import with_dtype


@seeded
@given(tensors())
def test_replacing_equals_nan_to_num_on_a_copy(tiny_chunks, x):
    before = x.tobytes()
    result = ns.replace_nan_inf(x, nan=1, pos_inf=2, neg_inf=4)
    assert (result.dtype, result.shape) == (x.dtype, x.shape)
    expected = np.nan_to_num(widened(x), nan=1, posinf=2, neginf=4)
    np.testing.assert_array_equal(widened(result), expected)
    assert x.tobytes() == before
    assert not np.shares_memory(result, x)


@pytest.mark.parametrize(
    ("dtype", "limit"), [(np.float16, 1e4), (ml_dtypes.float8_e4m3, 240), (np.float64, 1e4)]
)
def test_the_defaults_fit_the_dtype(dtype, limit):
    x = np.array([np.nan, np.inf, -np.inf]).astype(dtype)
    assert widened(ns.replace_nan_inf(x)).tolist() == [0, limit, -limit]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (np.float16, {"pos_inf": 1e5}),
        (np.float16, {"nan": 1e-10}),
        (np.float32, {"neg_inf": -1e39}),
        (np.complex64, {"nan": 1e39}),
        (np.float32, {"nan": np.inf}),
        (np.float32, {"pos_inf": np.nan}),
        (np.float32, {"nan": "0"}),
        (np.float32, {"nan": None}),
        (np.float64, {"nan": 10**400}),
        (ml_dtypes.float8_e4m3fn, {"nan": 1000}),
        (ml_dtypes.float8_e8m0fnu, {"nan": 0}),
        with_dtype("float8_e5m3fnu", lambda dtype: (dtype, {"nan": -1})),
        (ml_dtypes.float4_e2m1fn, {"nan": 100}),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(dtype, options):
    with pytest.raises(ns.NanscopeError, match=f"^{next(iter(options))}="):
        ns.replace_nan_inf(np.ones(2, dtype), **options)


def test_the_printed_limit_of_a_type_fits_it():
    result = ns.replace_nan_inf(np.float32([np.inf]), pos_inf=3.4028235e38)
    assert result[0] == np.finfo(np.float32).max


def test_a_mask_can_be_kept():
    assert ns.replace_nan_inf([np.nan, -np.inf], neg_inf=-np.inf).tolist() == [0, -np.inf]
