"""Files that change under an open page."""

import io

import numpy as np
import onnx
import panel as pn
import pytest

from nanscope.views.tensors.view import TensorsView
from nanscope.views.trace.view import TraceView
from nanscope.workspace.state import Workspace
from support.changes import CHANGES
from support.files import planted
from support.models import parse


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
    assert not offers(view.explorer)
    CHANGES[change](path, new.getvalue())
    getattr(view.explorer, action)()
    assert view.explorer.focus is None
    [offer] = offers(view.explorer)
    offer.clicks += 1
    assert not offers(view.explorer)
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
    assert "m.onnx changed" in view.chosen.task.error
    assert view.chosen.picture is None
    [offer] = offers(view.chosen.task)
    offer.clicks += 1
    assert view.report.verdict == "clean"
