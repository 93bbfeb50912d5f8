"""Every report says what its inputs left unchecked."""

import numpy as np
import pytest

from nanscope.engine.models.job import Job
from support.commands import check, diff, trace
from support.models import parse

CHOICE = """g (float[2] x, bool c) => (float[2] y) {{ y = If(c) <
    then_branch = yes () => (float[2] a) {{ a = Abs(x) }},
    else_branch = no () => (float[2] b) {{ b = {}(x) }}> }}"""
LOOP = """g (float[2] x, int64 k) => (float[2] y) { y = Loop(k, "", x) <
    body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)  w = Neg(v) }> }"""
X, EMPTY = np.float32([1, 2]), np.float32([])
NOT_TAKEN = "y: else_branch was not taken, so it was not checked"


def choice(*sets):
    return Job(parse(CHOICE.format("Neg")), sets)


def unary(operator):
    return parse(f"g (float[N] x) => (float[N] y) {{ y = {operator}(x) }}")


def test_diff_warns_of_a_branch_that_neither_model_took():
    report = diff(choice({"x": X, "c": np.array(True)}), parse(CHOICE.format("Exp")))
    assert (report.verdict, report.warnings) == ("agrees", (f"in A and B, {NOT_TAKEN}",))


@pytest.mark.parametrize(
    ("trips", "warnings"), [(0, ("in B, y: its body never ran, so it was not checked",)), (2, ())]
)
def test_diff_says_in_which_model_a_body_never_ran(trips, warnings):
    plain = parse("g (float[2] x, int64 k) => (float[2] y) { y = Identity(x) }")
    report = diff(Job(plain, ({"x": X, "k": np.array(trips)},)), parse(LOOP))
    assert (report.verdict, report.warnings) == ("agrees", warnings)


def test_run_says_which_set_missed_a_branch():
    report = check(choice({"x": X, "c": np.array(True)}, {"x": X, "c": np.array(False)}))
    assert f"set 1: {NOT_TAKEN}" in report.warnings


@pytest.mark.parametrize("command", [check, trace, lambda job: diff(job, job.model)])
def test_inputs_generated_for_a_set_that_is_not_the_worst_are_named(command):
    report = command(choice({"x": X, "c": np.array(True)}, {"c": np.array(True)}))
    assert "(generated inputs in set 2: x)" in str(report).splitlines()[0]


def test_a_diff_of_no_values_is_incomplete():
    report = diff(Job(unary("Relu"), ({"x": EMPTY},)), unary("Neg"))
    assert report.verdict == "incomplete"
    assert "no value was compared" in report.headline
    tensors = {"none": EMPTY, "some": X}
    assert diff(Job({"none": EMPTY}), {"none": EMPTY}).verdict == "incomplete"
    assert diff(Job(tensors), tensors).verdict == "agrees"


def test_a_run_with_empty_outputs_says_that_it_compared_only_shapes():
    report = check(Job(unary("Relu"), ({"x": EMPTY},)))
    assert report.verdict == "incomplete"
    assert "empty, so only their shapes were compared" in report.headline
