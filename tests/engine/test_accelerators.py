"""Every command on an accelerator, which the CPU provider plays under another name."""

import json
from itertools import count
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from nanscope.engine.errors import ProviderError
from nanscope.engine.execution import onnxruntime_backend
from nanscope.engine.models import cuda
from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import runtime
from support.commands import check, diff, fix, trace
from support.models import parse

CPU = "CPUExecutionProvider"
PROVIDERS = {"cuda": "CUDAExecutionProvider", "npu": "NpuExecutionProvider"}
NO_HANDLE = "CUBLAS failure 3: Unknown cuBLAS error status ; GPU=0 ; expr=cublasCreate(&handle);"
MODEL = "g (float[3] x) => (float[3] y) {[first] a = Relu(x)  [second] b = %s(a)  y = Add(b, x)}"
X = {"x": np.float32([1, -2, 3])}
COMMANDS = {
    "run": lambda job: check(job, every_node=True),
    "trace": trace,
    "diff": lambda job: diff(job, parse(MODEL % "Sigmoid")),
    "fix": fix,
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=list(COMMANDS))


@pytest.fixture
def device(monkeypatch):
    """It leaves the operators in `lacks` to the CPU, and calls `on_use` at each load and run."""
    ort, state = runtime(), SimpleNamespace(lacks=set(), on_use=lambda operators: None)

    class Session(ort.InferenceSession):
        def __init__(self, source, options, providers, enable_fallback):
            self.name = providers[0] if providers[0] == CPU else providers[0][0]
            load = onnx.load_from_string if isinstance(source, bytes) else onnx.load
            self.graph = load(source).graph
            self.use()
            super().__init__(source, None if self.name != CPU else options, providers=[CPU])

        def use(self):
            if self.name != CPU and self.graph.name != "probe":
                state.on_use({node.op_type for node in self.graph.node})

        def run(self, *arguments):
            self.use()
            return super().run(*arguments)

        def get_providers(self):
            return [self.name, CPU]

        def get_provider_graph_assignment_info(self):
            return [
                SimpleNamespace(
                    ep_name=CPU if node.op_type in state.lacks else self.name,
                    get_nodes=lambda node=node: [node],
                )
                for node in self.graph.node
            ]

    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [*PROVIDERS.values(), CPU])
    monkeypatch.setattr(cuda, "load_libraries", lambda _: ())
    monkeypatch.setattr(cuda, "device_name", lambda *_: "Paper GPU")
    monkeypatch.setattr(onnxruntime_backend, "GpuMemory", lambda _: None)
    return state


def job_on(provider):
    return Job(parse(MODEL % "Tanh"), (X,), provider=provider)


def failing(message, when):
    def on_use(operators):
        if when(operators):
            raise RuntimeError(message)

    return on_use


@each_command
@pytest.mark.parametrize(("provider", "name"), [("cuda", "cuda:0"), ("npu", "npu")])
def test_a_node_that_fell_to_the_cpu_is_reported(device, command, provider, name):
    assert not command(job_on(provider)).cpu_nodes
    device.lacks = {"Tanh"}
    report = command(job_on(provider))
    document = json.loads(report.to_json())
    assert document["provider"] == name
    assert [(n["name"], n["op_type"]) for n in document["cpu_nodes"]] == [("second", "Tanh")]
    assert f"1 node fell from {name} to the CPU: second" in str(report)


@each_command
def test_a_report_says_so_if_the_accelerator_ran_nothing(device, command):
    device.lacks = {"Relu", "Tanh", "Sigmoid", "Add", "Cast"}
    assert "no node ran on npu" in str(command(job_on("npu")))


@each_command
def test_a_report_records_the_gpus_name(device, command):
    assert command(job_on("cuda")).provenance.gpu == "Paper GPU"


@each_command
def test_a_gpu_that_fails_at_any_moment_ends_the_command_with_that_cause(device, command):
    uses = []
    device.on_use = uses.append
    command(job_on("cuda"))
    assert len(uses) >= 6  # each of three nodes is loaded and run
    for moment in range(len(uses)):
        clock = count()
        device.on_use = failing(NO_HANDLE, lambda _, at=moment, clock=clock: next(clock) == at)
        with pytest.raises(ProviderError, match="the GPU ran out of memory"):
            command(job_on("cuda"))


def test_an_unknown_failure_of_cuda_is_not_taken_for_a_missing_kernel(device):
    device.on_use = failing("the device fell off the bus", lambda ops: ops == {"Tanh"})
    with pytest.raises(ProviderError, match=r"second.*fell off the bus"):
        trace(job_on("cuda"))


@pytest.mark.parametrize(
    ("provider", "reason"), [("npu", "rank 1 is too low"), ("cuda", "this mode is not supported")]
)
def test_a_node_that_is_declined_runs_on_the_cpu_with_the_reason(device, provider, reason):
    device.on_use = failing(reason, lambda ops: ops == {"Tanh"})
    (node,) = trace(job_on(provider)).cpu_nodes
    assert node.address.name == "second"
    assert f"cannot load it by itself ({reason})" in node.reason


@pytest.mark.parametrize(("provider", "blames_cpu"), [("cpu", True), ("npu", False)])
def test_only_the_cpu_is_said_to_hide_an_overflow_by_computing_in_float32(
    device, provider, blames_cpu
):
    model = parse("g (float16[1] x) => (float16[1] y) {e = Exp(x)  y = Log(e)}")
    job = Job(model, ({"x": np.float16([12])},), provider=provider)
    traced, checked = str(trace(job)), str(check(job))
    assert "hides this" in traced
    assert "too precise" in checked
    assert ("CPU" in traced, "CPU" in checked) == (blames_cpu, blames_cpu)
