import queue
import threading
from urllib.parse import parse_qsl

import holoviews as hv
import numpy as np
import onnx
import panel as pn
import pytest

from nanscope.engine.init import lab
from nanscope.engine.init.results import Direction
from nanscope.engine.init.schemes import PRESETS, SCHEMES
from nanscope.views.init.view import InitView
from nanscope.widgets.text import Text
from nanscope.workspace.address import go_to, query_of
from nanscope.workspace.state import Tab, Workspace
from support.models import parse


@pytest.fixture
def workspace():
    with Workspace() as opened:
        opened.tab = Tab.INIT
        yield opened


@pytest.fixture
def view(workspace):
    view = InitView(workspace)
    view.network["width"].value = view.network["batch"].value = 32
    return view


def words(viewer):
    return " ".join(str(text.object) for text in viewer.__panel__().select(Text))


def test_a_mark_is_one_click_from_the_layer_that_overflowed(view):
    marks = view.marks[Direction.FORWARD].actions
    result = view.outcomes[3].propagation
    first_bad = int(np.flatnonzero(~np.isfinite(result.forward_rms))[0])
    assert view.layer.explorer.picture.counts.has_issues  # unasked
    view.layer.open(Direction.FORWARD, view.columns[0].colour, 0)
    assert not view.layer.explorer.picture.counts.has_issues
    marks[f"▲ Normal overflows at layer {first_bad}"]()
    picture = view.layer.explorer.picture
    assert (picture.shape, picture.dtype) == ((32, 32), "float16")
    assert picture.counts == result.layers[first_bad].forward.counts

    view.network["depth"].value = 1
    assert not view.layer.explorer.picture.counts.has_issues


def test_gain_shape_and_framework_reach_the_formula_and_the_line(view):
    he = view.columns[0]
    view.shape.value = "8, 2, 5, 5"
    assert "1.414 · √(1 / 50) = 0.2" in words(he)
    assert "torch.nn.init.kaiming_normal_" in words(he)
    he.gain.value = 2
    assert he.gain_for.value == "custom"
    assert "2 · √(1 / 50) = 0.2828" in words(he)
    he.gain_for.value = "relu"
    view.framework.value = view.framework.options["Keras"]
    assert "√(1 / 80)" in words(he)
    assert "keras.initializers.HeNormal()" in words(he)


def test_bad_settings_are_explained_and_leave_no_stale_result(view):
    normal = view.columns[3]
    normal.fields["std"].value = -1
    assert "std must not be negative" in words(normal)
    assert "overflows" not in view.headline.object
    assert "He (Kaiming) normal" in view.headline.object


@pytest.mark.parametrize(("shape", "cause"), [("64", "64"), ("wide", "is not a shape")])
def test_a_weight_shape_that_fits_no_scheme_leaves_the_depth_plots(view, shape, cause):
    before = view.headline.object
    view.shape.value = shape
    assert view.headline.object == before
    assert all(pn.panel(plot).visible for plot in view._plots.values())
    assert cause in words(view.columns[0])
    assert "kaiming_normal_" not in words(view.columns[0])
    assert str(view.outcomes[0].weights) in view._page().sections[3].blocks
    view.shape.value = ""
    assert "kaiming_normal_" in words(view.columns[0])


def test_the_settings_go_into_the_address_and_come_back_from_it(view, workspace):
    view.network["residual"].value = True
    view.columns[0].gain.value = 2
    view.columns[1].scheme.value = ""
    view.columns[2].scheme.value = "kaiming_uniform"
    view.columns[3].fields["std"].value = 0.0
    query = dict(parse_qsl(query_of(workspace)))
    assert {"tab": "init", "width": "32", "gain1": "2", "scheme2": "none"}.items() <= query.items()
    assert "depth" not in query
    with Workspace() as other:
        go_to(other, query, home=Tab.TRACE)
        twin = InitView(other)
        chosen = [[c.chosen(one.framework.value) for c in one.columns] for one in (view, twin)]
        assert chosen[0] == chosen[1]
        assert twin.headline.object == view.headline.object
        go_to(other, {"tab": "init", "width": "32", "depth": "2"}, home=Tab.TRACE)
        assert query_of(other) == "tab=init&depth=2&width=32"


@pytest.mark.parametrize("text", ["-1", "nan", "1e999", "<b>", "9" * 30])
def test_nonsense_in_the_address_is_named_and_ignored(view, workspace, text):
    names = ("depth", "seed", "dtype", "residual")
    go_to(workspace, {"width": "32", **dict.fromkeys(names, text)}, home=Tab.INIT)
    assert all(f"{name} is ignored" in words(view) for name in names)
    assert query_of(workspace) == "tab=init&width=32"


def test_every_scheme_can_be_drawn_even_where_nothing_survives(view):
    for column in view.columns[1:]:
        column.scheme.value = ""
    view.network["depth"].value = 4
    root = view.__panel__().get_root()
    for name in (*SCHEMES, *PRESETS):
        view.columns[0].scheme.value = name
        assert view.outcomes[0].propagation.initialiser.label in view.headline.object
    view.__panel__()._cleanup(root)


def test_dragging_a_slider_abandons_the_work_for_each_place_passed(view, workspace, monkeypatch):
    released, finished, real = threading.Event(), [], lab.propagate

    def held_back(chosen, network, **options):
        released.wait()
        result = real(chosen, network, **options)
        finished.append(network.depth)
        return result

    monkeypatch.setattr(lab, "propagate", held_back)
    callbacks = queue.Queue()
    workspace.dispatch = callbacks.put
    before = set(threading.enumerate())
    for depth in range(2, 12):
        view.network["depth"].value = depth
    threads = set(threading.enumerate()) - before
    released.set()
    for thread in threads:
        thread.join()
    while not callbacks.empty():
        callbacks.get()()
    assert finished == [11] * 4
    assert "11 relu layers" in view.headline.object


def test_a_real_weight_takes_its_fans_from_its_node(view, workspace, tmp_path):
    model = parse("g (float[1, 200] x) => (float[1, 50] y) { [project] y = MatMul(x, w) }")
    trained = np.resize(np.float32([0.3, -0.3]), (200, 50))  # He would give a deviation of 0.1
    model.graph.initializer.append(onnx.numpy_helper.from_array(trained, "w"))
    onnx.save(model, tmp_path / "m.onnx")
    workspace.files = (tmp_path / "m.onnx",)
    assert "<dt>Fan in</dt><dd>200</dd>" in view.weight.summary.object
    assert "MatMul" in view.weight.summary.object
    assert [cell[0] for cell in view.weight.table.cells[0]] == ["w", "project", "200×50"]
    assert ">3</td>" in view.weight.growth.object

    np.savez(tmp_path / "c.npz", **{"<b>w</b>": trained, "bias": trained[0]})
    workspace.files = (tmp_path / "c.npz",)
    assert len(view.weight.table.cells) == 1
    assert "<dt>Fan in</dt><dd>50</dd>" in view.weight.summary.object
    assert "&lt;b&gt;w" in view.weight.summary.object


def test_a_weight_without_a_finite_value_and_a_file_without_weights(view, workspace):
    workspace.param.update(files=(), arrays={"w": np.full((3, 3), np.nan)})
    assert "9 NaN" in view.weight.summary.object
    workspace.arrays = {"ids": np.ones((3, 3), int)}
    assert "No weights here" in view.weight.summary.object
    assert view.weight.growth.object == ""


def test_the_saved_page_holds_every_scheme_and_its_marks(view):
    page = view._page()
    titles = [section.title for section in page.sections]
    assert {"He (Kaiming) normal", "PyTorch default", "Signal by depth"} <= set(titles)
    blocks = page.sections[titles.index("Normal")].blocks
    assert sum(isinstance(block, hv.Overlay) for block in blocks) == 2
    assert any("signal overflows at layer" in str(block) for block in blocks)


def test_the_card_has_its_own_layout_switch_and_skips_masks_and_embeddings(view, workspace):
    mask, weight = np.triu(np.full((4, 4), -np.inf), 1), np.eye(8, 32)
    arrays = {"attn.causal_mask": mask, "wte.weight": weight.T, "mask_head.weight": weight}
    workspace.param.update(files=(), arrays=arrays)
    assert (len(view.weight.table.cells), view.weight.table.selected) == (2, 1)
    assert "<dt>Fan in</dt><dd>32</dd>" in view.weight.summary.object
    view.weight.stored_as.value = view.weight.stored_as.options["k…, in, out"]
    view.network["depth"].value = 2
    assert "<dt>Fan in</dt><dd>8</dd>" in view.weight.summary.object
    assert view.framework.value == "pytorch"


def test_a_model_opens_on_a_weight_that_is_multiplied_by(view, workspace, tmp_path):
    model = parse("g (int64[1] i) => (float[1, 4] y) { x = Gather(a, i) y = MatMul(x, b) }")
    for name in "ab":
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="f"), name))
    onnx.save(model, tmp_path / "m.onnx")
    workspace.files = (tmp_path / "m.onnx",)
    assert "MatMul" in view.weight.summary.object


def test_a_gradient_that_vanishes_at_once_is_explained(view):
    view.columns[0].scheme.value = "zeros"
    assert "layer 29, its first step back: it is multiplied by weights" in view.causes.object
    assert "layer 29, its first step back: every ReLU there put out 0" in view.causes.object


def test_a_line_of_code_cannot_wrap_inside_a_number(view):
    view.framework.value = view.framework.options["Keras"]
    assert 'nowrap">0.333333</span>' in words(view.columns[2])
