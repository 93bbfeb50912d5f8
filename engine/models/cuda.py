"""Loading NVIDIA's libraries, and finding out why CUDA does not work."""

from __future__ import annotations

import ctypes
import io
import os
import re
import sys
from collections.abc import Collection
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

EXECUTION_PROVIDER = "CUDAExecutionProvider"

_INSTALL = '`pip install "onnxruntime-gpu[cuda,cudnn]"`'
_REINSTALL = f"Run `pip uninstall -y onnxruntime onnxruntime-gpu`, then {_INSTALL}"
_UNLOADED = re.compile(r"^Failed to load (.+?): ", re.MULTILINE)
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    remedy: str


_BOTH_WHEELS = Failure(
    "both onnxruntime and onnxruntime-gpu are installed, and they overwrite each other", _REINSTALL
)
_OTHER_FAILURE = Failure("CUDA failed", "Check the driver and the GPU with `nvidia-smi`")

# What onnxruntime says when a node fails, and what that means. The first that matches counts.
# For some of the libraries' statuses it has only the number.
_ERRORS = {
    r"ALLOC_FAILED|CUBLAS failure 3:|CUDA failure 2:|out of memory|Failed to allocate mem": Failure(
        "the GPU ran out of memory",
        "Free some (`nvidia-smi` shows who holds it), or use smaller inputs",
    ),
    r"NoKernelImage|no kernel image|ARCH_MISMATCH|(CUBLAS failure 8|CUDA failure 209):": Failure(
        "this onnxruntime has no code for this generation of GPU",
        "Install an onnxruntime-gpu that was built for it",
    ),
    r"cuDNN is unavailable|libcudnn|cudnn64": Failure(
        "cuDNN does not load", f"Install it with {_INSTALL}"
    ),
    r"(?i)\b(CUDA|CUBLAS|CUDNN|CUFFT|CURAND) (failure|error)": _OTHER_FAILURE,
}


def explain_error(message: str) -> Failure | None:
    """What is wrong with the GPU or its libraries, if an error of onnxruntime's tells."""
    return next((known for sign, known in _ERRORS.items() if re.search(sign, message)), None)


def device_name(ort: Any, device: int) -> str:
    """The GPU's own name, from the CUDA runtime that onnxruntime has loaded."""
    major = str(getattr(ort, "cuda_version", "")).partition(".")[0]
    library = f"cudart64_{major}.dll" if sys.platform == "win32" else f"libcudart.so.{major}"
    properties = ctypes.create_string_buffer(1 << 13)  # a cudaDeviceProp, which starts with it
    with suppress(OSError, AttributeError):
        ctypes.CDLL(library).cudaGetDeviceProperties(properties, device)
    return properties.value.decode(errors="replace") or f"CUDA device {device}"


def load_libraries(ort: Any) -> tuple[str, ...]:
    """Load CUDA and cuDNN, from pip's NVIDIA wheels first. Returns those that did not load."""
    if not hasattr(ort, "preload_dlls"):  # before 1.21, they must be on the library path
        return ()
    # onnxruntime reports a failure only by printing it, which would also spoil `--json`.
    with redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
    paths = _UNLOADED.findall(printed.getvalue())
    return tuple(dict.fromkeys(re.split(r"[\\/]", path)[-1] for path in paths))


def explain_missing_provider(others: Collection[str]) -> Failure:
    """Why this onnxruntime, which has the accelerators in `others`, has no CUDA."""
    if _has_both_wheels():
        return _BOTH_WHEELS
    if others:
        return Failure(
            f"the installed onnxruntime was built for {', '.join(others)}, without CUDA",
            f"Choose that provider, or run {_INSTALL} in another environment",
        )
    return Failure("the installed onnxruntime is the CPU wheel, not onnxruntime-gpu", _REINSTALL)


def explain_failed_start(device: int, unloaded: tuple[str, ...], message: str) -> Failure:
    """Every cause at once, so that nobody installs gigabytes only to learn of the next one."""
    found = []
    if failure := _device_failure(device):
        found.append(failure)
    if unloaded and not explain_error(message):  # an error from CUDA shows that it has loaded
        cause = f"NVIDIA's libraries do not load ({', '.join(unloaded)})"
        found.append(Failure(cause, f"Install the libraries with {_INSTALL}"))
    if _has_both_wheels():
        found.append(_BOTH_WHEELS)
    if not found:
        if (known := explain_error(message)) is _OTHER_FAILURE:
            return Failure(f"its provider failed ({message})", _OTHER_FAILURE.remedy)
        return known or Failure(
            f"its provider did not start ({message})",
            "Check that the driver (`nvidia-smi`) is as new as the CUDA that onnxruntime-gpu was "
            f"built for, and install the matching libraries with {_INSTALL}",
        )
    return Failure(", and ".join(f.cause for f in found), ". ".join(f.remedy for f in found))


def _device_failure(device: int) -> Failure | None:
    advice = "Check what `nvidia-smi` lists, or use the provider cpu"
    try:
        driver = _open_driver()
    except OSError:
        return Failure("no CUDA device was found: NVIDIA's driver is not installed", advice)
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        return Failure(f"NVIDIA's driver does not start (CUDA error {status})", advice)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hint = "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})"
    if count.value == 0:
        return Failure(f"no CUDA device was found{hint}", advice)
    if device >= count.value:
        return Failure(
            f"there is no CUDA device {device}: the last is cuda:{count.value - 1}{hint}", advice
        )
    return None


def _open_driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _has_both_wheels() -> bool:
    return _is_installed("onnxruntime") and _is_installed("onnxruntime-gpu")


def _is_installed(name: str) -> bool:
    return any(True for _ in metadata.distributions(name=name))
