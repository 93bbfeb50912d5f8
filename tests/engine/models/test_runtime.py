import ml_dtypes
import numpy as np
import pytest

from nanscope.engine.errors import ModelError
from nanscope.engine.models.providers import CPU, make_session
from nanscope.engine.models.runtime import run_session
from support.models import parse
from support.versions import loads, newest_opset


def run(text, **feeds):
    return run_session(
        make_session(parse(text, opset=min(23, newest_opset())).SerializeToString(), CPU), feeds
    )


@pytest.mark.parametrize("shape", [(), (0,), (3,), (3, 5)])
@pytest.mark.parametrize(
    ("name", "number", "dtype"),
    [
        ("bfloat16", 16, ml_dtypes.bfloat16),
        ("float8e4m3fn", 17, ml_dtypes.float8_e4m3fn),
        ("float8e5m2", 19, ml_dtypes.float8_e5m2),
        ("int4", 22, ml_dtypes.int4),
    ],
)
def test_types_that_numpy_lacks_go_in_and_come_out(name, number, dtype, shape):
    if name == "int4" and not loads("g (int4[n] x) => (float[n] y) {y = Cast<to=1>(x)}", 23):
        pytest.skip("this onnxruntime has no Cast of int4")
    wide = (np.arange(np.prod(shape)) % 9 - 4).astype(np.float32).reshape(shape).T
    (widened,) = run(f"g ({name}[] x) => (float[] y) {{y = Cast<to=1>(x)}}", x=wide.astype(dtype))
    (narrowed,) = run(f"g (float[] x) => ({name}[] y) {{y = Cast<to={number}>(x)}}", x=wide)
    np.testing.assert_array_equal(widened, wide, strict=True)
    assert narrowed.dtype == dtype
    np.testing.assert_array_equal(narrowed.astype(np.float32), wide, strict=True)


@pytest.mark.parametrize("size", [0, 1, 5, 6])
def test_int4_is_packed_on_its_way_in_and_unpacked_on_its_way_out(size):
    whole = np.arange(size) * 3 % 16 - 8
    y, back = run(
        """g (int4[n] x, float s, int4 z) => (float[n] y, int4[n] back)
        {y = DequantizeLinear(x, s, z)  n = Abs(y)  back = QuantizeLinear(n, s, z)}""",
        x=whole.astype(ml_dtypes.int4),
        s=np.float32(2),
        z=np.zeros((), ml_dtypes.int4),
    )
    assert y.tolist() == (2 * whole).tolist()
    assert (back.dtype, back.tolist()) == (ml_dtypes.int4, np.minimum(abs(whole), 7).tolist())


@pytest.mark.parametrize("items", [[], [np.ones(2, np.float32), np.zeros(3, np.float32)]])
def test_strings_sequences_and_optionals_pass_beside_bfloat16(items):
    y, r, u, z = run(
        """g (bfloat16[n] x, seq(float[]) q, string[1] t, optional(float[n]) p)
          => (bfloat16[n] y, seq(float[]) r, string[1] u, optional(float[n]) z)
        {y = Identity(x)  r = Identity(q)  u = Identity(t)  z = Identity(p)}""",
        x=np.array([1.5], ml_dtypes.bfloat16),
        q=items,
        t=np.array(["é"]),
        p=None,
    )
    assert (y.tolist(), u.tolist(), z) == ([1.5], ["é"], None)
    assert [item.tolist() for item in r] == [item.tolist() for item in items]


def test_big_endian_arrays_and_byte_strings_keep_their_values():
    y, u = run(
        "g (float[2] x, string[1] t) => (float[2] y, string[1] u) {y = Neg(x)  u = Identity(t)}",
        x=np.array([1, 2], ">f4"),
        t=np.array([b"ab"]),
    )
    assert (y.tolist(), u.tolist()) == ([-1, -2], ["ab"])


def test_a_failed_run_is_one_readable_line_and_logs_nothing(capfd):
    with pytest.raises(ModelError, match="cannot be reshaped") as caught:
        run(
            "g (float[n] x, int64[1] s) => (float[] y) {y = Reshape(x, s)}",
            x=np.ones(3, np.float32),
            s=np.array([2]),
        )
    assert "onnxruntime::" not in str(caught.value)
    assert capfd.readouterr() == ("", "")
