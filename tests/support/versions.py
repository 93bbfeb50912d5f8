"""What the installed onnx, onnxruntime and ml_dtypes have, for tests that also run on old ones."""

import functools

import ml_dtypes
import numpy as np
import onnx
import pytest
from packaging.version import Version

from nanscope.engine.models.providers import runtime
from support.models import parse

# The tests take these releases, or newer, as right. They leave out known flaws only of older ones.
OLD_ONNX = Version(onnx.__version__).release < (1, 24)
OLD_RUNTIME = Version(runtime().__version__).release < (1, 32)


def _session(text, opset):
    options = runtime().SessionOptions()
    options.log_severity_level = 4
    model = parse(text, opset=opset).SerializeToString()
    return runtime().InferenceSession(model, options, providers=["CPUExecutionProvider"])


def loads(text, opset):
    try:
        _session(text, opset)
    except Exception:  # onnxruntime's exceptions share no narrower base
        return False
    return True


@functools.cache
def newest_opset():
    """The newest that both onnx and onnxruntime know."""
    opsets = range(onnx.defs.onnx_opset_version(), 20, -1)
    return next(n for n in opsets if loads("g (float x) => (float y) {y = Neg(x)}", n))


@functools.cache
def root_of_inf_is_nan():
    """Whether the CPU's Sqrt has the flaw of onnxruntime 1.20 on x86."""
    session = _session("g (float[n] x) => (float[n] y) {y = Sqrt(x)}", 18)
    return bool(np.isnan(session.run(None, {"x": np.full(64, np.inf, np.float32)})).any())


def with_dtype(name, make):
    """The test parameter `make(dtype)`, skipped if ml_dtypes lacks that type."""
    if hasattr(ml_dtypes, name):
        return make(getattr(ml_dtypes, name))
    blanks = make(np.complex64)
    blanks = blanks if isinstance(blanks, tuple) else (blanks,)
    return pytest.param(*blanks, marks=pytest.mark.skip(f"this ml_dtypes has no {name}"), id=name)
