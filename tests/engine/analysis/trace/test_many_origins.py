"""Many origins that spoil different elements."""

import numpy as np
import pytest
from onnx import numpy_helper

from nanscope.engine.analysis.trace import damage, propagation
from nanscope.engine.models.job import Job
from support.commands import trace
from support.models import parse
from support.tracing import findings

WIDTH = 64


def chain(count, between="Identity({})", end="Identity({})", value=np.nan, shape=(WIDTH,)):
    """Adds whose biases each hold one bad value, at a place of their own."""
    lines = [
        f"s{i} = Add(t{i}, b{i}) \n t{i + 1} = {between.format(f's{i}')}" for i in range(count)
    ]
    body = "\n".join([*lines, f"y = {end.format(f't{count}')}"])
    model = parse(f"""g (float[{WIDTH}, {WIDTH}] t0) => (float[] y) <
        int64[1] start = {{10}}, int64[1] stop = {{20}}, int64[1] last = {{1}}
    > {{ {body} }}""")
    for i in range(count):
        bias = np.zeros(shape, np.float32)
        bias.flat[i] = value
        model.graph.initializer.append(numpy_helper.from_array(bias, f"b{i}"))
    return Job(model, ({"t0": np.ones((WIDTH, WIDTH), np.float32)},))


def test_each_origin_keeps_its_own_fate():
    report = trace(chain(40, end="Slice({}, start, stop, last)"))
    reached = [name for name, _, fate in findings(report) if fate == "reaches_output"]
    assert reached == [f"b{i}" for i in range(10, 20)]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("end", ["Slice({}, start, stop, last)", "ArgMax<axis=1>({})", "Relu({})"])
@pytest.mark.parametrize("between", ["Neg({})", "Transpose({})", "Softmax({})"])
def test_pooling_changes_no_finding(between, end, value, monkeypatch):
    job = chain(24, between, end, value, (WIDTH, 1))
    pooled = trace(job)
    monkeypatch.setattr(damage, "_MOST_APART", 10**6)
    apart = trace(job)
    assert pooled.origins == apart.origins
    assert pooled.worst.timeline == apart.worst.timeline


@pytest.mark.parametrize(("between", "most"), [("Tanh({})", 6), ("Softmax({})", 9)])
def test_the_work_grows_with_the_origins_and_not_their_square(between, most, monkeypatch):
    honest, calls = propagation.Computation.readers, []
    monkeypatch.setattr(
        propagation.Computation, "readers", lambda *a, **k: calls.append(1) or honest(*a, **k)
    )
    trace(chain(12, between, shape=(WIDTH, 1)))
    few = len(calls)
    trace(chain(60, between, shape=(WIDTH, 1)))
    assert len(calls) - few < most * few
