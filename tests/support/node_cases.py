"""ONNX's own node cases: small models with stored inputs and outputs."""

import functools
import re
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.versions import OLD_ONNX

SHARDS = 4
# Cases that onnx 1.19 stores wrongly, and 1.24 has corrected.
_CORRECTED = re.compile(
    "adam_multiple|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    "|l2normalization_axis_0|qlinearmatmul_.D_int8_float(16|32)"
    "|resize_downsample_scales_(cubic|linear)_align_corners"
)

# Each shard is a group of its own, which any of pytest's workers may take.
each_shard = pytest.mark.parametrize(
    "shard",
    [pytest.param(n, marks=pytest.mark.xdist_group(f"node-cases-{n}")) for n in range(SHARDS)],
)


@dataclass(frozen=True)
class NodeCase:
    name: str  # without the leading "test_"
    model: onnx.ModelProto
    inputs: dict  # arrays; a list for a sequence, None for an empty optional
    outputs: dict
    rtol: float
    atol: float

    def mismatch(self, outputs):
        """Why `outputs`, by name, are not the stored ones within the case's tolerance, or None."""
        for name, expected in self.outputs.items():
            if reason := mismatch(outputs[name], expected, rtol=self.rtol, atol=self.atol):
                return f"{name}: {reason}"
        return None


@functools.cache
def node_cases():
    """Every case, by name. Building them takes about 9 s: call this in a test, not at import."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        collected = collect_testcases(None)
    cases = map(_node_case, collected)
    return {case.name: case for case in cases if not (OLD_ONNX and _CORRECTED.fullmatch(case.name))}


def cases_in(shard):
    """One of `SHARDS` parts of the cases. They are dealt in turn, so the parts are alike."""
    cases = node_cases()
    return {name: cases[name] for name in sorted(cases)[shard::SHARDS]}


def mismatch(actual, expected, *, rtol, atol):
    """Why two values differ in kind, dtype, shape or elements, or None."""
    if expected is None or actual is None:
        return None if actual is expected else "only one is an empty optional"
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return f"not a sequence of {len(expected)}"
        pairs = zip(actual, expected, strict=True)
        return next(filter(None, (mismatch(a, e, rtol=rtol, atol=atol) for a, e in pairs)), None)
    if actual.shape != expected.shape:
        return f"shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OUS":
        return None if actual.astype(str).tolist() == expected.astype(str).tolist() else "strings"
    if actual.dtype != expected.dtype:
        return f"dtype {actual.dtype}, not {expected.dtype}"
    if "float" not in expected.dtype.name:
        same = actual == expected
    else:
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)  # as ONNX's own runner: two of its last places
        with np.errstate(all="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            same = np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    if same.all():
        return None
    first = tuple(np.argwhere(~same)[0].tolist())
    return f"{(~same).sum()} of {same.size}; {actual[first]} at {first}, not {expected[first]}"


def _node_case(case):
    ((inputs, outputs),) = case.data_sets
    graph = case.model.graph
    return NodeCase(
        name=case.name.removeprefix("test_"),
        model=case.model,
        inputs={i.name: _value(x) for i, x in zip(graph.input, inputs, strict=False)},
        outputs={o.name: _value(x) for o, x in zip(graph.output, outputs, strict=True)},
        rtol=case.rtol,
        atol=case.atol,
    )


def _value(stored):
    if stored is None:
        return None
    if isinstance(stored, onnx.TensorProto):
        return numpy_helper.to_array(stored)
    if isinstance(stored, list):
        return [_value(item) for item in stored]
    return np.asarray(stored)
