"""CUDA's failures are staged on a stand-in for onnxruntime-gpu and for NVIDIA's driver."""

import os
import subprocess
import sys
from types import SimpleNamespace

import onnx
import pytest

from nanscope.engine.errors import ProviderError
from nanscope.engine.models import choosing, cuda, providers
from nanscope.engine.models.choosing import resolve_provider
from nanscope.engine.models.providers import make_session, runtime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# As the real provider says them: tools/cuda_stand_in provokes each.
NO_KERNELS = "CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available"
NO_HANDLE = "CUBLAS failure 3: Unknown cuBLAS error status ; GPU=0 ; expr=cublasCreate(&handle);"
NO_CUDNN = "cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed"


@pytest.fixture
def machine(monkeypatch):
    """A machine on which CUDA works, until a test breaks some part of it."""
    real = runtime()
    state = SimpleNamespace(
        wheels={"onnxruntime-gpu"}, built=[CUDA, CPU], unloaded=[], devices=2, asked=[], errors={}
    )

    def session(source, options, providers, enable_fallback):
        state.asked.append(providers[0])
        name, settings = providers[0]
        works = not state.unloaded and settings.get("device_id", 0) < (state.devices or 0)

        def run(*_):
            if error := state.errors.get(onnx.load_from_string(source).graph.node[0].op_type):
                raise RuntimeError(error)
            return []

        return SimpleNamespace(
            get_providers=lambda: [name, CPU] if works else [CPU],
            disable_fallback=lambda: None,
            get_inputs=list,
            get_outputs=list,
            run=run,
        )

    session.get_provider_graph_assignment_info = None

    def preload():
        for name in state.unloaded:
            print(f"Failed to load {name}: {name}: cannot open shared object file")

    def driver():
        if state.devices is None:
            raise OSError("libcuda.so.1: cannot open shared object file")
        return SimpleNamespace(
            cuInit=lambda _: 0 if state.devices else 100,
            cuDeviceGetCount=lambda count: setattr(count._obj, "value", state.devices) or 0,
        )

    stand_in = SimpleNamespace(
        get_available_providers=lambda: state.built,
        preload_dlls=preload,
        InferenceSession=session,
        SessionOptions=real.SessionOptions,
    )
    monkeypatch.setattr(providers, "runtime", lambda: stand_in)
    monkeypatch.setattr(choosing, "runtime", lambda: stand_in)
    monkeypatch.setattr(cuda, "_open_driver", driver)
    monkeypatch.setattr(cuda, "_is_installed", lambda name: name in state.wheels)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return state


@pytest.mark.parametrize(
    ("broken", "cause", "remedy"),
    [
        ({"wheels": {"onnxruntime"}, "built": [CPU]}, "is the CPU wheel", "onnxruntime-gpu[cuda"),
        ({"wheels": {"onnxruntime", "onnxruntime-gpu"}, "built": [CPU]}, "both", "pip uninstall"),
        ({"built": ["OpenVINOExecutionProvider", CPU]}, "built for openvino", "another env"),
        ({"unloaded": ["libcublas.so.13"]}, "do not load (libcublas.so.13)", "[cuda,cudnn]"),
        ({"devices": None}, "driver is not installed", "nvidia-smi"),
        ({"devices": 0}, "no CUDA device was found", "nvidia-smi"),
        ({"errors": {"Relu": NO_KERNELS}}, "no code for this generation of GPU", "built for it"),
        ({"errors": {"MatMul": NO_HANDLE}}, "ran out of memory", "nvidia-smi"),
        ({"errors": {"Relu": "CUDA failure 214: ECC error"}}, "214: ECC error", "nvidia-smi"),
    ],
)
def test_cuda_names_its_failure_and_auto_takes_the_cpu(machine, capfd, broken, cause, remedy):
    vars(machine).update(broken)
    with pytest.raises(ProviderError) as caught:
        resolve_provider("cuda")
    assert cause in str(caught.value)
    assert remedy in str(caught.value)
    auto = resolve_provider("auto")
    assert auto.name == "cpu"
    assert cause in auto.notes[0]
    assert capfd.readouterr() == ("", "")


def test_without_cudnn_auto_takes_the_cpu_and_cuda_by_name_only_warns(machine):
    machine.errors = {"Conv": NO_CUDNN}
    assert resolve_provider("auto").name == "cpu"
    named = resolve_provider("cuda")
    assert named.name == "cuda:0"
    assert "convolutions fail on this GPU, because cuDNN does not load" in named.notes[0]


@pytest.mark.parametrize(
    ("built", "text", "name"),
    [
        ("OpenVINOExecutionProvider", "openvino", "openvino"),
        ("CoreMLExecutionProvider", "CoreMLExecutionProvider", "coreml"),
        ("DmlExecutionProvider", "DirectML", "directml"),
        ("TensorrtExecutionProvider", "TensorRT", "tensorrt"),
    ],
)
def test_any_provider_of_the_build_is_taken_by_either_name(machine, built, text, name):
    machine.built = [built, CPU]
    assert resolve_provider(text).name == name
    assert machine.asked[-1] == (built, {})
    with pytest.raises(ProviderError, match=f"auto, {name} or reference"):
        resolve_provider("rocm")


def test_a_provider_that_runs_no_node_is_refused(machine):
    machine.built, machine.devices = ["QNNExecutionProvider", CPU], 0
    with pytest.raises(ProviderError, match="qnn cannot be used: it runs none of Relu"):
        resolve_provider("qnn")


def test_a_device_past_the_last_is_refused(machine):
    assert resolve_provider("cuda:1").name == "cuda:1"
    with pytest.raises(ProviderError, match="no CUDA device 2: the last is cuda:1"):
        resolve_provider("cuda:2")


def test_auto_takes_cuda_where_it_works_and_says_so(machine):
    auto = resolve_provider("auto")
    assert (auto.name, auto.notes) == ("cuda:0", ("auto took CUDA device 0",))


@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_is_off_unless_asked_for(machine, tf32):
    make_session(b"", resolve_provider("cuda:1", tf32=tf32))
    assert machine.asked[-1] == (CUDA, {"device_id": 1, "use_tf32": int(tf32)})


@pytest.mark.parametrize("text", ["gpu", "cuda:", "cuda:-1", "CPU ", None])
def test_an_unknown_provider_lists_the_known_ones(text):
    with pytest.raises(ProviderError, match="cpu, cuda, cuda:N, auto"):
        resolve_provider(text)


def test_the_cpu_wheel_never_passes_for_cuda():
    if CUDA in runtime().get_available_providers():
        pytest.skip("this is the GPU wheel")
    with pytest.raises(ProviderError, match="pip install"):
        resolve_provider("cuda")


def test_telemetry_is_turned_off_before_onnxruntime_is_imported():
    code = (
        "import os, sys\n"
        "def watch(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)\n"
        "        os._exit(0)\n"
        "sys.addaudithook(watch)\n"
        "from nanscope.engine.models.providers import runtime\n"
        "runtime()"
    )
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout == "1\n"
