import json
import pickle

import numpy as np
import onnx
import pytest

from nanscope.engine.analysis.run.results import DifferenceCause
from nanscope.engine.errors import FileError, ModelError, UsageError
from nanscope.engine.execution.backend import UnsupportedNode
from nanscope.engine.execution.onnxruntime_backend import OnnxRuntimeBackend
from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.models.job import Job
from support.commands import check, spoil_plain_runs
from support.models import CASES, parse
from support.versions import root_of_inf_is_nan

CHAIN = """g ({0}[8, 8] x) => ({0}[8, 8] y) {{
    [square] a = MatMul(x, x)  [squash] b = Tanh(a)  [mean] m = ReduceMean(b)
    [centre] c = Sub(b, m)  [last] y = Add(c, x)}}"""
FLOAT_CHAIN = CHAIN.format("float")
LOOP = """g (float[4] x) => (float[4] y) <int64 n = {5}, bool go = {1}> {
    [loop] y = Loop(n, CONDITION, x) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t)
        <int64 two = {2}> {d = Less(i, two)  [sine] t = Sin(s)}>}"""
NOISY = """g (float[64] x) => (float[64] y, float[64] steady)
    {[draw] r = RandomNormalLike(x)  [mix] y = Add(x, r)  steady = Neg(x)}"""
REDUCEMAX = CASES / "reducemax_drops_nan_only_in_onnxruntime"


def run(text, *inputs, seed=0, provider="cpu", **options):
    model = parse(text) if isinstance(text, str) else text
    return check(Job(model, inputs, seed=seed, provider=provider), **options)


def names(findings):
    return [finding.name for finding in findings]


@pytest.fixture
def plant(monkeypatch):
    """Pass the first output of one node of a backend through `change`."""

    def planted(backend, name, change=lambda x: x * x.dtype.type(1.01)):
        honest = backend.run

        def run_node(self, node, inputs):
            first, *rest = honest(self, node, inputs)
            return [np.asarray(change(first)) if node.name == name else first, *rest]

        monkeypatch.setattr(backend, "run", run_node)

    return planted


def refuse(_):
    raise UnsupportedNode("the reference does not support this")


def test_a_healthy_model_agrees_and_its_report_is_whole():
    x = np.random.default_rng(0).standard_normal((8, 8)).astype(np.float32)
    report = pickle.loads(pickle.dumps(run(FLOAT_CHAIN, {"x": x}, every_node=True)))
    squashed = np.tanh(x @ x)
    np.testing.assert_allclose(report.outputs[0].value, squashed - squashed.mean() + x, atol=1e-5)
    document = json.loads(report.to_json())
    assert (document["verdict"], document["provider"]) == ("agrees", "cpu")
    assert (document["generated_inputs"], document["nodes_compared"]) == ([], 5)
    (output,) = document["outputs"]
    assert (output["name"], output["dtype"], output["shape"]) == ("y", "float32", [8, 8])
    assert 0 < output["relative_error"] < 1e-5


def test_generated_inputs_are_named_on_the_verdict_line():
    report = run(FLOAT_CHAIN)
    assert "generated inputs: x" in str(report).splitlines()[0]
    assert json.loads(report.to_json())["generated_inputs"] == ["x"]


@pytest.mark.parametrize("options", [{"check": False}, {"provider": "reference"}])
def test_what_was_not_compared_is_clean_and_never_agrees(options):
    report = run(FLOAT_CHAIN, **options)
    assert report.verdict == "clean"
    assert report.outputs[0].relative_error is None


@pytest.mark.parametrize("name", ["square", "squash", "centre", "last"])
def test_a_1_percent_error_in_the_reference_is_pinned_on_its_node(plant, name):
    plant(ReferenceBackend, name)
    report = run(FLOAT_CHAIN)
    assert (report.verdict, names(report.divergences)) == ("differs", [name])
    assert name in str(report).splitlines()[0]


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("name", ["square", "squash", "last"])
def test_a_1_percent_error_in_onnxruntime_is_pinned_on_its_node(plant, dtype, name):
    plant(OnnxRuntimeBackend, name)
    assert names(run(CHAIN.format(dtype), every_node=True).divergences) == [name]


def test_a_divergence_inside_a_loop_is_listed_once(plant):
    plant(ReferenceBackend, "sine")
    (divergence,) = run(LOOP.replace("CONDITION", "go")).divergences
    assert divergence.name == "sine"
    assert "in loop at iteration 0" in divergence.reason


def test_a_sum_that_cancels_is_rounding_and_no_divergence():
    x = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
    report = run(
        "g (float[n] x) => (float[n] y) {[mean] m = ReduceMean(x)  y = Sub(x, m)}",
        {"x": x - x.mean()},
        every_node=True,
    )
    assert report.worst.nodes[0].relative_error > 1e-4
    assert report.verdict == "agrees"


def test_an_unread_dropout_mask_is_no_divergence():
    model = parse("g (float[4] x) => (float[4] y) {y, mask = Dropout(x)}", opset=9)
    assert run(model, every_node=True).verdict == "agrees"


def test_a_node_that_the_reference_lacks_is_unchecked_and_the_rest_is_still_checked(plant):
    plant(ReferenceBackend, "squash", refuse)
    report = run(FLOAT_CHAIN)
    assert (report.verdict, names(report.unchecked)) == ("incomplete", ["squash"])
    plant(ReferenceBackend, "last")
    report = run(FLOAT_CHAIN)
    assert (report.verdict, names(report.divergences)) == ("differs", ["last"])


def test_no_error_is_given_for_an_output_that_the_reference_did_not_compute(plant):
    plant(ReferenceBackend, "lacking", refuse)
    report = run(
        """g (float[9] x) => (float[9] after, float[9] chosen, float[9] beside) {
        [lacking] y = Abs(x)  after = Neg(y)  beside = Neg(x)
        top = ReduceMax<keepdims=0>(y)  go = Cast<to=9>(top)
        chosen = If(go) <then_branch = a () => (float[9] p) { p = Sin(x) },
                         else_branch = b () => (float[9] q) { q = Cos(x) }>}"""
    )
    assert [output.relative_error for output in report.outputs] == [None, None, 0]
    assert report.outputs[0].reference is None
    assert str(report).count("not compared") == 2


def test_a_node_that_neither_executor_can_step_leaves_the_outputs_uncompared(plant):
    plant(ReferenceBackend, "squash", refuse)
    plant(OnnxRuntimeBackend, "squash", refuse)
    report = run(FLOAT_CHAIN)
    assert (report.verdict, report.outputs[0].relative_error) == ("incomplete", None)
    assert "stopped here" in report.unchecked[0].reason


def test_a_random_model_is_judged_with_the_draws_shared(plant):
    report = run(NOISY)
    assert (report.verdict, len(report.worst.nodes)) == ("agrees", 3)
    assert [output.relative_error for output in report.outputs] == [0, 0]
    plant(ReferenceBackend, "mix")
    assert names(run(NOISY).divergences) == ["mix"]


def test_draws_inside_a_loop_leave_only_the_nodes_to_judge(plant):
    text = LOOP.replace("CONDITION", "go").replace(
        "[sine] t = Sin(s)", "r = RandomUniformLike(s)  [mix] t = Add(s, r)"
    )
    report = run(text)
    assert (report.verdict, report.outputs[0].relative_error) == ("agrees", None)
    plant(OnnxRuntimeBackend, "mix")
    assert names(run(text).divergences) == ["mix"]


def test_only_outputs_with_float16_on_their_way_get_its_tolerance():
    report = run(
        """g (float[9] x) => (float[9] through, float[9] beside, float[9] shaped) {
        half = Cast<to=10>(x)  through = Cast<to=1>(half)  beside = Neg(x)
        shape = Shape(half)  shaped = Reshape(x, shape)}"""
    )
    assert [output.tolerance.relative for output in report.outputs] == [1e-2, 1e-4, 1e-4]


@pytest.mark.skipif(root_of_inf_is_nan(), reason="this onnxruntime's Sqrt is to blame first")
def test_a_hidden_float16_overflow_is_explained():
    case = CASES / "fp16_layernorm_square_overflow_zeroes_row"
    job = Job(case / "model.onnx", (case / "inputs.npz",))
    report = check(job)
    assert report.worst.causes == (DifferenceCause.FLOAT16,)
    assert "/norm/Pow (Pow) overflows" in str(report)
    assert report.headline.endswith("which hides an overflow at /norm/Pow")
    assert check(job, tolerance=1.0).verdict == "agrees"


def test_amplified_rounding_is_explained():
    report = run(
        """g (float[999] x) => (float[999] y) <float big = {1e6}>
        {t = Tanh(x)  s = Mul(t, big)  [sine] y = Sin(s)}"""
    )
    assert (report.verdict, report.divergences) == ("differs", ())
    assert report.worst.causes == (DifferenceCause.AMPLIFICATION,)
    assert "drift past the tolerance at sine" in str(report)


def test_a_change_made_by_optimisation_is_explained(monkeypatch):
    spoil_plain_runs(monkeypatch, lambda outputs: {"y": outputs["y"] * 1.01})
    assert run(FLOAT_CHAIN).worst.causes == (DifferenceCause.OPTIMISATION,)


def test_optimisation_is_checked_in_a_random_model_too(monkeypatch):
    spoil_plain_runs(monkeypatch, lambda outputs: {k: v * 2 for k, v in outputs.items()})
    assert run(NOISY).worst.causes == (DifferenceCause.OPTIMISATION,)


def test_a_loop_without_a_condition_is_explained():
    assert run(LOOP.replace("CONDITION", '""')).worst.causes == (DifferenceCause.LOOP_CONDITION,)


def test_a_branch_that_was_not_taken_is_a_warning():
    report = run(
        """g (bool c, float[2] x) => (float[2] y) {[choice] y = If(c)
        <then_branch = t () => (float[2] a) {a = Neg(x)},
         else_branch = e () => (float[2] b) {b = Abs(x)}>}"""
    )
    assert report.warnings == ("choice: then_branch was not taken, so it was not checked",)


def test_the_worst_of_several_sets_leads():
    ones = np.ones(2, np.float32)
    report = run("g (float[2] x) => (float[2] y) {y = Log(x)}", {"x": ones}, {"x": -ones})
    document = json.loads(report.to_json())
    assert (document["verdict"], document["outputs"][0]["nan_count"]) == ("non_finite", 2)
    assert [one["verdict"] for one in document["sets"]] == ["agrees", "non_finite"]


def test_a_nan_inside_a_sequence_is_found():
    report = run(
        "g (float[2] x) => (seq(float[2]) s) {r = Sqrt(x)  s = SequenceConstruct(x, r)}",
        {"x": np.array([1, -1], np.float32)},
    )
    assert [(o.name, o.counts.nan_count) for o in report.outputs] == [("s[0]", 0), ("s[1]", 1)]
    assert report.verdict == "non_finite"


def test_outputs_are_saved_under_their_names_and_nothing_is_overwritten(tmp_path):
    text = (
        "g (float[1] x) => (float[1] file, bfloat16[1] half) {file = Neg(x) half = Cast<to=16>(x)}"
    )
    target = tmp_path / "out.npz"
    assert "bfloat16 as float32" in str(run(text, {"x": [1.5]}, save=target))
    with pytest.raises(FileError, match="already exists"):
        run(text, {"x": [9.0]}, save=target)
    with np.load(target) as saved:
        assert {name: x.tolist() for name, x in saved.items()} == {"file": [-1.5], "half": [1.5]}
    run(text, {"x": [1.0]}, {"x": [2.0]}, save=target, force=True)
    with np.load(target) as saved:
        assert (saved["set1/file"], saved["set2/file"]) == (-1, -2)


def test_the_inputs_cannot_be_saved_over(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones((8, 8), np.float32))
    with pytest.raises(FileError, match="being read"):
        run(FLOAT_CHAIN, tmp_path / "in.npz", save=tmp_path / "in.npz", force=True)


def test_a_repro_holds_the_divergent_node_and_diverges_again(tmp_path):
    check(Job(REDUCEMAX / "model.onnx", (REDUCEMAX / "inputs.npz",)), repro=tmp_path / "repro")
    model = tmp_path / "repro" / "model.onnx"
    assert [node.op_type for node in onnx.load(model).graph.node] == ["ReduceMax"]
    assert names(check(Job(model, (tmp_path / "repro",))).divergences) == ["/pool/ReduceMax"]


def test_no_repro_is_written_without_a_divergence(tmp_path):
    assert "no repro" in run(FLOAT_CHAIN, repro=tmp_path / "repro").warnings[0]
    assert not list(tmp_path.iterdir())
    with pytest.raises(UsageError, match="--no-check"):
        run(FLOAT_CHAIN, repro=tmp_path / "repro", check=False)


def test_a_nodes_tensors_can_be_computed_again(plant):
    plant(OnnxRuntimeBackend, "squash")
    report = run(FLOAT_CHAIN, every_node=True)
    pair, *_ = report.source.tensors(report.worst.nodes[1].address)
    np.testing.assert_allclose(pair.value, pair.reference * 1.01, rtol=1e-5)


UNSORTED = """g (float[3, 200] x) => (float[3, 9] y, int64[3, 9] i) <int64[1] k = {9}>
    {[top] y, i = TopK<sorted = 0>(x, k)}"""


def test_an_unsorted_top_k_may_answer_in_any_order():
    x = np.random.default_rng(0).standard_normal((3, 200), np.float32)
    report = run(UNSORTED, {"x": x}, every_node=True)
    assert report.verdict == "agrees"
    np.testing.assert_array_equal(np.sort(report.outputs[0].reference), np.sort(x)[:, -9:])


@pytest.mark.parametrize("change", [lambda y: y + 1, lambda y: y[:, ::-1]])
def test_an_unsorted_top_k_must_still_pair_the_right_values_with_its_indices(plant, change):
    plant(OnnxRuntimeBackend, "top", change)
    assert names(run(UNSORTED, every_node=True).divergences) == ["top"]


def test_a_number_may_be_spelled_in_more_than_one_way(plant):
    text = "g (float[3] x) => (string[3] y) {[spell] y = Cast<to = 8>(x)}"
    inputs = {"x": np.array([-0.8608628, 2, 1e-20], np.float32)}
    assert run(text, inputs, every_node=True).verdict == "agrees"
    plant(OnnxRuntimeBackend, "spell", lambda y: np.array(["-0.86", "2", "1e-20"], object))
    assert names(run(text, inputs, every_node=True).divergences) == ["spell"]


@pytest.mark.parametrize("outputs", ["y", "y, mask"])
def test_a_training_dropout_must_scale_what_it_keeps(plant, outputs):
    text = f"""g (float[400] x) => (float[400] y) <float ratio = {{0.75}}, bool training = {{1}}>
        {{[drop] {outputs} = Dropout(x, ratio, training)}}"""
    report = run(text, {"x": np.ones(400, np.float32)})
    assert (report.verdict, set(report.outputs[0].value)) == ("agrees", {0, 4})
    plant(OnnxRuntimeBackend, "drop")
    assert names(run(text).divergences) == ["drop"]


@pytest.mark.parametrize("provider", ["cpu", "reference"])
def test_the_seed_decides_the_draws_of_a_run_that_is_not_checked(provider):
    def drawn(seed):
        zeros = {"x": np.zeros(64, np.float32)}
        return run(NOISY, zeros, seed=seed, provider=provider, check=False).outputs[0].value

    first, other, again = drawn(1), drawn(2), drawn(1)
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_reference_draws_anew_on_each_iteration():
    text = """g (float[4] x) => (float[2, 4] y) <int64 n = {2}, bool go = {1}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float[4] r)
            {d = Identity(c)  r = RandomUniformLike(x)}>}"""
    assert len(np.unique(run(text, provider="reference").outputs[0].value)) == 8


def test_a_loop_that_never_runs_gives_the_type_that_its_body_would():
    report = run("""g (int64[3] x) => (y) <int64 n = {0}, bool go = {1}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, r)
            {d = Identity(c)  r = Neg(x)}>}""")
    assert (report.worst.finding, report.verdict) == ("agrees", "incomplete")  # it has no values
    np.testing.assert_array_equal(report.outputs[0].reference, np.empty((0, 3), int), strict=True)


def test_a_failed_run_names_its_set_and_the_inputs_that_were_generated():
    text = "g (float[n] a, float[m] b) => (float[n] y) {y = Add(a, b)}"
    sets = [{"a": np.ones(size, np.float32)} for size in (16, 5)]
    with pytest.raises(ModelError, match=r"^set 2: .*generated inputs .*\(b \(16\)\).*--dim"):
        run(text, *sets)


def test_the_outputs_can_be_saved_beside_the_repro(tmp_path):
    job = Job(REDUCEMAX / "model.onnx", (REDUCEMAX / "inputs.npz",))
    check(job, repro=tmp_path, save=tmp_path / "outputs.npz")
    assert {"model.onnx", "outputs.npz"} < {path.name for path in tmp_path.iterdir()}


def test_an_overflow_inside_a_normalisation_differs():
    text = """g (float[3] x) => (float[3] y) <float[3] gain = {1, 1, 1}>
        {[norm] y = LayerNormalization(x, gain)}"""
    report = run(text, {"x": np.float32([1e20, -1e20, 0])})
    np.testing.assert_allclose(report.outputs[0].reference, [1.5**0.5, -(1.5**0.5), 0], rtol=1e-6)
    assert (report.verdict, names(report.divergences)) == ("differs", ["norm"])


@pytest.mark.parametrize("outputs", ["y", "y, mask"])
@pytest.mark.parametrize("ratio", ["none", "half", '""'])
def test_a_training_dropout_hides_nothing_that_comes_before_it(outputs, ratio):
    text = f"""g (float16[64] x) => (float16[64] y)
        <float none = {{0}}, float half = {{0.5}}, bool training = {{1}}>
        {{[square] s = Mul(x, x)  d = Div(x, s)  {outputs} = Dropout(d, {ratio}, training)}}"""
    report = run(text, {"x": np.full(64, 512, np.float16)})  # 512² is past 65,504
    assert (report.verdict, report.worst.hidden_overflow) == ("differs", "square")
    assert report.outputs[0].value.max() == (1 if ratio == "none" else 2) / 512
    assert run(text, {"x": np.full(64, 8, np.float16)}).verdict == "agrees"


def test_a_dropouts_mask_is_shared_as_an_output_too():
    text = """g (double x) => (double y, bool mask) <float ratio = {0.5}, bool training = {1}>
        {n = Neg(x)  y, mask = Dropout(n, ratio, training)}"""
    report = run(text, {"x": np.array(3.0)})
    y, mask = (output.value for output in report.outputs)
    assert (report.verdict, y.shape, y) == ("agrees", (), -6.0 * mask)


@pytest.mark.parametrize("given", [[1, 0], [0, 1]])
def test_a_bernoulli_of_certain_outcomes_is_held_to_them(given, monkeypatch):
    monkeypatch.setattr(OnnxRuntimeBackend, "run", lambda *_: [np.float32(given)])
    text = "g (float[2] p) => (float[2] y) {y = Bernoulli(p)}"
    report = check(Job(parse(text), ({"p": np.float32([1, 0])},)))
    assert report.verdict == ("agrees" if given == [1, 0] else "differs")


def test_a_dropout_whose_scale_is_past_float16_makes_no_nan_of_what_it_drops():
    text = "g (float16[2] x, float r, bool t) => (float16[2] y) {y = Dropout(x, r, t)}"
    inputs = {"x": np.zeros(2, np.float16), "r": np.array(0.99999, "f4"), "t": np.array(True)}
    assert check(Job(parse(text), (inputs,))).verdict == "agrees"


@pytest.mark.parametrize("draw", ["Bernoulli<dtype = 6>", "Multinomial<sample_size = 8>"])
def test_a_draw_that_depends_on_values_leaves_its_outputs_uncompared(draw):
    report = run(
        f"""g (float[1, 8] x) => (int32[1, 8] y, float[1, 8] p)
        {{p = Sigmoid(x)  d = {draw}(p)  y = Neg(d)}}"""
    )
    assert report.verdict == "agrees"
    assert [output.relative_error is None for output in report.outputs] == [True, False]


@pytest.mark.parametrize("operator", ["Exp", "Sinh", "Cosh"])
def test_a_hidden_overflow_is_named_whatever_grows(operator):
    text = f"g (float16[2] x) => (float16[2] y) {{[grows] e = {operator}(x)  y = Div(x, e)}}"
    assert run(text, {"x": np.float16([12, 12.5])}).worst.hidden_overflow == "grows"
