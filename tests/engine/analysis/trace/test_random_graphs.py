import numpy as np
import pytest

from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.providers import CPU
from nanscope.engine.onnx.model import load_model
from support.commands import backend_for, plain_run
from support.models import parse
from support.tracing import traced

HEALTHY = [
    "Add({}, {})",
    "Sub({}, {})",
    "Mul({}, {})",
    "MatMul({}, {})",
    "Tanh({})",
    "Neg({})",
    "Transpose({})",
    "Softmax({})",
    "Sigmoid({})",
    "LayerNormalization({}, gain)",
    "Where(checker, {}, {})",
]
FAULTS = {
    "domain": "magnitude = Abs({0}) \n below = Sub(minus, magnitude) \n fault = Sqrt(below)",
    "zero_over_zero": "nothing = Sub({0}, {0}) \n fault = Div(nothing, nothing)",
    "division_by_zero": "nothing = Sub({0}, {0}) \n fault = Log(nothing)",
    "overflow": "magnitude = Abs({0}) \n above = Add(magnitude, large) \n fault = Exp(above)",
}


def random_graph(rng, fault=None):
    names, lines = ["x"], []
    planted = rng.integers(20)
    for index in range(20):
        operands = rng.choice(names[-4:], 2)
        if fault and index == planted:
            lines.append(FAULTS[fault].format(*operands))
            names.append("fault")
        else:
            lines.append(f"t{index} = " + rng.choice(HEALTHY).format(*operands))
            names.append(f"t{index}")
    rng.shuffle(lines)  # the file's order must not matter
    body = "\n".join([*lines, f"y = Sum({', '.join(names)})"])
    return f"""g (float[4,4] x) => (float[4,4] y) <
        float[4] gain = {{1, 1, 1, 1}}, bool[4] checker = {{1, 0, 1, 0}},
        float minus = {{-1}}, float large = {{200}}
    > {{ {body} }}"""


@pytest.mark.parametrize("seed", range(40))
def test_a_fault_planted_at_a_random_node_is_named(seed):
    rng = np.random.default_rng(seed)
    cause = list(FAULTS)[seed % len(FAULTS)]
    report = traced(random_graph(rng, cause), x=rng.normal(0, 0.5, (4, 4)))
    assert (report.verdict, report.primary.name, report.primary.cause) == (
        "non_finite",
        "fault",
        cause,
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_healthy_graph_is_clean_and_steps_as_it_runs(seed):
    rng = np.random.default_rng(seed)
    text, x = random_graph(rng), rng.normal(0, 0.5, (4, 4)).astype(np.float32)
    model = load_model(parse(text))
    strict = strict_run(model, {"x": x}, backend_for(CPU))
    assert np.array_equal(strict["y"], plain_run(model, {"x": x}, CPU, optimise=False)["y"])
    assert traced(text, x=x).origins == ()
