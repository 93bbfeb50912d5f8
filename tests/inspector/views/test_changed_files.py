"""Files that change under an open page."""

import io

import numpy as np
import onnx
import panel as pn
import pytest

from nanscope.views.compare.view import CompareView
from nanscope.views.run.view import RunView
from nanscope.views.tensors.view import TensorsView
from nanscope.views.trace.view import TraceView
from nanscope.widgets.download import SavePage
from nanscope.workspace.state import Tab, Workspace
from support.changes import CHANGES, replace
from support.files import planted
from support.models import parse, save
from support.views import text_of


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened


def offers(view):
    return [b for b in view.__panel__().select(pn.widgets.Button) if b.label == "Open it again"]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("action", ["step", "show_whole"])
def test_an_array_that_changed_is_offered_again(workspace, tmp_path, change, action):
    np.save(path := tmp_path / "x.npy", planted((1100, 1000), {(1099, 5): np.nan}))
    np.save(new := io.BytesIO(), planted((1100, 1000), {(3, 4): np.inf}))
    workspace.open([path])
    view = TensorsView(workspace)
    assert not offers(view)
    CHANGES[change](path, new.getvalue())
    getattr(view.explorer, action)()
    assert view.explorer.focus is None
    [offer] = offers(view)
    assert "data-verdict" not in text_of(view)
    offer.clicks += 1
    assert not offers(view)
    is_gone = change in ("shrink", "delete")
    assert ("nothing was checked" if is_gone else "1 +Inf") in view.banner.object


@pytest.mark.parametrize("change", ["replace", "rewrite"])
def test_a_model_that_changed_after_its_verdict_is_offered_again(workspace, tmp_path, change):
    def model(operator):
        return parse(f"g (float[2] x) => (float[2] y) {{y = {operator}(x)}}")

    onnx.save(model("Log"), path := tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.array([1, -1], "f4"))
    workspace.open([path], [tmp_path / "in.npz"])
    view = TraceView(workspace)
    assert view.report.verdict == "non_finite"
    CHANGES[change](path, model("Neg").SerializeToString())
    view.go_to(view.report.primary.address)
    assert "m.onnx changed" in view.task.error
    assert "data-verdict" not in text_of(view)
    assert view.chosen.picture is None
    [offer] = offers(view)
    offer.clicks += 1
    assert view.report.verdict == "clean"


ROOT = "g (float[n] x) => (float[n] y) {y = Sqrt(x)}"


@pytest.fixture(scope="module")
def opened():
    with Workspace() as workspace:
        workspace.open([save(ROOT, workspace.scratch() / "first.onnx")])
        views = {Tab.TRACE: TraceView, Tab.RUN: RunView, Tab.COMPARE: CompareView}
        yield workspace, {tab: kind(workspace) for tab, kind in views.items()}


def write_set(path, value):
    np.savez(new := io.BytesIO(), x=np.float32([value]))
    replace(path, new.getvalue())


def open_pair(workspace, folder, inputs="sets"):
    (folder / "sets").mkdir()
    for number in range(2):
        write_set(folder / "sets" / f"{number}.npz", 4)
    workspace.open([save(ROOT, folder / f"{side}.onnx") for side in "ab"], [folder / inputs])


def sent_by(button, monkeypatch):
    sent = []
    monkeypatch.setattr(type(button), "_send_msg", lambda _, message: sent.append(message))
    button._handle_msg("start")
    return sent


@pytest.mark.parametrize("tab", [Tab.TRACE, Tab.RUN, Tab.COMPARE])
@pytest.mark.parametrize(
    ("inputs", "written", "said"),
    [
        ("sets/0.npz", "0.npz", "0.npz changed"),
        ("sets", "1.npz", "1.npz changed"),
        ("sets", "2.npz", "gained a file"),
        ("sets/*.npz", "2.npz", "gained a file"),
    ],
)
def test_a_verdict_leaves_when_its_tab_is_shown_on_other_inputs(
    opened, tmp_path, tab, inputs, written, said
):
    workspace, view = opened[0], opened[1][tab]
    open_pair(workspace, tmp_path, inputs)
    workspace.tab = tab
    assert view.report.ok
    workspace.tab = Tab.INIT
    write_set(tmp_path / "sets" / written, -1)
    workspace.tab = tab
    assert (view.report, view.page()) == (None, None)
    assert "data-verdict" not in text_of(view)
    assert said in view.task.error
    [offer] = offers(view)
    offer.clicks += 1
    assert str(tmp_path / "sets" / written) in view.report.provenance.input_files


def test_a_file_that_a_pattern_does_not_match_changes_nothing(opened, tmp_path):
    workspace, view = opened[0], opened[1][Tab.COMPARE]
    open_pair(workspace, tmp_path, "sets/*.npz")
    report = view.report
    (tmp_path / "sets" / "notes.txt").write_text("tried twice")
    workspace.check_files()
    assert view.report is report is not None


def test_what_one_tab_finds_takes_the_comparison_and_the_fix_away(opened, tmp_path):
    workspace, views = opened
    open_pair(workspace, tmp_path)
    compare = views[Tab.COMPARE]
    compare.fix.start()
    workspace.tab = Tab.TRACE
    assert (compare.report.verdict, compare.fix.report.verdict) == ("agrees", "verified")
    replace(tmp_path / "a.onnx", parse(ROOT.replace("Sqrt", "Acos")).SerializeToString())
    views[Tab.TRACE].again.clicks += 1
    assert views[Tab.TRACE].report.verdict == "non_finite"
    assert (compare.report, compare.fix.report, compare.fix.download.visible) == (None, None, False)
    assert "a.onnx changed" in compare.fix.task.error


@pytest.mark.parametrize("changed", ["a.data", "sets/1.npz"])
def test_a_model_is_not_downloaded_once_any_file_behind_it_has_changed(
    opened, tmp_path, monkeypatch, changed
):
    workspace, fix = opened[0], opened[1][Tab.COMPARE].fix
    model = parse("g (float[n] x) => (float[2] y) {y = Mul(x, w)}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    open_pair(workspace, tmp_path)
    apart = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
    onnx.save(model, tmp_path / "a.onnx", **apart)
    fix.start()
    assert sent_by(fix.download, monkeypatch)
    replace(tmp_path / changed, (tmp_path / changed).read_bytes())
    assert not sent_by(fix.download, monkeypatch)
    assert f"{changed} changed" in fix.task.error


def test_opening_a_changed_file_again_leaves_the_results_of_other_files(opened, tmp_path):
    workspace, compare = opened[0], opened[1][Tab.COMPARE]
    open_pair(workspace, tmp_path)
    compare.fix.start()
    replace(tmp_path / "b.onnx", parse(ROOT.replace("Sqrt", "Neg")).SerializeToString())
    workspace.check_files()
    offers(compare)[0].clicks += 1
    assert (compare.report.verdict, compare.fix.report.verdict) == ("differs", "verified")


@pytest.mark.parametrize("written", ["0.npz", "new.npz"])
def test_a_scan_is_not_saved_once_its_folder_has_changed(workspace, tmp_path, monkeypatch, written):
    write_set(tmp_path / "0.npz", 1)
    workspace.open([tmp_path])
    view = TensorsView(workspace)
    [button] = view.__panel__().select(SavePage)
    assert sent_by(button, monkeypatch)
    write_set(tmp_path / written, np.nan)
    assert not sent_by(button, monkeypatch)
    assert "data-verdict" not in text_of(view)
    offers(view)[0].clicks += 1
    assert "1 NaN" in view.banner.object


def test_opening_tensor_files_keeps_the_comparison_and_the_fix(opened, tmp_path):
    workspace, compare = opened[0], opened[1][Tab.COMPARE]
    open_pair(workspace, tmp_path)
    report, files = compare.report, sorted((tmp_path / "sets").iterdir())
    workspace.open(files[:1])
    assert compare.report is report
    workspace.tab = Tab.COMPARE
    compare.fix.start()
    workspace.open(files)
    workspace.tab = Tab.COMPARE
    assert (compare.report is report, compare.fix.download.visible) == (True, True)
    compare.sides.choose(0, files)
    assert workspace.pair == (*files, False)
