from dataclasses import replace

import numpy as np
import pytest

from nanscope.engine.models.job import Job
from nanscope.present.page import page_of, render
from nanscope.views.run.view import RunView
from nanscope.workspace.state import Tab, Workspace
from support.commands import check
from support.models import CASES, parse
from support.views import find, listed, pick

REDUCEMAX = CASES / "reducemax_drops_nan_only_in_onnxruntime"
DIVERGENT = Job(REDUCEMAX / "model.onnx", (REDUCEMAX / "inputs.npz",))
SUM = parse("g (float[n, 3] a, float[n, 3] b) => (float[n, 3] y) {y = Add(a, b)}")
ONES = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def opened():
    with Workspace() as workspace:
        workspace.param.update(job=Job(SUM), tab=Tab.RUN)
        yield workspace, RunView(workspace)


def test_a_divergent_node_is_chosen_and_its_error_drawn(opened):
    workspace, view = opened
    workspace.job = DIVERGENT
    assert view.nodes.cells[0][0][0] == "/pool/ReduceMax"
    assert view.chosen.picture.counts.nan_count == 1


def test_a_refused_input_takes_the_old_verdict_away_until_dimensions_are_loose(opened):
    workspace, view = opened
    workspace.job = Job(SUM, ({"a": ONES, "b": ONES},))
    assert view.report.verdict == "agrees"
    workspace.job = replace(workspace.job, inputs=({"a": ONES, "b": ONES[:1]},))
    assert view.report is None
    assert "axis 0 ('n') is 1, but 'a' made it 2" in view.task.error
    view.loose_dims.value = True
    assert view.report.verdict == "agrees"


def test_expected_shapes_are_judged_by_axis(opened):
    workspace, view = opened
    workspace.job = Job(SUM, ({"a": ONES, "b": ONES},))
    given, made = view.shapes.input, view.shapes.output
    given.preset.value = "BertInput"
    assert "fits" in given.result.object
    made.text.value = "sequence, 4"
    assert "axis 0: 2 ≠ sequence" in made.result.object
    assert "axis 1: 3 ≠ 4" in made.result.object
    given.preset.value = "ImageNet224"
    assert "rank 4" in given.result.object
    given.text.value = "0, 3"
    assert given.preset.value == "typed"
    assert "write ? for any size" in given.result.object


def test_the_worst_set_is_shown_first_and_any_other_can_be_chosen(opened):
    workspace, view = opened
    workspace.job = Job(SUM, ({"a": ONES, "b": ONES}, {"a": ONES, "b": ONES * np.nan}))
    assert view.chosen.picture.counts.nan_count == 6
    view.set_choice.value = 0
    assert view.chosen.picture.counts.nan_count == 0


def test_outputs_without_numbers_are_shown_without_an_error(opened):
    workspace, view = opened
    workspace.job = Job(
        parse("g (string[2] x) => (string[2] y, seq(float[]) s) {y=Identity(x) s=SequenceEmpty()}")
    )
    for row in (0, 1):
        view.outputs.selected = row
        for side in ("Error", "Reference", "Values"):
            pick(view, side=side)
            assert view.chosen.picture is None
    assert view.report.verdict == "agrees"


def test_the_saved_page_names_the_divergence_and_shows_names_as_text():
    assert "/pool/ReduceMax" in render(page_of(check(DIVERGENT)))
    model = parse('g (float[2] x) => (float[2] "<b>y{0}") {["<i>n"] "<b>y{0}" = Neg(x)}')
    page = render(page_of(check(Job(model), every_node=True)))
    assert "&lt;b&gt;y{0}" in page
    assert "<b>y{0}" not in page
    assert "<i>n" not in page


def test_expected_outputs_are_compared_drawn_and_forgotten_with_the_model(opened, tmp_path):
    workspace, view = opened
    workspace.job = Job(SUM, ({"a": ONES, "b": ONES},))
    np.save(tmp_path / "torch.npy", ONES * 5)
    view.expected.use([tmp_path / "torch.npy"])
    assert "the export is at fault" in view.report.headline
    assert view.chosen.side == "Error from expected"
    assert view.chosen.picture is not None
    assert "Its error against the expected output" in render(page_of(view.report))
    workspace.job = replace(workspace.job, seed=1)
    assert view.report.verdict == "differs"
    workspace.job = Job(parse("g (float[2] x) => (float[2] y) {y = Neg(x)}"))
    assert (view.report.verdict, workspace.expect) == ("agrees", None)


def test_any_node_shows_its_inputs_weights_and_both_executors_outputs(opened):
    workspace, view = opened
    text = """g (float[2, 3] a) => (float[2, 3] y) <float[3] w = {1, 2, 3}> {
        [flip] n = Neg(a)  [scale] m = Mul(n, w)  y = Abs(m) }"""
    workspace.job = Job(parse(text), ({"a": ONES},))
    find(view, "scale")
    assert listed(view) == [("output", "m"), ("input", "n"), ("weight", "w")]
    for side in ("Values", "Reference"):
        np.testing.assert_array_equal(pick(view, "m", side).extreme, [[-1, -2, -3]] * 2)
    np.testing.assert_array_equal(pick(view, "n").extreme, -ONES)
    for name, role, values in (("w", "weight", [[1, 2, 3]]), ("a", "input", ONES)):
        find(view, name)
        assert listed(view) == [(role, name)]
        np.testing.assert_array_equal(pick(view).extreme, values)


def test_the_saved_page_has_the_chosen_tensor_and_a_failed_shape_check(opened):
    workspace, view = opened
    workspace.job = Job(SUM, ({"a": ONES, "b": ONES},))
    view.shapes.input.text.value, view.shapes.output.text.value = "", "n, 4"
    find(view, "b")
    page = view.page()
    assert [section.title for section in page.sections[:2]] == ["Expected shapes", "Chosen: b"]
    assert "y does not have the expected shape" in page.warnings[0]
    assert "axis 1: 3 ≠ 4" in render(page)
