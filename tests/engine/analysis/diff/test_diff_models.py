import json
import math
import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest

from nanscope.engine.analysis.pairing import ranking
from nanscope.engine.errors import FileError, ShapeError, UsageError
from nanscope.engine.models.job import Job
from support.commands import diff, tensor_pair
from support.layers import batch, damaged, dense, forward, relative, weights, with_weights
from support.models import parse

X = batch()


def run(a, b, *inputs, **options):
    return diff(Job(a, inputs or (X,)), b, **options)


def effects(report):
    return {suspect.name: suspect.output_error for suspect in report.suspects}


def vector(*values, dtype=np.float32):
    return {"x": np.array(values, dtype)}


def test_a_model_agrees_with_itself():
    report = run(dense(), dense())
    assert report.verdict == "agrees"
    assert report.suspects == ()
    assert {row.name: row.relative_error for row in report.tensors} == dict.fromkeys(
        ["h1", "h2", "h3", "h4", "h5", "y", "w1", "w2", "w3", "b1"], 0
    )


@pytest.mark.parametrize(
    ("weight", "node"), [("w1", "first"), ("b1", "bias"), ("w2", "second"), ("w3", "third")]
)
def test_the_node_that_uses_a_damaged_weight_is_the_only_suspect(weight, node):
    report = run(dense(), dense(damaged(weight)))
    expected = relative(forward(X["x"], damaged(weight)), forward(X["x"], weights()))
    assert report.verdict == "differs"
    assert effects(report) == {node: pytest.approx(expected, rel=1e-4)}
    assert node in report.headline
    assert weight in str(report)


def test_each_suspect_is_measured_alone():
    report = run(dense(), dense(damaged("w1", "w3")))
    reference = forward(X["x"], weights())
    assert effects(report) == {
        node: pytest.approx(relative(forward(X["x"], damaged(weight)), reference), rel=1e-4)
        for weight, node in [("w1", "first"), ("w3", "third")]
    }


def test_a_small_error_with_a_large_effect_outranks_a_large_one_with_none_to_speak_of():
    text = """g (float[2] x) => (float[2] y) {{
        big = Constant<value = float {{{big}}}>()
        small = Constant<value = float {{{small}}}>()
        faint = Constant<value = float {{1e-4}}>()
        [loud] p = Mul(x, big)
        q = Mul(p, faint)
        [quiet] r = Mul(x, small)
        s = Sub(r, x)
        y = Add(q, s)
    }}"""
    a, b = parse(text.format(big=1, small=1.01)), parse(text.format(big=2, small=1.02))
    first, second = run(a, b, vector(1, 2)).suspects
    assert (first.name, second.name) == ("quiet", "loud")
    assert first.local_error < second.local_error
    assert first.output_error == pytest.approx(0.01 / 0.0101, rel=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (ml_dtypes.bfloat16, 5e-2)])
def test_the_default_tolerance_follows_the_coarsest_dtype_of_either_model(dtype, tolerance):
    report = run(dense(), dense(dtype=dtype))
    (output,) = report.worst.judged
    assert report.verdict == "agrees"
    assert 1e-4 < output.relative_error < output.tolerance == tolerance
    assert run(dense(), dense(dtype=dtype), tolerance=1e-5).verdict == "differs"


def test_a_float16_node_is_given_rounded_inputs_and_its_own_weights():
    w = weights()
    h5 = np.tanh(np.maximum(X["x"] @ w["w1"] + w["b1"], 0) @ w["w2"])
    halves = [array.astype(np.float16).astype(np.float32) for array in (h5, w["w3"])]
    expected = relative((halves[0] @ halves[1]).astype(np.float16), h5 @ w["w3"])
    found = effects(run(dense(), dense(dtype=np.float16)))
    assert found["third"] == pytest.approx(expected, rel=0.05)


NORM = """g ({t}[2, 2] x) => ({t}[2, 2] y) {{
    axes = Constant<value_ints = [1]>()
    [square] p = Mul(x, x)
    [mean] m = ReduceMean(p, axes)
    [root] r = Sqrt(m)
    [divide] y = Div(x, r)
}}"""


def test_an_overflow_is_charged_to_the_node_that_overflows_and_not_to_its_readers():
    x = {"x": np.array([[700, 1], [1, 2]], np.float32)}
    report = run(parse(NORM.format(t="float")), parse(NORM.format(t="float16")), x)
    assert report.suspects[0].name == "square"
    assert report.suspects[0].output_error == pytest.approx(math.sqrt(0.5), rel=1e-3)
    assert all(suspect.output_error < 1e-2 for suspect in report.suspects[1:])
    assert {row.name: row.mismatched for row in report.tensors}["p"] == 1


def test_the_overflow_is_found_when_a_is_the_float16_model():
    x = {"x": np.array([[700, 1], [1, 2]], np.float16)}
    report = run(parse(NORM.format(t="float16")), parse(NORM.format(t="float")), x)
    assert report.suspects[0].name == "square"


def test_a_mask_filler_that_float16_saturates_accuses_nobody():
    text = """g ({t}[3] x) => ({t}[3] y) {{
        masked = Mul(mask, filler)
        scores = Add(x, masked)
        y = Softmax(scores)
    }}"""
    a, b = (
        with_weights(
            text.format(t=name), {"mask": np.array([0, 0, 1], t), "filler": np.finfo(t).min}
        )
        for name, t in [("float", np.float32), ("float16", np.float16)]
    )
    report = run(a, b, vector(1, 2, 3))
    assert report.verdict == "agrees"
    assert max(effects(report).values()) < 1e-3
    assert report.worst.skipped == ()


def test_a_nan_in_one_output_differs_and_its_suspect_comes_first():
    broken = damaged("w1", by=5)
    broken["w3"][0, 0] = np.nan
    report = run(dense(), dense(broken))
    assert report.verdict == "differs"
    assert next(iter(effects(report).items())) == ("third", math.inf)
    assert json.loads(report.to_json())["suspects"][0]["output_error"] == "+inf"


def test_one_far_off_element_differs_though_the_norm_hides_it():
    text = "g (float[N] x) => (float[N] y) { y = Add(x, w) }"
    zeros = np.zeros(1_000_000, np.float32)
    off = zeros.copy()
    off[17] = 0.05
    report = run(with_weights(text, {"w": zeros}), with_weights(text, {"w": off}), {"x": zeros + 1})
    assert report.worst.judged[0].relative_error < 1e-4
    assert report.verdict == "differs"
    assert "[17]" in str(report)


def test_integer_outputs_compare_exactly():
    text = "g (int64[2] x) => (int64[2] y) { y = Add(x, w) }"
    a, b = (with_weights(text, {"w": np.array([10**9, k])}) for k in (0, 1))
    report = run(a, b, vector(1, 2, dtype=np.int64), tolerance=0.5)
    assert report.verdict == "differs"
    assert list(effects(report)) == ["y"]


def test_the_same_nan_on_both_sides_agrees_with_a_warning():
    model = parse("g (float[2] x) => (float[2] y) { y = Sqrt(x) }")
    report = run(model, model, vector(-1, 4))
    assert report.verdict == "agrees"
    assert "same 1 NaN or Inf" in report.warnings[0]


def test_an_output_that_only_one_model_has_is_not_agreed_about():
    one = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    two = parse("g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x) z = Abs(x) }")
    for a, b, key in [(two, one, "only_in_a"), (one, two, "only_in_b")]:
        report = run(a, b, vector(1, 2))
        assert report.verdict == "incomplete"
        assert json.loads(report.to_json())[key] == ["z"]


def test_an_output_of_another_shape_differs():
    a = parse("g (float[2] x) => (float[N] y) { y = Concat<axis = 0>(x, x) }")
    b = parse("g (float[2] x) => (float[N] y) { y = Concat<axis = 0>(x, x, x) }")
    report = run(a, b, vector(1, 2))
    assert report.verdict == "differs"
    assert "[6] in B and [4] in A" in str(report)
    assert effects(report) == {"y": math.inf}


def test_sequences_are_compared_item_by_item():
    text = "g (float[2] x) => (seq(float[2]) y) {{ z = {}(x) y = SequenceConstruct({}) }}"
    a = parse(text.format("Abs", "x, z"))
    assert run(a, a, vector(1, -2)).verdict == "agrees"
    assert list(effects(run(a, parse(text.format("Neg", "x, z")), vector(1, -2)))) == ["z"]
    assert "B has no y[1]" in str(run(a, parse(text.format("Abs", "x")), vector(1, -2)))


def test_a_node_that_cannot_run_leaves_the_comparison_incomplete():
    text = "g (float[2] x) => (float[2] y) {{ h = Neg(x) y = {}(h) }}"
    b = parse(text.format("odd.Unknown"), imports='"odd": 1')
    report = run(parse(text.format("Abs")), b, vector(1, 2))
    assert report.verdict == "incomplete"
    assert "B stopped" in report.headline
    assert [row.name for row in report.tensors] == ["h"]


def test_the_worst_input_set_leads_and_all_are_listed():
    a = parse("g (float[2] x) => (float[2] y) { y = Abs(x) }")
    b = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    document = json.loads(run(a, b, vector(1, 2), vector(-3, 4), vector(-1, 9)).to_json())
    assert [one["verdict"] for one in document["sets"]] == ["agrees", "differs", "differs"]
    assert document["tensors"][0]["relative_error"] == pytest.approx(3 / 5)
    assert document["tensors"][0]["max_abs_error"] == 3
    assert "set 2" in document["summary"]


def test_generated_inputs_are_owned_up_to():
    report = diff(Job(dense()), dense())
    assert "generated inputs: x" in report.headline
    assert json.loads(report.to_json())["generated_inputs"] == ["x"]


def test_b_must_be_able_to_take_the_inputs_of_a():
    a = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    with pytest.raises(ShapeError, match="needs the input 'z'"):
        run(a, parse("g (float[N] x, float[N] z) => (float[N] y) { y = Add(x, z) }"), vector(1))
    with pytest.raises(ShapeError, match=r"cannot take the inputs of A.*'x'"):
        run(a, parse("g (float[3] x) => (float[3] y) { y = Neg(x) }"), vector(1))


def test_a_model_and_a_tensor_file_are_refused(tmp_path):
    with pytest.raises(FileError, match=r"w\.npz"):
        run(dense(), tmp_path / "w.npz")
    np.savez(tmp_path / "w.npz", **weights())
    with pytest.raises(UsageError, match="two models, or two tensor files"):
        run(dense(), tmp_path / "w.npz")


def test_files_with_external_weights_give_a_report_that_pickles(tmp_path):
    for name, model in [("a", dense()), ("b", dense(damaged("w2")))]:
        options = {"save_as_external_data": True, "location": f"{name}.bin", "size_threshold": 0}
        onnx.save(model, tmp_path / f"{name}.onnx", **options)
    report = pickle.loads(pickle.dumps(run(tmp_path / "a.onnx", tmp_path / "b.onnx")))
    assert list(effects(report)) == ["second"]


def test_the_reference_provider_names_the_same_suspect():
    report = diff(Job(dense(), (X,), provider="reference"), dense(damaged("w2")))
    assert list(effects(report)) == ["second"]


def test_a_sensitive_node_is_found_among_more_than_can_be_measured_alone(monkeypatch):
    monkeypatch.setattr(ranking, "_WORK", 0)
    branches = " ".join(f"p{i} = Mul(x, w{i})" for i in range(40))
    others = ", ".join(f"p{i}" for i in range(40) if i != 23)
    text = f"""g (float[2] x) => (float[2] y) {{
        {branches} rest = Sum({others}) loud = Mul(p23, gain) y = Add(rest, loud)
    }}"""

    def model(error):
        scales = {f"w{i}": np.float32(1 + error * (0.1 if i == 23 else 1)) for i in range(40)}
        return with_weights(text, scales | {"gain": np.float32(1e4)})

    report = run(model(0), model(0.004), vector(1, 2))
    assert report.suspects[0].name == "p23"
    assert len(report.suspects) < 20
    assert "tested in groups" in report.warnings[0]


def test_a_tensor_is_recomputed_for_its_heatmaps():
    w, other = weights(), damaged("w1")
    sets = (batch(5), X)
    a, b, difference = tensor_pair(Job(dense(), sets), dense(other), "h1", 1)
    np.testing.assert_allclose(a, X["x"] @ w["w1"], atol=1e-5)
    np.testing.assert_allclose(b, X["x"] @ other["w1"], atol=1e-5)
    np.testing.assert_allclose(difference, abs(a - b), atol=1e-6)
    assert tensor_pair(Job(dense(), sets), dense(other), "w1")[2].max() == pytest.approx(0.5)


@pytest.mark.parametrize("side", "AB")
@pytest.mark.parametrize(
    "rest",
    [
        "{ h = Cast<to = 10>(x)  y = Neg(h) }",
        "<float[2] h> { h = Cast<to = 10>(x)  n = Neg(h)  y = Cast<to = 1>(n) }",
        """<bool c = {1}> { n = If(c) <
            then_branch = yes () => (float[2] h) { h = Cast<to = 10>(x) },
            else_branch = no () => (float[2] h) { h = Cast<to = 10>(x) }>
        w = Cast<to = 1>(n)  y = Neg(w) }""",
    ],
)
def test_a_model_that_breaks_its_declared_types_does_not_agree(side, rest):
    sound, broken = (parse(f"g (float[2] x) => (float[2] y) {r}") for r in ("{y = Neg(x)}", rest))
    with pytest.raises(onnx.shape_inference.InferenceError):
        onnx.checker.check_model(broken, full_check=True)
    report = run(*((broken, sound) if side == "A" else (sound, broken)), vector(1, 2))
    assert report.verdict == "incomplete"
    assert f"{side} declares" in report.headline
    assert "as float32, but it is float16" in report.headline


def test_a_stale_declaration_of_a_constant_is_no_fault_since_onnxruntime_loads_it():
    body = "{k = Constant<value_float = 1.0>()  y = Add(x, k)}"
    a, b = (parse(f"g (float[2] x) => (float[2] y) {k} {body}") for k in ("", "<float16 k>"))
    assert run(a, b, vector(1, 2)).verdict == "agrees"
