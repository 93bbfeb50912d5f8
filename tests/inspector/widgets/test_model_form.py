import subprocess
import sys
import threading
from queue import Queue

import panel as pn
import pytest

from nanscope.engine.errors import UsageError
from nanscope.widgets import model_form
from nanscope.widgets.model_form import ModelForm
from nanscope.workspace.commands import trace_command
from nanscope.workspace.result import Result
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
    first["Seed"].value = "3"
    first["Provider"].value = "reference"
    first["Generate instead"].clicks += 1
    job = workspace.job
    assert len(jobs) == 4
    assert (job.dims, job.seed) == ({"batch": 2, "past + 1": 7}, 3)
    assert (job.provider, job.inputs) == ("reference", ())
    assert (second["Seed"].value, second["Dimensions"].value) == ("3", "batch=2, past + 1=7")


@pytest.mark.parametrize("text", ["batch", "batch=-1", "=2", "batch=2.5", "batch=²"])
def test_a_wrong_dimension_is_explained_and_not_run(workspace, text):
    form, job = ModelForm(workspace), workspace.job
    controls(form)["Dimensions"].value = text
    assert workspace.job is job
    assert controls(ModelForm(workspace))["Dimensions"].value == text
    with pytest.raises(UsageError, match="is not a dimension"):
        Result(workspace, trace_command).command()


def test_the_menu_gains_the_installed_providers_without_waiting_for_them(workspace, monkeypatch):
    answered, drawing = threading.Event(), Queue()
    monkeypatch.setattr(
        model_form, "installed_accelerators", lambda: answered.wait(60) and ("tensorrt", "cuda")
    )
    workspace.dispatch = drawing.put
    job, menu = workspace.job, controls(ModelForm(workspace))["Provider"]
    assert menu.options == ["cpu", "cuda", "auto", "reference"]
    answered.set()
    while "tensorrt" not in menu.options:
        drawing.get(timeout=60)()
    assert menu.options == ["cpu", "cuda", "tensorrt", "auto", "reference"]
    assert workspace.job is job
    menu.value = "tensorrt"
    assert workspace.job.provider == "tensorrt"


@pytest.mark.parametrize(
    ("built", "provider", "matters"),
    [
        (("cuda",), "auto", True),
        (("openvino",), "auto", False),
        (("openvino",), "openvino", False),
        (("cuda",), "cpu", False),
        (("cuda",), "reference", False),
    ],
)
def test_tf32_is_shown_and_kept_only_where_cuda_may_run(
    workspace, monkeypatch, built, provider, matters
):
    monkeypatch.setattr(model_form, "installed_accelerators", lambda: built)
    form, other = controls(ModelForm(workspace)), controls(ModelForm(workspace))
    assert not form["TF32"].visible
    form["Provider"].value = "cuda"
    form["TF32"].value = True
    assert (workspace.job.tf32, other["TF32"].value, other["TF32"].visible) == (True, True, True)
    form["Provider"].value = provider
    assert (workspace.job.tf32, other["TF32"].visible) == (matters, matters)


def test_one_worker_tells_all_visitors_the_providers_and_the_server_imports_no_runtime():
    code = (
        "import sys\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from nanscope.workspace.providers import installed_accelerators\n"
        "started = []\n"
        "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and started.append(1))\n"
        "answers = ThreadPoolExecutor(4).map(lambda _: installed_accelerators(), range(8))\n"
        "print(len(set(answers)), len(started), {'onnx', 'onnxruntime'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1 1 set()\n", done.stderr
