from dataclasses import replace

import numpy as np
import onnx
import panel as pn
import pytest

import nanscope as ns
from nanscope.engine.models.job import Job
from nanscope.views.trace.view import TraceView
from nanscope.widgets.task import Task
from nanscope.widgets.text import Text
from nanscope.workspace.inspected import inspected
from nanscope.workspace.state import Tab, Workspace
from support.models import parse
from support.views import find, listed, pick, text_of

TWO_ORIGINS = parse("""g (float[n, 3] x) => (float[n, 3] y) <float[3] mask = {0, 0, -inf}> {
    [root] r = Sqrt(x)  [scores] s = Add(x, mask)
    [weights] w = Softmax(s)  [mix] y = Mul(w, r)}""")
X = np.float32([[1, 4, 9], [2, -1, 3]])
FAULTY = Job(TWO_ORIGINS, ({"x": X},))
SQUARE = parse("g (float[2] x) => (float[2] y) { [square] y = Mul(x, x) }")
LARGE = {"x": np.float32([3, 1000])}


@pytest.fixture(scope="module")
def opened():
    with Workspace() as workspace:
        workspace.param.update(job=FAULTY, tab=Tab.TRACE)
        yield workspace, TraceView(workspace)


@pytest.fixture
def traced(opened):
    """Opens a job in the tab, whose switches are put back afterwards."""
    workspace, view = opened

    def trace(job):
        workspace.job = job
        return view

    yield trace
    view.show_harmless.value, view.precision.value = False, ""


def origins(view):
    return [[text for text, _, _ in cells] for cells in view.origins.cells]


def assert_drawn(picture, expected):
    expected = np.atleast_2d(expected)
    np.testing.assert_array_equal(picture.nan, np.isnan(expected))
    np.testing.assert_array_equal(picture.pos_inf, np.isposinf(expected))
    np.testing.assert_array_equal(picture.neg_inf, np.isneginf(expected))
    finite = np.isfinite(expected)
    np.testing.assert_allclose(picture.extreme[finite], expected[finite], rtol=1e-6)


def sqrt(x):
    with np.errstate(invalid="ignore"):
        return np.sqrt(x)


def test_it_opens_on_the_verdict_and_the_primary_origins_tensors(traced):
    view = traced(FAULTY)
    assert 'data-verdict="non_finite"' in text_of(view)
    assert origins(view) == [["root", "domain", "reaches the output"]]
    assert_drawn(pick(view), sqrt(X))
    assert_drawn(pick(view, "x"), X)
    assert view.chosen.picture.axis_names == ("n", None)


def test_harmless_origins_are_listed_only_when_asked_for(traced):
    view = traced(FAULTY)
    assert view.show_harmless.visible
    assert view.show_harmless.label == "Show 1 harmless origin"
    view.show_harmless.value = True
    assert [name for name, *_ in origins(view)] == ["root", "mask"]
    view.origins.selected = 1
    assert "weights makes it harmless" in text_of(view)
    assert_drawn(pick(view), [0, 0, -np.inf])
    assert listed(view) == [("weight", "mask")]
    view.show_harmless.value = False
    assert [name for name, *_ in origins(view)] == ["root"]


def test_any_step_can_be_chosen_and_each_of_its_inputs(traced):
    view = traced(FAULTY)
    powers = np.exp(X + np.float32([0, 0, -np.inf]))
    weights = powers / powers.sum(axis=1, keepdims=True)
    find(view, "mix")
    assert_drawn(pick(view), weights * sqrt(X))
    assert listed(view) == [("output", "y"), ("input", "w"), ("input", "r")]
    assert_drawn(pick(view, "w"), weights)
    assert_drawn(pick(view, "r"), sqrt(X))
    find(view, "weights")
    assert_drawn(pick(view), weights)


def test_choosing_an_origins_step_selects_its_row_and_a_step_that_is_not_there_does_nothing(traced):
    view = traced(FAULTY)
    view.show_harmless.value = True
    find(view, "mask")
    assert view.origins.selected == 1
    for position in (-1, 99):
        view.browser._handle_msg({"node": position})
        assert_drawn(pick(view), [0, 0, -np.inf])


def test_a_clean_model_shows_the_step_nearest_to_its_limit(traced):
    view = traced(Job(SQUARE, (LARGE,)))
    assert 'data-verdict="clean"' in text_of(view)
    assert "No node has made a harmful NaN or Inf." in text_of(view)
    assert not view.origins.visible
    assert not view.show_harmless.visible
    assert_drawn(pick(view), [9, 1e6])


def test_the_switch_forecasts_each_narrow_type_and_goes_back(traced):
    view = traced(Job(SQUARE, (LARGE,)))
    view.precision.value = "float16"
    assert origins(view) == [["square", "overflow", "reaches the output"]]
    assert f"{65504 / 1e6:.4g}×" in text_of(view)
    assert "Fix, in the Compare tab" in text_of(view)
    assert_drawn(pick(view), [9, np.inf])
    view.precision.value = "bfloat16"
    assert 'data-verdict="clean"' in text_of(view)
    assert "Headroom in bfloat16" in text_of(view)
    view.precision.value = ""
    assert "Headroom" not in text_of(view)


def test_the_worst_set_is_shown_first_and_any_other_can_be_chosen(traced):
    view = traced(replace(FAULTY, inputs=({"x": abs(X)}, {"x": X})))
    assert view.set_choice.visible
    assert list(view.set_choice.options) == ["1. clean: set 1", "2. non-finite: set 2"]
    assert view.set_choice.value == 1
    assert_drawn(pick(view), sqrt(X))
    view.set_choice.value = 0
    assert origins(view) == []
    find(view, "root")
    assert_drawn(pick(view), sqrt(abs(X)))
    assert not traced(FAULTY).set_choice.visible


def test_a_refused_input_takes_the_old_result_away(traced):
    assert "data-verdict" in text_of(traced(FAULTY))
    view = traced(replace(FAULTY, inputs=({"x": X[:, :2]},)))
    assert view.report is None
    assert "axis 1" in view.task.error
    assert "data-verdict" not in text_of(view)
    assert "Advice" not in text_of(view)
    assert view.chosen.picture is None


def test_a_node_that_fails_is_named_and_the_steps_before_it_can_be_seen(traced):
    text = """g (float[2, 3] x, int64[1] i) => (float[1, 3] y) {
        [root] r = Sqrt(x)  [pick] y = Gather(r, i)}"""
    view = traced(Job(parse(text), ({"x": X, "i": np.int64([7])},)))
    assert 'data-verdict="incomplete"' in text_of(view)
    (alert,) = (p.object for p in pn.panel(view).select(Text) if 'role="alert"' in p.object)
    assert "pick" in alert
    assert alert in text_of(view)
    assert_drawn(pick(view), sqrt(X))


def test_a_report_that_is_handed_in_sets_the_switch_and_is_not_traced_again():
    report = ns.trace(SQUARE, LARGE, as_="float16")
    with inspected(report).workspace(trusted=False) as workspace:
        view = TraceView(workspace)
        assert view.report is report
        assert view.precision.value == "float16"
        assert_drawn(pick(view), [9, np.inf])
        view.precision.value = ""
        assert view.report.verdict == "clean"
        assert_drawn(pick(view), [9, 1e6])


def test_setting_the_switch_for_a_report_starts_no_run(monkeypatch):
    report, labels = ns.trace(SQUARE, LARGE, as_="float16"), []
    monkeypatch.setattr(Task, "start", lambda *_, label, **__: labels.append(label))
    with inspected(report).workspace(trusted=False) as workspace:
        TraceView(workspace)
    assert labels == ["Fetching the tensors"]


def test_empty_inputs_are_incomplete_and_draw_nothing(traced):
    view = traced(Job(parse("g (float[n, 3] x) => (float[n, 3] y) {y = Sqrt(x)}"), ({"x": X[:0]},)))
    assert 'data-verdict="incomplete"' in text_of(view)
    assert "This tensor is empty" in text_of(view.chosen)
    assert view.chosen.picture is None
    assert view.task.error == ""


def test_an_origin_of_classical_ml_shows_its_coefficients_apart_from_its_output(traced):
    text = """g (float[2, 3] x) => (float[2, 3] y) {
        [learnt] y = ai.onnx.ml.Scaler<offset = [0.0, 0.0, 0.0], scale = [2.0, nan, 3.0]>(x)}"""
    view = traced(Job(parse(text, imports='"ai.onnx.ml": 3'), ({"x": X},)))
    scale = np.float32([2, np.nan, 3])
    assert [row[:2] for row in origins(view)] == [["learnt", "stored"]]
    assert_drawn(pick(view), X * scale)
    assert_drawn(pick(view, "learnt.scale"), scale)


def test_a_node_from_pytorchs_default_exporter_is_named_with_its_module(traced):
    model = parse("g (float[2] x) => (float[2] y) { [node_mul] y = Mul(x, x) }")
    scopes = repr(["", "block", "block.norm", "mul"])
    onnx.helper.set_metadata_props(model.graph.node[0], {"pkg.torch.onnx.name_scopes": scopes})
    view = traced(Job(model, (LARGE,)))
    view.precision.value = "float16"
    label = "node_mul in block.norm"
    assert origins(view)[0][0] == label
    assert label in text_of(view.chosen)
    assert label in text_of(view).partition("Headroom in float16")[2]
    assert label in list(view._plot.chart.Points.I["title"])


def test_the_origin_can_be_chosen_again_after_another_node(traced):
    view = traced(FAULTY)
    find(view, "weights")
    assert view.origins.selected is None
    view.origins.selected = 0  # a click, which does nothing on a row that is selected
    assert_drawn(pick(view), sqrt(X))


def test_the_banner_is_that_of_the_chosen_set_and_still_names_the_worst(traced):
    view = traced(replace(FAULTY, inputs=({"x": abs(X)}, {"x": X})))
    view.set_choice.value = 0
    assert 'data-verdict="clean"' in text_of(view)
    assert "The worst set is set 2: non-finite" in text_of(view)
    view.set_choice.value = 1
    assert 'data-verdict="non_finite"' in text_of(view)


def test_the_saved_page_has_the_chosen_tensor_and_the_groups_around_both_nodes(traced):
    view = traced(FAULTY)
    find(view, "mix")
    pick(view, "w")
    page = view.page()
    titles = [section.title for section in page.sections]
    assert titles[:4] == ["Chosen: w", "Around mix", "Primary origin", "Around root"]
    assert "input · float32 [2, 3]" in page.sections[0].blocks


def test_a_node_shows_its_attributes_even_in_a_branch_that_did_not_run(traced):
    text = """g (float[2, 3] x) => (float[2, 3] y) <bool no = {0}> {
        y = If(no) <then_branch = a () => (float[2, 3] p) { [skipped] p = Softmax<axis = 0>(x) },
                    else_branch = b () => (float[2, 3] q) { q = Neg(x) }> }"""
    view = traced(Job(parse(text), ({"x": X},)))
    find(view, "skipped")
    assert "axis</span>&nbsp;0" in text_of(view.chosen)
    assert "not measured" in text_of(view.chosen)
    assert "did not run" in view.chosen.task.error
