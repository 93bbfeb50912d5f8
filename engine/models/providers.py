"""The one way to onnxruntime: importing it, choosing a provider and opening a session."""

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

_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
_CUDA_NAME = re.compile(r"cuda(?::([0-9]{1,4}))?")
# What onnxruntime puts before a cause: a status code, or a place in its C++ source.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned |Name:'' |Status Message: "
    r"|\S+\.(?:cc|h|cu|cpp):\d+ .*?\)(?: const)?(?: \[with [^\]]*\])? "
)


@dataclass(frozen=True, slots=True)
class Provider:
    """Where a model really runs, and what the user should be told about that."""

    name: str  # "cpu", "cuda:N" or "reference"
    notes: tuple[str, ...] = ()
    tf32: bool = False

    @property
    def is_cuda(self) -> bool:
        return self.name.startswith("cuda")

    @property
    def is_reference(self) -> bool:
        return self.name == "reference"

    @property
    def device(self) -> int:
        return int(self.name.partition(":")[2] or 0)


CPU = Provider("cpu")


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
            f"onnxruntime does not load ({error}). Removing one of its two wheels breaks the "
            "other: run `pip uninstall -y onnxruntime onnxruntime-gpu`, then install one of them"
        ) from error
    return onnxruntime


def resolve_provider(text: str, *, tf32: bool = False) -> Provider:
    """The provider that `text` asks for. CUDA is proved to work, or is an error with its cause."""
    if text in ("cpu", "reference"):
        notes = (f"TF32 exists only on CUDA, so it changes nothing on {text}",) if tf32 else ()
        return Provider(text, notes)
    if text == "auto":
        if failure := _cuda_failure(0):
            return Provider("cpu", (f"auto took the CPU, because {failure.cause}",))
        return Provider("cuda:0", ("auto took CUDA device 0",), tf32)
    asked = _CUDA_NAME.fullmatch(str(text))
    if asked is None:
        raise ProviderError(f"unknown provider {text!r}: use cpu, cuda, cuda:N, auto or reference")
    device = int(asked.group(1) or 0)
    if failure := _cuda_failure(device):
        raise ProviderError(f"CUDA cannot be used, because {failure.cause}. {failure.remedy}")
    return Provider(f"cuda:{device}", tf32=tf32)


def make_session(
    path_or_bytes: PathLike | bytes,
    provider: Provider,
    *,
    optimise: bool = True,
    options: SessionOptions | None = None,
) -> InferenceSession:
    """Open a session that really uses `provider`. A `ModelError` has onnxruntime's as its cause."""
    if provider.is_reference:
        raise ProviderError("the reference is not an onnxruntime provider: use cpu, cuda or auto")
    ort = runtime()
    options = ort.SessionOptions() if options is None else options
    options.log_severity_level = _FATAL_ONLY
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers: list[Any] = [_CPU]
    if provider.is_cuda:
        settings = {"device_id": provider.device, "use_tf32": int(provider.tf32)}
        providers.insert(0, (cuda.EXECUTION_PROVIDER, settings))
    source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
    try:
        session = ort.InferenceSession(source, options, providers=providers, enable_fallback=0)
    except Exception as error:  # its exceptions share no narrower base
        raise ModelError(f"onnxruntime cannot load the model: {plain_words(error)}") from error
    # When CUDA fails to start, onnxruntime only logs that, and carries on with the CPU.
    if provider.is_cuda and cuda.EXECUTION_PROVIDER not in session.get_providers():
        raise ProviderError("onnxruntime fell back to the CPU")
    return session


def seed_next_session(label: object) -> None:
    """A random kernel seeds itself when it is made, from a number that onnxruntime keeps."""
    runtime().set_seed(zlib.crc32(str(label).encode()) >> 1)


def plain_words(error: BaseException) -> str:
    """One of onnxruntime's messages on one line, without status codes and C++ signatures."""
    return _PREAMBLE.sub("", " ".join(str(error).split()))


def _cuda_failure(device: int) -> cuda.Failure | None:
    ort = runtime()
    if cuda.EXECUTION_PROVIDER not in ort.get_available_providers():
        return cuda.explain_missing_provider()
    unloaded = cuda.load_libraries(ort)
    try:
        make_session(cuda.probe_model(), Provider(f"cuda:{device}"))
    except (ModelError, ProviderError) as error:
        return cuda.explain_failed_start(device, unloaded, plain_words(error.__cause__ or error))
    return None
