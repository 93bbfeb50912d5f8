"""Suspects inside If, Loop, Scan and functions, and models with random nodes."""

import numpy as np
import pytest

from nanscope.engine.models.job import Job
from support.commands import diff, tensor_pair
from support.layers import batch, damaged, relative, weights, with_weights
from support.models import parse

X = batch()


def run(a, b, **options):
    return diff(Job(a, (X,), **options), b)


def found(report):
    return [(suspect.name, suspect.within) for suspect in report.suspects]


LOOP = """g ({t}[N, 8] x) => ({t}[N, 8] y) {{
    trips = Constant<value = int64 {{{trips}}}>()
    start = MatMul(x, w1)
    [loop] end = Loop(trips, , start) <body = body (int64 i, bool go, {t}[N, 8] state)
        => (bool on, {t}[N, 8] next) {{
        on = Identity(go)
        [inner] mixed = MatMul(state, w2)
        next = Tanh(mixed)
    }}>
    y = MatMul(end, w3)
}}"""


def loop(arrays, trips=3, t="float"):
    return with_weights(LOOP.format(t=t, trips=trips), arrays)


def looped(w):
    state = X["x"] @ w["w1"]
    for _ in range(3):
        state = np.tanh(state @ w["w2"])
    return state @ w["w3"]


def test_a_node_in_a_loop_is_computed_bs_way_in_every_iteration():
    report = run(loop(weights()), loop(damaged("w2")))
    assert found(report) == [("inner", ("loop",))]
    expected = relative(looped(damaged("w2")), looped(weights()))
    assert report.suspects[0].output_error == pytest.approx(expected, rel=1e-4)


def test_the_heatmap_of_a_tensor_in_a_loop_is_of_the_iteration_in_the_report():
    a, b = loop(weights()), loop(damaged("w2"))
    ours, theirs, _ = tensor_pair(Job(a, (X,)), b, "mixed")
    (row,) = (row for row in run(a, b).tensors if row.name == "mixed")
    assert row.relative_error == pytest.approx(relative(theirs, ours), rel=1e-4)


def test_a_loop_is_itself_the_suspect_when_its_trip_count_changes():
    assert found(run(loop(weights()), loop(weights(), trips=5))) == [("loop", ())]


def test_a_float16_loop_agrees_and_its_nodes_are_measured():
    halves = {name: array.astype(np.float16) for name, array in weights().items()}
    report = run(loop(weights()), loop(halves, t="float16"))
    assert (report.verdict, report.warnings) == ("agrees", ())
    assert ("inner", ("loop",)) in found(report)


def test_only_the_branch_that_is_taken_counts():
    text = """g (float[N, 8] x) => (float[N, 8] y) {
        yes = Constant<value = bool {1}>()
        [choice] y = If(yes) <
            then_branch = then () => (float[N, 8] out) { [taken] t = MatMul(x, w1) out = Relu(t) },
            else_branch = else () => (float[N, 8] out) { [idle] t = MatMul(x, w2) out = Relu(t) }
        >
    }"""
    a = with_weights(text, weights())
    assert found(run(a, with_weights(text, damaged("w1")))) == [("taken", ("choice",))]
    dormant = run(a, with_weights(text, damaged("w2")))
    assert dormant.verdict == "agrees"
    assert "w2 differs most" in str(dormant)


def test_a_node_in_a_scan():
    text = """g (float[N, 8] x) => (float[N, 8] y) {
        [scan] last, y = Scan(b1, x) <num_scan_inputs = 1, body = body (float[8] s, float[8] row)
            => (float[8] next, float[8] out) {
            [mix] m = MatMul(s, w1) next = Add(m, row) out = Tanh(next)
        }>
    }"""
    a = with_weights(text, weights())
    assert found(run(a, with_weights(text, damaged("w1")))) == [("mix", ("scan",))]
    assert found(run(a, with_weights(text, damaged("b1")))) == [("scan", ())]


CALLS = """g (float[N, 8] x) => (float[N, 8] y) {
    [one] h = local.Layer(x, w1)
    [two] y = local.Layer(h, w2)
}
<domain: "local", opset_import: ["": 18]>
Layer (v, w) => (out) { [product] p = MatMul(v, w) out = Tanh(p) }
"""


def test_the_calls_of_one_function_are_told_apart():
    a, b = (with_weights(CALLS, w, imports='"local": 1') for w in (weights(), damaged("w2")))
    report = run(a, b)
    assert found(report) == [("product", ("two",))]
    errors = {row.name: row.relative_error for row in report.tensors}
    assert errors["one/p"] == 0 < errors["two/p"]


def test_a_function_against_its_inlined_form():
    inlined = """g (float[N, 8] x) => (float[N, 8] y) {
        a = MatMul(x, w1) h = Tanh(a) b = MatMul(h, w2) y = Tanh(b)
    }"""
    a = with_weights(CALLS, weights(), imports='"local": 1')
    assert found(run(a, with_weights(inlined, damaged("w1")))) == [("product", ("one",))]


def noisy(draw, before=""):
    return parse(f"""g (float[N, 8] x) => (float[N, 8] y) {{
        {before}
        p = Sigmoid(x)
        ratio = Constant<value = float {{0.25}}>()
        training = Constant<value = bool {{1}}>()
        [draw] noise = {draw}
        wide = Cast<to = 1>(noise)
        y = Add(x, wide)
    }}""")


@pytest.mark.parametrize(
    "draw",
    [
        "RandomNormalLike(x)",
        "RandomUniformLike(x)",
        "RandomNormal<shape = [8]>()",
        "RandomUniform<shape = [8]>()",
        "Bernoulli(p)",
        "Multinomial<sample_size = 8>(x)",
        "Dropout(x, ratio, training)",
    ],
)
def test_both_models_get_the_same_random_draws(draw):
    a, b = noisy(draw), noisy(draw, before="unused = Neg(x)")
    assert run(a, b).verdict == "agrees"
    one, other = (tensor_pair(Job(a, (X,), seed=seed), b, "noise")[0] for seed in (0, 1))
    assert not np.array_equal(one, other)


def test_shared_draws_do_not_hide_a_changed_distribution():
    report = run(noisy("RandomNormalLike(x)"), noisy("RandomNormalLike<scale = 2.0>(x)"))
    assert found(report) == [("draw", ())]
    assert report.suspects[0].local_error == pytest.approx(1)


def test_a_float16_model_gets_the_same_draws_rounded():
    report = run(noisy("RandomNormalLike(x)"), noisy("RandomNormalLike<dtype = 10>(x)"))
    assert report.verdict == "agrees"
