import ml_dtypes
import numpy as np
import pytest

from nanscope.engine.errors import UsageError
from nanscope.engine.tensors.arrays import from_bits
from nanscope.engine.tensors.detection import survey
from nanscope.engine.tensors.dtypes import dtype_named, float_format, is_float, is_integer
from support.arrays import FLOATS, widened


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_limits_are_those_of_ml_dtypes(dtype):
    ours, theirs = float_format(dtype), ml_dtypes.finfo(dtype)
    for limit in ("max", "eps", "smallest_normal", "smallest_subnormal"):
        assert getattr(ours, limit) == float(getattr(theirs, limit)), limit
    assert dtype_named(ours.name) == dtype
    assert is_float(dtype)
    assert not is_integer(dtype)


@pytest.mark.parametrize("dtype", [d for d in FLOATS if d.itemsize <= 2], ids=str)
def test_every_bit_pattern_reads_as_ml_dtypes_reads_it(dtype):
    bits = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    expected = widened(bits.view(dtype))
    tensor = from_bits(bits, dtype.name)
    np.testing.assert_array_equal(widened(tensor.values()), expected)
    counts, largest = survey(tensor)
    assert counts.nan_count == np.isnan(expected).sum()
    assert counts.pos_inf_count == np.isposinf(expected).sum()
    assert counts.neg_inf_count == np.isneginf(expected).sum()
    assert largest == float(ml_dtypes.finfo(dtype).max)


def test_an_unknown_name_is_refused():
    with pytest.raises(UsageError, match="unknown dtype 'float7'"):
        dtype_named("float7")


def test_bits_of_another_width_are_refused():
    with pytest.raises(UsageError, match="uint8 data as the bits of bfloat16"):
        from_bits(np.zeros(4, np.uint8), "bfloat16")


def test_a_type_that_the_installed_ml_dtypes_lacks_says_so(monkeypatch):
    monkeypatch.delattr(ml_dtypes, "float8_e5m3fnu", raising=False)
    with pytest.raises(UsageError, match="float8_e5m3fnu needs a newer ml_dtypes"):
        dtype_named("float8_e5m3fnu")
