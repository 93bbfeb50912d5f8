from dataclasses import replace

import onnx

from nanscope.engine.models.job import Job
from nanscope.present.page import page_of, render
from nanscope.views.compare.fix_panel import FixPanel
from nanscope.workspace.state import Tab, Workspace
from support.commands import fix
from support.mixed import norm_inputs, norm_model


def test_only_a_verified_model_of_the_open_job_can_be_downloaded(tmp_path):
    onnx.save(norm_model(), tmp_path / "norm.onnx")
    with Workspace() as workspace:
        workspace.param.update(job=Job(tmp_path / "norm.onnx", (norm_inputs(),)), tab=Tab.COMPARE)
        panel = FixPanel(workspace)
        assert not panel.download.visible
        panel.start()
        assert (panel.report.verdict, panel.download.visible) == ("verified", True)
        workspace.job = replace(workspace.job, seed=1)
        assert (panel.report, panel.download.visible) == (None, False)
        panel.tolerance.value = "0"
        panel.start()
        assert (panel.report.verdict, panel.download.visible) == ("failed", False)
    assert [path.name for path in tmp_path.iterdir()] == ["norm.onnx"]


def test_the_saved_page_gives_each_reason_and_shows_names_as_text():
    model = norm_model()
    model.graph.node[1].name = "<img src=x>"
    page = render(page_of(fix(Job(model, (norm_inputs(),)))))
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page
    assert "past float16" in page


def test_a_fix_that_could_not_start_has_a_page_too():
    inputs = {"x": norm_inputs()["x"] * 0}
    assert "in float32 too" in render(page_of(fix(Job(norm_model(), (inputs,)))))
