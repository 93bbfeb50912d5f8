"""Install nanscope beside the onnxruntime that is there, such as onnxruntime-gpu, and keep it.

Usage: python tools/install_beside.py [OPTION_OF_PIP_INSTALL ...]

Run it with the Python of that environment. Every build of onnxruntime installs the same files
under another name, so a plain `pip install .` would write the CPU's build over them. It may also
upgrade numpy, which this keeps.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

try:
    import tomllib

    from packaging.requirements import Requirement  # every build of onnxruntime brings it
    from packaging.utils import canonicalize_name
    from packaging.version import Version
except ImportError as error:
    raise SystemExit(
        f"{error}: run this with the Python, 3.11 or newer, that has your build of onnxruntime"
    ) from None

CHECKOUT = Path(__file__).resolve().parents[1]
RUNTIME = "onnxruntime"
# The runtime and the user's own code are built against these.
KEPT = ("numpy", "onnx", "protobuf")


def dependencies() -> dict[str, Requirement]:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return {each.name: each for each in map(Requirement, project["dependencies"])}


def runtime_version() -> str:
    """Asked of a child process: Windows cannot replace a library that this one has loaded."""
    command = [sys.executable, "-c", f"import {RUNTIME}; print({RUNTIME}.__version__)"]
    environment = {"ORT_DISABLE_TELEMETRY": "1", **os.environ}
    answer = subprocess.run(command, capture_output=True, env=environment)
    if answer.returncode:
        cause = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SystemExit(
            f"{RUNTIME} does not load in {sys.executable} ({cause}). Install your build of it "
            "first (again, if another was uninstalled: `pip install --force-reinstall --no-deps "
            "NAME`), or use `pip install .`, which brings the CPU's"
        )
    return answer.stdout.decode(errors="replace").split()[-1]


def constraints(
    needed: Mapping[str, Requirement], installed: Mapping[str, str], of_runtime: Iterable[str]
) -> list[str]:
    """What pip must respect: the runtime's own requirements, and the versions that stay.

    A package that is too old keeps its major version, if that is enough for us.
    """
    own = map(Requirement, of_runtime)
    lines = [
        f"{each.name}{each.specifier}"
        for each in own
        if each.marker is None or each.marker.evaluate({"extra": ""})
    ]
    for name in filter(installed.__contains__, KEPT):
        version, allowed = Version(installed[name]), needed[name].specifier
        if allowed.contains(version, prereleases=True):
            lines.append(f"{name}=={version}")
        elif any(Version(bound.version).major == version.major for bound in allowed):
            lines.append(f"{name}=={version.major}.*")
    return lines


def pip_install(*arguments: str) -> bool:
    return subprocess.run([sys.executable, "-m", "pip", "install", *arguments]).returncode == 0


def main(options: list[str]) -> None:
    if {"-h", "--help"} & {*options}:
        print(__doc__)
        return
    needed = dependencies()
    floor, version = needed.pop(RUNTIME).specifier, runtime_version()
    if not floor.contains(Version(version).base_version):
        raise SystemExit(f"{RUNTIME} is {version}, and nanscope needs {floor}: nothing was changed")
    builds = sorted(set(metadata.packages_distributions().get(RUNTIME, ())))
    if len(builds) > 1:
        raise SystemExit(
            f"{' and '.join(builds)} have overwritten each other's files: run `pip uninstall -y "
            f"{' '.join(builds)}`, and install the one that you want. Nothing was changed"
        )
    installed = {
        canonicalize_name(each.name): each.version
        for each in reversed(list(metadata.distributions()))  # the first on sys.path wins
        if each.name
    }
    of_runtime = [line for build in builds for line in metadata.requires(build) or ()]
    lines = constraints(needed, installed, of_runtime)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "constraints.txt")
        file.write_text("\n".join(lines), encoding="utf-8")
        if not pip_install(*options, "--constraint", str(file), *map(str, needed.values())):
            raise SystemExit(f"pip failed to install the dependencies, under: {', '.join(lines)}")
    if not pip_install(*options, "--no-deps", str(CHECKOUT)):
        raise SystemExit("pip failed to install nanscope itself")
    print(f"Kept {' and '.join(builds) or RUNTIME} {version}. Next: nanscope doctor")


if __name__ == "__main__":
    main(sys.argv[1:])
