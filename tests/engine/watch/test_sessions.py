"""The first session call with a bad output is traced on its real inputs. None of it needs torch."""

import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.models.providers import runtime
from support.models import parse

MODEL = "g (float[n] x) => (float[n] y) {root = Sqrt(x) y = Neg(root)}"
GOOD, BAD = np.float32([1, 4]), np.float32([1, -4])


@pytest.fixture
def session():
    model = parse(MODEL).SerializeToString()
    return runtime().InferenceSession(model, providers=["CPUExecutionProvider"])


def as_ort_value(session, x):
    return session.run_with_ort_values(None, {"x": runtime().OrtValue.ortvalue_from_numpy(x)})


@pytest.mark.parametrize("call", [lambda session, x: session.run(None, {"x": x}), as_ort_value])
def test_the_call_is_traced(session, call):
    with pytest.raises(ns.NonFiniteError) as raised, ns.watch():
        for x in (GOOD, GOOD, BAD, GOOD):
            call(session, x)
    report = raised.value.report
    assert (report.step, report.primary.op_type, report.primary.operands) == (2, "Sqrt", (-4,))
    assert report.primary.source.startswith(__file__)
    assert np.isnan(session.run(None, {"x": BAD})[0][1])  # no longer watched


def test_finite_calls_are_clean_and_empty_ones_are_not(session):
    for x, verdict in ((GOOD, "clean"), (GOOD[:0], "incomplete")):
        with ns.watch() as watching:
            session.run(["y"], input_feed={"x": x})
        assert watching.report.verdict == verdict


def test_a_binding_is_checked_though_it_cannot_be_traced(session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", BAD)
    binding.bind_output("y")
    with ns.watch(stop=False) as watching:
        session.run_with_iobinding(binding)
    assert (watching.report.verdict, watching.report.primary) == ("non_finite", None)
    assert "IOBinding" in watching.report.warnings[0]
