"""ONNX's own node cases, judged by their stored outputs."""

import re

from nanscope.engine.errors import ModelError
from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.onnx.model import load_model
from support.node_cases import node_cases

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


def test_only_the_listed_node_cases_fail():
    cases = node_cases()
    listed = set()
    for pattern, (count, reason) in KNOWN_FAILURES.items():
        names = {name for name in cases if re.fullmatch(pattern, name)}
        assert len(names) == count, reason
        listed |= names
    failures = {name: reason for name, case in cases.items() if (reason := failure(case))}

    assert {name: reason for name, reason in failures.items() if name not in listed} == {}
    # A random draw may match by luck; any other listed case that passes must leave the list.
    assert [name for name in listed - set(failures) if "bernoulli" not in name] == []
    assert len(cases) - len(listed) >= 2200
