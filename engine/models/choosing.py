"""From the provider that a user names to one that is proved to work, or to why it does not."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from ..errors import ModelError, ProviderError
from . import cuda
from .providers import CPU_PROVIDER, Provider, make_session, plain_words, runtime, tells_placement

_CUDA_NAME = re.compile(r"cuda(?::([0-9]{1,4}))?")
_NO_COMPUTE = (CPU_PROVIDER, "AzureExecutionProvider")  # Azure only calls a web service
_ALIASES = {"dml": "directml"}
# One operator for the provider's own kernels, and one each for cuBLAS and cuDNN.
_PROBES = {"Relu": ["x"], "MatMul": ["x", "w"], "Conv": ["x", "w"]}
NO_PLACEMENT = "this onnxruntime cannot tell which nodes fall to the CPU: 1.24 and later can"


def accelerators() -> dict[str, str]:
    """The providers that this onnxruntime was built with, beside the CPU's, by short name."""
    built = runtime().get_available_providers()
    return {_short_name(name): name for name in built if name not in _NO_COMPUTE}


def resolve_provider(text: str, *, tf32: bool = False) -> Provider:
    """The provider that `text` asks for. One that cannot be used is an error with its cause."""
    name = _short_name(str(text))
    if name in ("cpu", "reference"):
        provider = Provider(name)
    elif name == "auto":
        provider = _best()
    elif asked := _CUDA_NAME.fullmatch(name):
        provider = _named_cuda(int(asked.group(1) or 0))
    elif name in (built := accelerators()):
        provider = _other(name, built[name])
    else:
        own = "".join(f", {other}" for other in built if other != "cuda")
        raise ProviderError(
            f"unknown provider {text!r}: this onnxruntime takes cpu, cuda, cuda:N, auto{own} or "
            "reference; another provider needs its vendor's build of onnxruntime"
        )
    notes = list(provider.notes)
    if tf32 and not provider.is_cuda:
        notes.append(f"TF32 exists only on CUDA, so it changes nothing on {provider.name}")
    if provider.is_accelerator and not tells_placement():
        notes.append(NO_PLACEMENT)
    return replace(provider, notes=tuple(notes), tf32=tf32 and provider.is_cuda)


def _short_name(name: str) -> str:
    short = name.lower().removesuffix("executionprovider")
    return _ALIASES.get(short, short)


def _best() -> Provider:
    """CUDA only if all of it works, since nobody asked for it by name."""
    provider, failures = _try_cuda(0)
    if failures:
        (found,) = failures.values()
        return Provider("cpu", (f"auto took the CPU, because {found.cause}",))
    return replace(provider, notes=("auto took CUDA device 0",))


def _named_cuda(device: int) -> Provider:
    """Many models have no convolution, so they may run without cuDNN."""
    provider, failures = _try_cuda(device)
    for operator, found in failures.items():
        if operator != "Conv":
            raise ProviderError(f"CUDA cannot be used, because {found.cause}. {found.remedy}")
        note = f"convolutions fail on this GPU, because {found.cause}. {found.remedy}"
        return replace(provider, notes=(note,))
    return provider


def _try_cuda(device: int) -> tuple[Provider, dict[str, cuda.Failure]]:
    """The provider, and why the first probe that fails on it does so."""
    provider = Provider(f"cuda:{device}", execution_provider=cuda.EXECUTION_PROVIDER)
    if "cuda" not in (built := accelerators()):
        return provider, {"": cuda.explain_missing_provider(built)}
    unloaded, failures = cuda.load_libraries(runtime()), {}
    for operator in _PROBES:
        if message := _probe(provider, operator):
            failures[operator] = cuda.explain_failed_start(device, unloaded, message)
            break
    return replace(provider, gpu=cuda.device_name(runtime(), device)), failures


def _other(name: str, execution_provider: str) -> Provider:
    """Such a provider takes only the operators that it likes, so one probe that runs is proof."""
    provider = Provider(name, execution_provider=execution_provider)
    if provider.uses_cuda:
        cuda.load_libraries(runtime())
    messages = []
    for operator in _PROBES:
        if not (message := _probe(provider, operator)):
            return provider
        messages.append(message)
    raise ProviderError(
        f"{name} cannot be used: it runs none of {', '.join(_PROBES)} ({messages[0]}). "
        "Check that its own libraries are installed, and its device is there"
    )


def _probe(provider: Provider, operator: str) -> str | None:
    """Why one small node does not run on the provider itself; None if it does."""
    # The dashboard's server imports this module, and does without onnx.
    from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

    from .runtime import run_session

    ones = np.ones((1, 1, 2, 2), np.float32)
    node = helper.make_node(operator, _PROBES[operator], ["y"])
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ones.shape)
    weights = [numpy_helper.from_array(ones, name) for name in node.input[1:]]
    graph = helper.make_graph([node], "probe", [x], [ValueInfoProto(name="y")], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    try:
        run_session(make_session(model.SerializeToString(), provider, alone=True), {"x": ones})
    except (ModelError, ProviderError) as error:
        words = plain_words(error.__cause__ or error)
        return "it did not start, or left the node to the CPU" if "to CPU EP" in words else words
    return None
