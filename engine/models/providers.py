"""The one way to onnxruntime: importing it, and opening a session on a provider."""

from __future__ import annotations

import os
import re
import zlib
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from ..access import PathLike
from ..errors import ModelError, ProviderError
from . import cuda

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

CPU_PROVIDER = "CPUExecutionProvider"
_FATAL_ONLY = 4
_LEVELS = (
    "ORT_DISABLE_ALL",
    "ORT_ENABLE_BASIC",
    "ORT_ENABLE_EXTENDED",
    "ORT_ENABLE_LAYOUT",
    "ORT_ENABLE_ALL",
)
_OUT_OF_MEMORY = ("bad_alloc", "bad allocation", "Failed to allocate memory")
# What onnxruntime puts before a cause: a status code, or a place in its C++ source.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned |Name:'' |Status Message: "
    r"|\S+\.(?:cc|h|cu|cpp):\d+ .*?\)(?: const)?(?: \[with [^\]]*\])? | ; GPU=.*"
)


class ResourceError(ModelError):
    """onnxruntime could not get the host memory for a run."""


class DeviceError(ProviderError):
    """A GPU or its libraries failed.

    Analyses take a `ModelError` as a fact about the model, and go on. This one ends the command.
    """


@dataclass(frozen=True, slots=True)
class Provider:
    """Where a model really runs, and what the user should be told about that."""

    name: str  # "cpu", "cuda:N", "reference", or another provider's short name
    notes: tuple[str, ...] = ()
    tf32: bool = False
    execution_provider: str = CPU_PROVIDER  # as onnxruntime calls it
    gpu: str | None = None  # the device's own name, on CUDA

    @property
    def is_cuda(self) -> bool:
        return self.execution_provider == cuda.EXECUTION_PROVIDER

    @property
    def uses_cuda(self) -> bool:
        """Whether it needs NVIDIA's libraries, and fails in their words."""
        return self.is_cuda or "tensorrt" in self.name

    @property
    def is_reference(self) -> bool:
        return self.name == "reference"

    @property
    def is_accelerator(self) -> bool:
        """Whether it may leave some nodes to the CPU provider."""
        return self.execution_provider != CPU_PROVIDER

    @property
    def compiles(self) -> bool:
        """Whether it compiles a graph for fixed shapes, as OpenVINO does, and has no kernels."""
        return self.is_accelerator and not self.is_cuda

    @property
    def device(self) -> int:
        return int(self.name.partition(":")[2] or 0)


CPU = Provider("cpu")


@dataclass(frozen=True, slots=True)
class Optimisation:
    """How far onnxruntime rewrites a graph: to a level, and without the optimisers named."""

    level: str = _LEVELS[-1]
    disabled: tuple[str, ...] = ()

    @property
    def code(self) -> str:
        """The Python that asks for it."""
        if self.disabled:
            names = ", ".join(f'"{name}"' for name in self.disabled)
            return f"ort.InferenceSession(path, disabled_optimizers=[{names}])"
        return f"options.graph_optimization_level = ort.GraphOptimizationLevel.{self.level}"


def optimisation_levels() -> list[str]:
    """Those that this onnxruntime has, from none to all."""
    return [level for level in _LEVELS if hasattr(runtime().GraphOptimizationLevel, level)]


@dataclass(frozen=True, slots=True)
class _NativePath:
    """onnxruntime refuses a path as text unless it is UTF-8, and takes bare bytes for a model."""

    path: PathLike

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)


@cache
def runtime() -> Any:
    """The onnxruntime module, with its telemetry off unless the user chose otherwise."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime

        # Whatever it would log as an error, it also raises.
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    except (ImportError, AttributeError) as error:
        raise ProviderError(
            f"onnxruntime does not load ({error}). Its wheels overwrite each other, and removing "
            "one breaks the rest: uninstall them all, then install one (see `nanscope doctor`)"
        ) from error
    return onnxruntime


def make_session(
    path_or_bytes: PathLike | bytes,
    provider: Provider,
    *,
    optimise: bool | Optimisation = True,
    options: SessionOptions | None = None,
    alone: bool = False,
) -> InferenceSession:
    """Open a session that really uses `provider`; with `alone`, for every node.

    A `ModelError` has onnxruntime's as its cause.
    """
    if provider.is_reference:
        raise ProviderError("the reference is not an onnxruntime provider: use cpu, cuda or auto")
    ort = runtime()
    options = ort.SessionOptions() if options is None else options
    options.log_severity_level = _FATAL_ONLY
    if isinstance(optimise, bool):
        optimise = Optimisation() if optimise else Optimisation(_LEVELS[0])
    if optimise.level != _LEVELS[-1]:  # the default
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, optimise.level)
    providers: list[Any] = [] if alone else [CPU_PROVIDER]
    if provider.is_accelerator:
        settings = {"device_id": provider.device, "use_tf32": int(provider.tf32)}
        providers.insert(0, (provider.execution_provider, settings if provider.is_cuda else {}))
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    source = path_or_bytes if isinstance(path_or_bytes, bytes) else _NativePath(path_or_bytes)
    without = {"disabled_optimizers": set(optimise.disabled)} if optimise.disabled else {}
    try:
        session = ort.InferenceSession(
            source, options, providers=providers, enable_fallback=0, **without
        )
    except Exception as error:  # its exceptions share no narrower base
        raise failure("cannot load the model", error, on_cuda=provider.uses_cuda) from error
    session.disable_fallback()  # an older onnxruntime ignores the keyword above
    # When a provider fails to start, onnxruntime only logs that, and carries on with the CPU.
    if provider.execution_provider not in session.get_providers():
        raise ProviderError("onnxruntime fell back to the CPU")
    return session


def tells_placement() -> bool:
    """Whether this onnxruntime can say which provider took each node."""
    return hasattr(runtime().InferenceSession, "get_provider_graph_assignment_info")


def placement(session: InferenceSession) -> list[tuple[str, str, str]]:
    """The name, operator and execution provider of each node, as far as onnxruntime tells."""
    parts = session.get_provider_graph_assignment_info() if tells_placement() else ()
    return [(node.name, node.op_type, part.ep_name) for part in parts for node in part.get_nodes()]


def failure(what: str, error: BaseException, *, on_cuda: bool) -> ModelError | DeviceError:
    """One of onnxruntime's errors as ours, of a class that tells whose fault it is."""
    words = plain_words(error)
    if on_cuda and (known := cuda.explain_error(words)):
        return DeviceError(f"{known.cause} ({words}). {known.remedy}")
    if any(sign in words for sign in _OUT_OF_MEMORY):
        return ResourceError("it ran out of memory")
    return ModelError(f"onnxruntime {what}: {words}")


def seed_next_session(label: object) -> None:
    """A random kernel seeds itself when it is made, from a number that onnxruntime keeps."""
    runtime().set_seed(zlib.crc32(str(label).encode()) >> 1)


def plain_words(error: BaseException) -> str:
    """One of onnxruntime's messages on one line, without status codes and C++ signatures."""
    return _PREAMBLE.sub("", " ".join(str(error).split()))
