import numpy as np
import onnx
import pytest

from nanscope.engine.errors import CancelledError, UsageError
from nanscope.engine.models.job import Job
from nanscope.engine.tensors.view import View, Window
from nanscope.present.diff import sections
from nanscope.present.page import page_of, render
from nanscope.views.compare.view import CompareView
from nanscope.workspace.state import Tab, Workspace
from nanscope.workspace.work import Request
from support.commands import diff
from support.layers import batch, damaged, dense, weights
from support.models import parse
from support.quantising import conv_stack, pictures, quantised, worst_error
from support.views import column, find, listed, pick, text_of


@pytest.fixture(scope="module")
def opened():
    with Workspace() as workspace:
        workspace.tab = Tab.COMPARE
        view = CompareView(workspace)
        yield workspace, view, view.report


@pytest.fixture
def models(opened, tmp_path):
    workspace, view, _ = opened
    onnx.save(dense(), tmp_path / "a.onnx")
    onnx.save(dense(damaged("w2")), tmp_path / "b.onnx")
    np.savez(tmp_path / "x.npz", **batch())
    workspace.open([tmp_path / "a.onnx", tmp_path / "b.onnx"], [tmp_path / "x.npz"])
    return view


def shown(view):
    return [explorer.picture.extreme for explorer in view.heatmaps.explorers]


def test_it_opens_on_the_examples_with_float32_as_the_reference(opened):
    report = opened[2]
    assert report.verdict == "differs"
    assert report.labels[0].endswith("transformer_fp32.onnx")
    assert report.suspects[0].op_type == "Pow"


def test_the_main_suspects_tensor_is_drawn_and_the_three_heatmaps_zoom_together(models):
    assert column(models.suspects) == ["second"]
    a, b, difference = shown(models)
    np.testing.assert_allclose(difference, abs(a - b), atol=1e-6)
    assert difference[:, 0].any()
    assert not difference[:, 1:].any()
    models.heatmaps.explorers[2].go_to(View(0, 1, window=Window(range(2, 5), range(3))))
    assert [picture.shape for picture in shown(models)] == [(3, 3)] * 3


def test_any_tensor_can_be_chosen(models):
    models.tensors.selected = column(models.tensors).index("w2")
    np.testing.assert_array_equal(shown(models)[0], weights()["w2"])
    assert models.suspects.selected is None


def test_swapping_and_the_tolerance_compare_again(models):
    models.sides.swap()
    assert models.report.labels[0].endswith("b.onnx")
    models.tolerance.value = "1"
    assert models.report.verdict == "agrees"
    models.tolerance.value = ""


def test_no_verdict_stands_beside_a_file_that_cannot_be_read(models, tmp_path):
    (tmp_path / "empty.onnx").touch()
    models.sides.choose(1, [tmp_path / "empty.onnx"])
    assert models.report is None
    assert "empty.onnx" in models.task.error


def test_two_tensor_files_are_chosen_one_after_the_other(models, tmp_path):
    np.savez(tmp_path / "a.npz", **weights())
    np.savez(tmp_path / "b.npz", **damaged("w3"))
    with pytest.raises(UsageError, match="open A first"):
        models.sides.choose(1, [tmp_path / "b.npz"])
    models.sides.choose(0, [tmp_path / "a.npz"])
    assert models.report is None
    models.sides.choose(1, [tmp_path / "b.npz"])
    assert column(models.tensors)[0] == "w3"
    assert shown(models)[2].max() == pytest.approx(0.5)


def test_a_report_that_is_handed_in_shows_its_own_pictures(opened):
    workspace, view, _ = opened
    workspace.report = report = diff(Job(dense(), (batch(),)), dense(damaged("w3")))
    assert view.report is report
    assert not shown(view)[2][:, 1:].any()


def test_the_saved_page_lists_what_was_not_compared():
    report = diff(Job(weights()), damaged("w1") | {"<b>": np.ones(1)})
    page = {section.title: section.blocks for section in sections(report)}
    assert "&lt;b&gt;" in page["Not compared"][0]
    assert list(page)[-1] == "w1"


def test_any_node_shows_its_inputs_and_weights_in_both_models(models):
    find(models, "second")
    roles = [role for role, _ in listed(models)]
    assert roles == ["output", "input", "weight"]
    np.testing.assert_array_equal(pick(models, "w2", "A").extreme, weights()["w2"])
    np.testing.assert_array_equal(pick(models, "w2", "B").extreme, damaged("w2")["w2"])
    assert models.page().sections[0].title == "Chosen: w2"


def test_a_tensor_that_b_lacks_is_shown_for_a_alone(opened):
    workspace, view, _ = opened
    a = parse("g (float[2] x) => (float[2] y) { [flip] n = Neg(x)  y = Neg(n) }")
    b = parse("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    workspace.param.update(job=Job(a, ({"x": np.float32([1, 2])},)), other=b, files=())
    find(view, "flip")
    np.testing.assert_array_equal(view.chosen.picture.extreme, [[-1, -2]])
    assert "Only A has this tensor" in text_of(view.chosen)


def test_a_cancelled_comparison_leaves_no_result_and_can_be_started_again(models, monkeypatch):
    def cancel(*_):
        raise CancelledError

    with monkeypatch.context() as patch:
        patch.setattr(Request, "call", cancel)
        models.sides.swap()
    assert (models.report, models.task.error) == (None, "Cancelled.")
    assert "data-verdict" not in text_of(models)
    assert models.again.visible
    models.again.clicks += 1
    assert models.report.labels[0].endswith("b.onnx")


def test_a_fix_after_a_swap_is_of_the_side_that_is_shown_as_a(models):
    models.mode.value = "Fix or repair"
    models.fix.start()
    assert models.fix.report.provenance.files[0].endswith("a.onnx")
    models.sides.swap()
    assert (models.fix.report, models.fix.download.visible) == (None, False)
    models.fix.start()
    assert models.fix.report.provenance.files[0].endswith("b.onnx")
    assert not models.fix.repair.visible
    models.mode.value = "Differences"


def test_a_quantised_b_can_be_repaired_and_downloaded(opened, tmp_path):
    workspace, view, _ = opened
    sets = pictures(1, count=1)
    a, b = quantised(tmp_path, conv_stack(1, 3, 1), sets, "dynamic")
    np.savez(tmp_path / "x.npz", **sets[0])
    workspace.open([a, b], [tmp_path / "x.npz"])
    assert "Fix or repair puts" in text_of(view)
    view.mode.value = "Fix or repair"
    view.fix.tolerance.value = "0.1"
    assert view.fix.repair.visible
    view.fix.repair.clicks += 1
    assert "Nodes back in float" in text_of(view.fix)
    assert "float16" not in render(page_of(view.fix.report)).partition("<main>")[2]
    for margin in ("8", "wide"):  # which plays no part in a repair
        view.fix.margin.value = margin
        assert view.fix.download.visible
    view.fix.button.clicks += 1
    assert view.fix.task.error.startswith("Margin: 'wide'")
    name, content = view.fix._file(None)
    assert name == "b_repaired.onnx"
    assert worst_error(a, content, sets) < 0.1 < worst_error(a, b, sets)


def test_a_report_that_is_handed_in_keeps_its_pictures_and_says_that_its_files_are_gone(
    opened, models, tmp_path
):
    report = models.report
    (tmp_path / "b.onnx").unlink()
    opened[0].report = report
    models.tensors.selected = 0
    assert "b.onnx" in models.chosen.task.error
    assert "out of date" in text_of(models)
    assert "out of date" in render(models.page())
    a, b, difference = (pick(models, side=side).extreme for side in ("A", "B", "|B − A|"))
    np.testing.assert_allclose(difference, abs(a - b), atol=1e-6)
