"""Both executors on seeded random nodes. Set NANSCOPE_SEEDS to search further."""

import os

import ml_dtypes
import numpy as np
import pytest

from nanscope.engine.execution.reference.table import OURS
from nanscope.engine.models.providers import runtime
from support.node_cases import mismatch
from support.random_nodes import MAKERS, random_node
from support.random_nodes.old_versions import on_both

SEEDS = range(int(os.environ.get("NANSCOPE_SEEDS", "40")))

# Kinds whose float outputs all have the dtype of their float inputs.
SAME_TYPE_KINDS = [
    *("activation", "binary", "channel_normalisation", "conv", "conv_transpose", "cumulative_sum"),
    *("deform_conv", "einsum", "embedding", "fused_gelu", "fused_matmul", "grid_sample", "loss"),
    *("multi_head_attention", "other_normalisation", "pool", "product", "recurrence", "reduction"),
    *("softmax", "spectrum", "unary", "variadic", "matmul_n_bits", "group_query_attention"),
]


def with_floats(node, dtype):
    node.inputs = [
        x.astype(dtype) if x is not None and "float" in x.dtype.name else x for x in node.inputs
    ]
    return node


def judged(kind, seeds):
    """Each seed with its node, the reference's outputs and onnxruntime's."""
    nodes = {seed: random_node(kind, seed) for seed in seeds}
    found = [(seed, node, *both) for seed, node in nodes.items() if (both := on_both(node))]
    return found or pytest.skip(f"this onnxruntime has no right kernel for {kind}")


@pytest.mark.parametrize("kind", MAKERS)
def test_the_reference_agrees_with_onnxruntime(kind):
    for seed, node, ours, theirs in judged(kind, SEEDS):
        assert mismatch(ours, theirs, rtol=1e-4, atol=3e-5) is None, f"seed {seed}: {node}"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("kind", SAME_TYPE_KINDS)
def test_narrow_floats_are_rounded_once(kind, dtype):
    for seed in SEEDS[:10]:
        node = with_floats(random_node(kind, seed), dtype)
        narrow, wide = node.on_reference(), with_floats(node, np.float32).on_reference()
        with np.errstate(over="ignore"):
            rounded = [y.astype(dtype) if y.dtype == np.float32 else y for y in wide]
        ulp = float(ml_dtypes.finfo(dtype).eps)  # float64 sums skip the rounding to float32
        assert mismatch(narrow, rounded, rtol=ulp, atol=0) is None, f"seed {seed}: {node}"


@pytest.mark.parametrize("kind", SAME_TYPE_KINDS)
def test_float64_inputs_give_float64_outputs(kind):
    for seed, node, _, theirs in judged(kind, SEEDS[:10]):
        expected = [y.astype(np.float64) if y.dtype.kind == "f" else y for y in theirs]
        actual = with_floats(node, np.float64).on_reference()
        assert mismatch(actual, expected, rtol=1e-4, atol=3e-5) is None, f"seed {seed}: {node}"


def with_a_cpu_kernel():
    kernels = runtime().capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    return {kernel.op_name for kernel in kernels if kernel.provider == "CPUExecutionProvider"}


def test_the_random_nodes_reach_every_microsoft_operator():
    nodes = [random_node(kind, seed).proto for kind in MAKERS for seed in range(40)]
    reached = {node.op_type for node in nodes if node.domain == "com.microsoft"}
    assert reached == set(OURS["com.microsoft"]) & with_a_cpu_kernel()
