"""No result stands beside settings that did not make it."""

import shutil
from dataclasses import replace

import numpy as np
import panel as pn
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
EVERYWHERE = ["job"]
OF_A_PAIR = [*EVERYWHERE, "other", "compared", "swapped"]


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
    getattr(panel, field).value = str(value)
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
    field.value = "5"
    assert (view.report.verdict, view.report.step) == ("non_finite", 2)
    assert pick(view, "past_x").extreme.item() == 2**80
    field.value = ""
    assert view.report.verdict == "clean"


@pytest.fixture(scope="module")
def compared():
    with Workspace() as workspace:
        workspace.open([save(NEGATE, workspace.scratch() / f"{side}.onnx") for side in "ab"])
        view = CompareView(workspace)
        view.fold.unfold()
        view.mode.value = "Fix or repair"
        yield view


@pytest.mark.parametrize(
    ("label", "text"),
    [
        *(("Comparison tolerance", text) for text in ("0,001", "0.1%", "-1", "nan")),
        *(("Seed", text) for text in ("-3", "1.5")),
        ("Steps", "0"),
        ("Fix tolerance", "1%"),
        ("Margin", "0.5"),
    ],
)
def test_a_mistyped_number_takes_the_verdict_away_and_is_named(compared, label, text):
    (box,) = (x for x in compared.__panel__().select(pn.widgets.TextInput) if x.label == label)
    view = compared
    if label in ("Fix tolerance", "Margin"):
        (view := compared.fix).start()
    assert view.report.ok
    box.value = text
    assert (view.report, box.value) == (None, text)
    assert view.task.error.startswith(f"{label}: {text!r} is not a")
    box.value = ""
    assert (view.task.error, compared.report.verdict) == ("", "agrees")


@pytest.mark.parametrize(
    ("place", "label"), [("A", "A"), ("B", "B"), ("inputs (.npz), a folder or a pattern", "Inputs")]
)
def test_a_mistyped_path_takes_the_verdict_away_until_its_box_is_emptied(compared, place, label):
    pickers = compared.__panel__().select(FilePicker)
    (picker,) = (one for one in pickers if one.placeholder == f"Path to {place}")
    picker._handle_msg({"kind": "path", "path": "no/such.onnx"})
    compared.again.clicks += 1
    assert (compared.report, picker.mistyped) == (None, "no/such.onnx")
    assert compared.task.error.startswith(f"{label}: there is no file no/such.onnx")
    picker._handle_msg({"kind": "path", "path": ""})
    assert (compared.report.verdict, picker.mistyped) == ("agrees", "")


def test_sets_are_named_without_their_folder_and_verdicts_as_in_the_banner(square, tmp_path):
    workspace, view = square
    np.savez(tmp_path / "y.npz", x=np.float32([1e30]))
    workspace.open([], [tmp_path / "*.npz"])
    assert list(view.set_choice.options) == ["1. clean: x.npz", "2. non-finite: y.npz"]
    view.set_choice.value = 0
    assert "y.npz: non-finite." in text_of(view)
