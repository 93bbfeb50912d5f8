"""Where nothing was checked, no command gives a good verdict."""

import json

import numpy as np
import pytest

import nanscope as ns
from nanscope.cli import main
from nanscope.engine.models.job import Job
from support.commands import check, diff, fix, trace
from support.models import parse, save

NONE, SOME = np.zeros((0, 4), np.float32), np.ones((2, 4), np.float32)
RELU = "g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"
CASES = {
    "empty outputs": (RELU, {"x": NONE}),
    "an output that has a value all the same": (
        "g (float[n, 4] x) => (float[1, 1] y) { r = Relu(x)  y = ReduceSum(r) }",
        {"x": NONE},
    ),
    "a setting beside the empty data": (
        "g (float[n, 4] x, float s) => (float[n, 4] y) { t = Abs(s)  y = Mul(x, t) }",
        {"x": NONE, "s": np.array(2, np.float32)},
    ),
    "a generated input beside it, and an output that has a value": (
        "g (float[n, 4] x, float[4, 4] w) => (float[1, 1] y) { t = MatMul(x, w) y = ReduceSum(t) }",
        {"x": NONE},
    ),
    "a shape beside it, and an output that has a value": (
        "g (float[n, 4] x, int64[2] s) => (float[1, 1] y) "
        "{ t = Reshape<allowzero = 1>(x, s)  y = ReduceSum(t) }",
        {"x": NONE, "s": np.array([0, 2])},
    ),
    "a sequence of empty tensors": (
        "g (seq(float[n, 4]) x) => (float[m, 4] y) "
        "{ c = ConcatFromSequence<axis = 0>(x)  y = Relu(c) }",
        {"x": [NONE, NONE]},
    ),
}
COMMANDS = {
    "trace": trace,
    "forecast": lambda job: trace(job, as_dtype="float16"),
    "run": check,
    "every node": lambda job: check(job, every_node=True),
    "no check": lambda job: check(job, check=False),
    "diff": lambda job: diff(job, job.model),
    "fix": fix,
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("case", CASES)
def test_empty_inputs_earn_no_good_verdict(case, command):
    text, inputs = CASES[case]
    report = COMMANDS[command](Job(parse(text), (inputs,)))
    assert report.verdict == ("failed" if command == "fix" else "incomplete")
    assert "empty" in report.headline


@pytest.mark.parametrize("command", ["trace", "run", "diff"])
def test_one_empty_set_among_others_is_named(command):
    report = COMMANDS[command](Job(parse(RELU), ({"x": SOME}, {"x": NONE})))
    first, second = json.loads(report.to_json())["sets"]
    assert (report.verdict, second["verdict"]) == ("incomplete", "incomplete")
    assert first["verdict"] in ("clean", "agrees")
    assert any(warning.startswith("set 2: the inputs are empty") for warning in report.warnings)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_empty_cache_beside_real_inputs_is_checked(command):
    text = "g (float[p, 4] past, float[n, 4] x) => (float[m, 4] y) "
    text += "{ c = Concat<axis = 0>(past, x)  y = Tanh(c) }"
    assert COMMANDS[command](Job(parse(text), ({"past": NONE, "x": SOME},))).verdict.is_good


def test_an_empty_input_beside_real_data_is_named():
    text = "g (float[p, 4] a, float[n, 4] b) => (float[p, 4] y, float[n, 4] z) "
    report = check(Job(parse(text + "{ y = Exp(a)  z = Exp(b) }"), ({"a": NONE, "b": SOME},)))
    assert report.verdict == "agrees"
    assert [warning.partition(",")[0] for warning in report.warnings] == ["input 'a' is empty"]


def test_a_fault_that_empty_inputs_show_is_still_the_verdict():
    text = "g (float[n, 4] x) => (float[1, 1] y) { s = ReduceSum(x)  y = Log(s) }"
    for command in (trace, check):
        assert command(Job(parse(text), ({"x": NONE},))).verdict == "non_finite"


def test_a_trace_has_checked_the_nodes_of_a_model_that_selects_nothing():
    text = "g (float[n, 4] x) => (int64[2, k] y) { z = Sub(x, x)  y = NonZero(z) }"
    assert trace(Job(parse(text), ({"x": SOME},))).verdict == "clean"


def test_the_exit_codes(tmp_path):
    model, inputs = str(save(RELU, tmp_path / "m.onnx")), str(tmp_path / "x.npz")
    np.savez(inputs, x=NONE)
    for words in (["trace", model], ["run", model], ["diff", model, model]):
        assert main([*words, "--inputs", inputs]) == 2
    assert main(["fix", model, "--inputs", inputs, "-o", str(tmp_path / "out.onnx")]) == 1
    assert main(["scan", inputs]) == 2
    assert "no value was checked" in ns.scan_files(inputs).headline
