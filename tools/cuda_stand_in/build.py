#!/usr/bin/env python3
"""Build stand-ins for NVIDIA's libraries, on which onnxruntime's CUDA provider starts with no GPU.

Usage: build.py FOLDER
Needs: Linux, gcc, nm, nvcc (for CUDA's headers), and onnxruntime-gpu 1.32 without its extras.
Then run with LD_LIBRARY_PATH=FOLDER.

Allocation, placement and error paths are onnxruntime's own. No kernel runs, so values mean nothing,
and nothing run this way counts as run on a GPU. There is no cuDNN, so Conv fails.
`ctypes.CDLL("libcudart.so.13").report()` prints the bytes, streams and handles held.
To inject a failure, set STAND_IN_MB=N (device memory), STAND_IN_HANDLES=N (cuBLAS handles) or
STAND_IN_OLD_GPU=1 (no kernel image).
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

RUNTIME = "libcudart.so.13"
RUNTIME_SOURCE = Path(__file__).with_name("runtime.c")
DECLARATIONS = "long count(const char *, long); int create_handle(void **);\n"


def installed_provider() -> Path:
    """The CUDA provider's library in this environment."""
    spec = find_spec("onnxruntime")
    if spec and spec.origin:
        library = Path(spec.origin).with_name("capi") / "libonnxruntime_providers_cuda.so"
        if library.exists():
            return library
    sys.exit("the stand-in needs Linux and onnxruntime-gpu, and this Python does not have it")


def wanted_symbols(provider: Path) -> dict[str, set[str]]:
    """The functions that each of NVIDIA's libraries must have."""
    wanted: dict[str, set[str]] = defaultdict(set, {RUNTIME: set(), "libcurand.so.10": set()})
    wanted["libcuda.so.1"] |= {"cuInit", "cuDeviceGetCount"}  # nanscope itself calls these
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", provider], text=True)
    for line in listing.splitlines():
        name, _, library = line.split()[-1].partition("@")
        if re.match(r"_*(cu|nv)", name):
            wanted[library or "libcuda.so.1"].add(name)
    return wanted


def definition(name: str, written: str) -> str:
    """One function in C, unless it is `written` already. Most only report success."""
    if name == "cuDeviceGetCount":
        return f"int {name}(int *devices) {{ *devices = 1; return 0; }}\n"
    if re.fullmatch(r"cublas(Lt)?Create(_v2)?", name):
        return f"int {name}(void **handle) {{ return create_handle(handle); }}\n"
    if re.fullmatch(r"cublas(Lt)?Destroy(_v2)?", name):
        return f'int {name}(void *handle) {{ count("cuBLAS handles", -1); return 0; }}\n'
    return "" if re.search(rf"\b{name}\(", written) else f"int {name}() {{ return 0; }}\n"


def build(folder: Path) -> None:
    provider = installed_provider()
    if missing := [tool for tool in ("gcc", "nm", "nvcc") if not shutil.which(tool)]:
        sys.exit(f"the stand-in cannot be built without {', '.join(missing)}")
    folder.mkdir(parents=True, exist_ok=True)
    written = RUNTIME_SOURCE.read_text()
    with_headers = subprocess.check_output(["nvcc", "-E", RUNTIME_SOURCE], text=True)
    for library, names in wanted_symbols(provider).items():
        start = with_headers if library == RUNTIME else DECLARATIONS
        (folder / "source.c").write_text(start + "".join(definition(n, written) for n in names))
        (folder / "versions").write_text(f"{library} {{ global: *; }};")
        links = [] if library == RUNTIME else ["-L.", f"-l:{RUNTIME}"]
        options = ["-w", "-shared", "-fPIC", f"-Wl,-soname,{library},--version-script,versions"]
        subprocess.run(["gcc", *options, "source.c", "-o", library, *links], cwd=folder, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
