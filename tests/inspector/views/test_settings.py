"""No result stands beside settings that did not make it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.engine.access import NO_FILE
from nanscope.engine.errors import FileError
from nanscope.views.compare.fix_panel import FixPanel
from nanscope.views.compare.view import CompareView
from nanscope.views.run.view import RunView
from nanscope.views.trace.view import TraceView
from nanscope.widgets.picker import FilePicker
from nanscope.workspace.state import Tab, Workspace
from support.models import save
from support.views import pick, text_of

SQUARE = "g (float[n] x) => (float[n] y) { [square] y = Mul(x, x) }"
NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
EVERYWHERE = ["job", "mistyped_dims"]
OF_A_PAIR = [*EVERYWHERE, "other", "files", "swapped"]


@pytest.fixture(scope="module")
def opened():
    with Workspace() as workspace:
        yield workspace, TraceView(workspace)


@pytest.fixture
def square(opened, tmp_path):
    workspace, view = opened
    np.savez(tmp_path / "x.npz", x=np.float32([3, 1000]))
    workspace.open([save(SQUARE, tmp_path / "square.onnx")], [tmp_path / "x.npz"])
    return workspace, view


@pytest.mark.parametrize(
    ("kind", "tab", "settings"),
    [
        (TraceView, Tab.TRACE, [*EVERYWHERE, "as_dtype"]),
        (RunView, Tab.RUN, [*EVERYWHERE, "every_node", "expect"]),
        (CompareView, Tab.COMPARE, [*OF_A_PAIR, "tolerance"]),
    ],
)
def test_each_setting_takes_the_result_away_even_while_its_tab_is_hidden(kind, tab, settings):
    with Workspace() as workspace:
        workspace.tab = tab
        view = kind(workspace)
        for name in settings:
            assert "data-verdict" in text_of(view)
            workspace.tab = Tab.INIT
            setattr(workspace, name, getattr(workspace, name))
            assert (view.report, view.page()) == (None, None), name
            assert "data-verdict" not in text_of(view)
            workspace.tab = tab


@pytest.mark.parametrize(("field", "value"), [("tolerance", 0.5), ("margin", 8)])
def test_a_fix_and_its_download_go_when_the_tolerance_or_margin_changes(square, field, value):
    panel = FixPanel(square[0])
    panel.start()
    assert (panel.report.verdict, panel.download.visible) == ("verified", True)
    getattr(panel, field).value = value
    assert (panel.report, panel.download.visible) == (None, False)
    assert "data-verdict" not in text_of(panel)
    panel.start()
    assert getattr(panel.report, field) == value


def test_the_next_model_is_traced_as_stored_and_on_the_same_inputs(square, tmp_path):
    workspace, view = square
    view.precision.value = "float16"
    assert view.report.verdict == "non_finite"
    workspace.job = replace(workspace.job, seed=1)
    assert view.precision.value == "float16"
    workspace.open([save(SQUARE, tmp_path / "fixed.onnx")])
    assert (view.precision.value, view.report.verdict) == ("", "clean")
    assert view.report.provenance.input_files == (str(tmp_path / "x.npz"),)


def test_inputs_that_do_not_fit_the_next_model_give_way_to_generated_ones(square, tmp_path):
    workspace, view = square
    workspace.open([save(NEGATE.replace("[n]", "[2, 2]"), tmp_path / "other.onnx")])
    assert "generated inputs: x" in view.report.headline
    assert "generated" in text_of(view.fold.line)


def test_the_examples_inputs_go_only_with_a_model_that_was_made_from_it(opened, tmp_path):
    workspace, _ = opened
    for name, inputs in (("transformer_fp32_mixed", (TRANSFORMER_FP16.inputs,)), ("mine", ())):
        workspace.open_example(TRANSFORMER_FP16)
        workspace.open([shutil.copy(TRANSFORMER_FP32.path, tmp_path / f"{name}.onnx")])
        assert workspace.job.inputs == inputs


def test_a_mistyped_dimension_takes_the_result_away_until_it_is_mended(square):
    workspace, view = square
    workspace.job = replace(workspace.job, inputs=())
    (field,) = view.form.__panel__().select(lambda w: getattr(w, "label", "") == "Dimensions")
    field.value = "n=five"
    assert view.report is None
    assert "'n=five' is not a dimension" in view.task.error
    field.value = "n=5"
    assert view.chosen.picture.shape == (5,)


@pytest.mark.parametrize(("typed", "sets"), [("sets", 3), ("sets/*[01].npz", 2)])
def test_the_form_takes_a_folder_or_a_pattern_of_input_sets(square, tmp_path, typed, sets):
    _, view = square
    (tmp_path / "sets").mkdir()
    for number in range(3):
        np.savez(tmp_path / "sets" / f"{number}.npz", x=np.float32([number]))
    (picker,) = view.form.__panel__().select(FilePicker)
    picker._handle_msg({"kind": "path", "path": str(tmp_path / typed)})
    assert len(view.report.sets) == sets
    assert typed in text_of(view.fold.line)


def test_a_pattern_outside_the_root_is_refused(tmp_path):
    with Workspace(NO_FILE) as workspace, pytest.raises(FileError, match="may open"):
        workspace.locate_sets(tmp_path / "*.npz")


def test_the_form_takes_a_number_of_steps_and_the_heatmap_is_of_the_worst(square, tmp_path):
    workspace, view = square
    text = "g (float[1] past_x) => (float[1] present_x) { present_x = Mul(past_x, past_x) }"
    np.savez(tmp_path / "past.npz", past_x=np.float32([2**20]))
    workspace.open([save(text, tmp_path / "grows.onnx")], [tmp_path / "past.npz"])
    assert view.report.verdict == "clean"
    (field,) = view.form.__panel__().select(lambda w: getattr(w, "label", "") == "Steps")
    field.value = 5
    assert (view.report.verdict, view.report.step) == ("non_finite", 2)
    assert pick(view, "past_x").extreme.item() == 2**80
    field.value = None
    assert view.report.verdict == "clean"
