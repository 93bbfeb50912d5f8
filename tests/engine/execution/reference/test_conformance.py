"""ONNX's own node cases, judged by their stored outputs."""

import re

import pytest

from nanscope.engine.errors import ModelError
from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.onnx.model import load_model
from support.node_cases import SHARDS, cases_in, each_shard, node_cases
from support.versions import OLD_ONNX

# Pattern of names: how many cases it matches, and why they cannot pass.
KNOWN_FAILURES = {
    r"bernoulli(_double|_seed)?(_expanded)?": (
        6,
        "the stored output is one random draw, which the specification does not fix",
    ),
    r"logsoftmax_small_log_probability_float\d+_axis_-?\d_expanded(_ver18)?": (
        18,
        "the spelled-out graph rounds 1 + tiny to 1 before Log; the stored output does not",
    ),
    r"attention_4d_causal_fp16_expanded": (
        1,
        "the spelled-out graph rounds to float16 at other places: 2 of 192 values are 2 ulp off",
    ),
}


def failure(case):
    try:
        return case.mismatch(strict_run(load_model(case.model), case.inputs, ReferenceBackend()))
    except ModelError as error:
        return str(error)


@each_shard
def test_only_the_listed_node_cases_fail(shard):
    cases = node_cases()
    listed = set()
    for pattern, (count, reason) in KNOWN_FAILURES.items():
        names = {name for name in cases if re.fullmatch(pattern, name)}
        assert len(names) <= count if OLD_ONNX else len(names) == count, reason
        listed |= names
    tried = cases_in(shard)
    failures = {name: reason for name, case in tried.items() if (reason := failure(case))}
    if OLD_ONNX:  # what its operators get wrong is refused
        refused = {name for name, reason in failures.items() if "that needs onnx" in reason}
        assert all(
            name.startswith(("attention", "center_crop", "dft", "unique")) for name in refused
        )
        listed |= refused

    assert {name: reason for name, reason in failures.items() if name not in listed} == {}
    # A random draw may match by luck; any other listed case that passes must leave the list.
    passing = tried.keys() - failures.keys()
    assert [name for name in listed & passing if "bernoulli" not in name] == [] or OLD_ONNX
    assert len(cases) - len(listed) >= (1550 if OLD_ONNX else 2200)


@pytest.mark.xdist_group("node-cases-0")  # where the cases are built already
def test_each_case_is_in_one_shard():
    dealt = [name for shard in range(SHARDS) for name in cases_in(shard)]
    assert sorted(dealt) == sorted(node_cases())
