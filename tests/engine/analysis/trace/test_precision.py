"""Outputs that rounding alone makes wrong."""

from dataclasses import dataclass

import numpy as np
import pytest

from nanscope.engine.execution import prepared
from nanscope.engine.execution.executors import OnnxRuntime
from nanscope.engine.models.job import Job
from support.commands import trace
from support.models import parse
from support.tracing import both_backends, findings, traced, typed


def forecast(text, dtype="float16", **inputs):
    model = parse(text)
    return trace(Job(model, (typed(model, inputs),)), as_dtype=dtype)


def test_a_weight_that_flushes_is_blamed_before_the_nodes_that_read_it():
    report = forecast(
        """g (float[2] x) => (float[2] y) <float[2] w = {1e-8, 2e-8}, float gain = {3e4}> {
            small = Mul(x, w) \n y = Mul(small, gain)
        }""",
        x=[1, 1],
    )
    assert (report.verdict, findings(report)) == ("suspect", [("w", "underflow", "absorbed")])
    assert (report.primary.kind, report.primary.wrong_count) == ("initializer", 2)


@both_backends
def test_an_activation_that_flushes_in_a_stored_model_is_blamed(provider):
    report = traced(
        """g (float16[2] x, float16 gain) => (float16[2] y) {
            square = Mul(x, x) \n up = Mul(square, gain) \n y = Mul(up, gain)
        }""",
        provider=provider,
        x=[1e-4, 1.2e-4],
        gain=1e4,
    )
    assert findings(report) == [("square", "underflow", "absorbed")]
    assert [record.health for record in report.worst.timeline[-2:]] == ["finite but wrong"] * 2


OFFSET = """g (float[4] x, float offset) => (float[4] y) {
    shifted = Add(x, offset) \n moved = Transpose(shifted) \n y = Sub(moved, offset)
}"""


@pytest.mark.parametrize(("dtype", "offset"), [("float16", 8192), ("bfloat16", 1024)])
def test_rounding_that_makes_distinct_values_equal_is_blamed(dtype, offset):
    report = forecast(OFFSET, dtype, x=[0.5, 1, 1.5, 2], offset=offset)
    assert findings(report) == [("shifted", "precision", "absorbed")]
    assert report.primary.outputs == ("y",)


def test_between_one_and_ten_tolerances_a_warning_gives_the_figure():
    x = np.float32([1.125, 2.125, 3.125, 4.125])  # past 512, float16 counts in halves
    error = np.linalg.norm([0.125] * 4) / np.linalg.norm(x)
    report = forecast(OFFSET, x=x, offset=512)
    assert report.verdict == "clean"
    assert any(f"{error:.2g} from a float32 run" in warning for warning in report.warnings)


def test_the_culprit_is_found_among_hundreds_of_nodes():
    lines = [f"t{i + 1} = Neg(t{i})" for i in range(300)]
    lines[211] = "big = Add(t211, offset) \n t212 = Sub(big, offset)"
    text = f"g (float[4] t0, float offset) => (float[4] t300) {{ {chr(10).join(lines)} }}"
    assert forecast(text, t0=[0.3, 1.1, 1.7, 2.2], offset=16384).primary.name == "big"


def test_a_sum_that_stalls_in_a_loop_is_blamed():
    report = traced(
        """g (float16 x, int64 n) => (float16 y) <float16 one = {15360}> {
            y = Loop(n, "", x) <body = b (int64 i, bool go, float16 s) => (bool on, float16 t) {
                on = Identity(go) \n [count] t = Add(s, one)
            }>
        }""",
        x=2040,
        n=400,
    )
    assert (report.primary.name, report.primary.within) == ("count", ("y",))


def test_a_wrong_output_beside_one_with_nan_is_listed_too():
    text = """g (float[2] x, float offset) => (float[2] y, float[2] z) {
        big = Add(x, offset) \n y = Sub(big, offset) \n minus = Neg(x) \n z = Sqrt(minus)
    }"""
    report = forecast(text, x=[1, 2], offset=16384)
    assert report.primary.name == "z"
    assert ("big", "precision", "absorbed") in findings(report)


def test_a_mask_that_saturates_in_an_output_is_no_error():
    text = """g (float[3] x, bool[3] keep) => (float[3] y) <float low = {-3.4e38}> {
        y = Where(keep, x, low)
    }"""
    report = forecast(text, x=[1, 2, 3], keep=[1, 1, 0])
    assert (report.verdict, report.warnings) == ("clean", ())


def test_random_draws_are_shared_with_the_float32_run():
    text = "g (float[64] x) => (float[64] y) { noise = RandomNormalLike(x) \n y = Add(x, noise) }"
    report = forecast(text, x=np.zeros(64))
    assert report.verdict == "clean"
    assert not any("float32 run" in warning for warning in report.warnings)


def test_a_kernel_that_is_wrong_only_in_float16_is_blamed(monkeypatch):
    @dataclass(frozen=True)
    class HalfSums(OnnxRuntime):
        def backend(self, *, fallback=True):
            backend = super().backend(fallback=fallback)
            honest = backend.run
            backend.run = lambda node, xs: (
                [np.add.accumulate(xs[0])[-1:]] if node.op_type == "ReduceSum" else honest(node, xs)
            )
            return backend

    monkeypatch.setattr(prepared, "executor_for", HalfSums)
    text = "g (float[4096] x) => (float[1] y) { a = Abs(x) \n sum = ReduceSum(a) \n y = Neg(sum) }"
    assert findings(forecast(text, x=np.ones(4096))) == [("sum", "precision", "absorbed")]


def test_a_small_channel_that_underflows_beside_large_ones_is_an_origin():
    x = np.random.default_rng(0).uniform(1, 2, (8, 3)) * [100, 100, 0.1]
    report = forecast(
        """g (float[8,3] x) => (float[8,3] y) <float[3] k = {1, 1, 1e-4}> {
            a = Mul(x, k) \n b = Mul(a, k) \n c = Div(b, k) \n y = Div(c, k)
        }""",
        x=x,
    )
    assert (report.verdict, findings(report)) == ("suspect", [("b", "underflow", "absorbed")])
    assert "channel 2 of axis 1 is all zero" in str(report)


def test_a_large_model_that_rounds_before_a_normalisation_is_not_taken_on_trust():
    text = """g (float16[64,65536] x, float16[1] k, float16[65536] g) => (float16[64,65536] y) {
        a = Add(x, k) \n y = LayerNormalization(a, g)
    }"""
    x = np.random.default_rng(0).normal(size=(64, 65536))
    report = traced(text, x=x, k=[2048], g=np.ones(65536))
    assert (report.verdict, report.primary.name) == ("suspect", "a")
