import panel as pn
import pytest

from nanscope.widgets.model_form import ModelForm
from nanscope.widgets.text import Text
from nanscope.workspace.state import Workspace


def controls(form):
    return {widget.label: widget for widget in form.__panel__().select(pn.widgets.Widget)}


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened


def test_an_edit_changes_the_job_once_and_shows_in_every_form(workspace):
    first, second = controls(ModelForm(workspace)), controls(ModelForm(workspace))
    jobs = []
    workspace.param.watch(lambda event: jobs.append(event.new), "job")
    first["Dimensions"].value = "batch = 2,past + 1=7,"
    first["Seed"].value = 3
    first["Provider"].value = "reference"
    first["Generate instead"].clicks += 1
    job = workspace.job
    assert len(jobs) == 4
    assert (job.dims, job.seed) == ({"batch": 2, "past + 1": 7}, 3)
    assert (job.provider, job.inputs) == ("reference", ())
    assert (second["Seed"].value, second["Dimensions"].value) == (3, "batch=2, past + 1=7")


@pytest.mark.parametrize("text", ["batch", "batch=-1", "=2", "batch=2.5", "batch=²"])
def test_a_wrong_dimension_is_explained_and_not_run(workspace, text):
    form, job = ModelForm(workspace), workspace.job
    controls(form)["Dimensions"].value = text
    assert workspace.job is job
    assert any("is not a dimension" in pane.object for pane in form.__panel__().select(Text))
