"""Hypothesis strategies for arrays of any dtype, bits, shape and storage."""

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

NARROW = [name for name in dir(ml_dtypes) if name.startswith(("float", "bfloat"))]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)] + [
    np.dtype(getattr(ml_dtypes, name)) for name in NARROW
]
OTHERS = [np.dtype(code) for code in ("c8", "c16", "g", "i1", "u8", "i8", "?")]

seeded = settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def widened(x):
    """The same values in a type on which numpy's predicates can be trusted."""
    x = x.view(f"u{x.itemsize}").byteswap().view(x.dtype.type) if _swapped(x) else x
    with np.errstate(invalid="ignore"):
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, order="C")


def kinds_of(x):
    """Masks for NaN, +Inf and -Inf."""
    wide = widened(x)
    nan = np.isnan(wide)
    part = np.where(np.isinf(wide.real), wide.real, wide.imag)
    return nan, np.isposinf(part) & ~nan, np.isneginf(part) & ~nan


@st.composite
def tensors(draw, dtypes=(*FLOATS, *OTHERS), min_side=0):
    dtype = draw(st.sampled_from(dtypes))
    shape = tuple(draw(st.lists(st.integers(min_side, 9), max_size=4)))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    x = _filled(dtype, shape, random, draw(st.sampled_from([0, 0.02, 0.3, 1])))
    if draw(st.booleans()) and dtype.itemsize > 1:
        x = x.byteswap().view(dtype.newbyteorder())
    storage = draw(st.sampled_from(["plain", "permuted", "strided", "unaligned", "broadcast"]))
    if storage == "permuted":
        return x.transpose(random.permutation(x.ndim))
    if storage == "strided" and x.ndim:
        return x[tuple(slice(None, None, random.choice([1, 2, -1, -2])) for _ in shape)]
    if storage == "unaligned":
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(shape)
    return np.broadcast_to(x, (3, *shape)) if storage == "broadcast" else x


def _filled(dtype, shape, random, bad_share):
    size = int(np.prod(shape))
    if dtype in FLOATS:
        # Every pattern is fair game, signalling NaN and subnormals too.
        top = 1 << ml_dtypes.finfo(dtype).bits
        x = random.integers(0, top, size, f"u{dtype.itemsize}").view(dtype)
        if bad_share < 0.3:
            x[~np.isfinite(widened(x))] = 1
    else:
        x = random.integers(0 if dtype.kind == "u" else -100, 100, size).astype(dtype)
    if dtype.kind in "iub":
        return x.reshape(shape)
    parts = x.view(x.real.dtype) if dtype.kind == "c" else x
    chosen = random.random(parts.size) < bad_share
    with np.errstate(all="ignore"):
        parts[chosen] = random.choice([np.nan, -np.nan, np.inf, -np.inf], chosen.sum())
    return x.reshape(shape)


def _swapped(x):
    return not x.dtype.isnative and x.dtype.type.__module__ == "ml_dtypes"
