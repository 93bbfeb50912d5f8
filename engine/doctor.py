"""`nanscope doctor`: what is installed, which providers run, and what is wrong.

A broken library may crash the process that imports it, so each is tried in the worker.
"""

import json
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import TypeVar

from packaging.requirements import Requirement

from .errors import NanscopeError
from .execution.worker import Worker
from .version import VERSION
from .wording import first_line, printable

T = TypeVar("T")
_LIBRARIES = ("numpy", "ml_dtypes", "onnx", "onnxruntime", "bokeh", "panel", "holoviews")
_PATIENCE = 120.0  # seconds; a provider may compile its probe


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The state of an install."""

    versions: Mapping[str, str]
    system: str
    architecture: str
    providers: Mapping[str, str]  # those that run, each with its device's name if that is known
    problems: tuple[str, ...]
    warnings: tuple[str, ...]  # what costs only one feature

    def to_json(self) -> str:
        return json.dumps({"format": 1, "command": "doctor", **asdict(self)}, indent=2)

    def __str__(self) -> str:
        usable = [f"{name} ({gpu})" if gpu else name for name, gpu in self.providers.items()]
        rows = {
            **self.versions,
            "machine": f"{self.system} on {self.architecture}",
            "providers": ", ".join(usable) or "none",
        }
        lines = [
            "PROBLEMS  the install needs mending" if self.problems else "OK  the install works",
            "",
            *(f"  {name:<{max(map(len, rows))}}  {value}" for name, value in rows.items()),
            *[""] * bool(self.problems or self.warnings),
            *(f"  problem: {problem}" for problem in self.problems),
            *(f"  warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(map(printable, lines))


def examine() -> Diagnosis:
    """Read what is installed, import each library, and run a small model on each provider."""
    wheels = _runtime_wheels()
    versions = {"nanscope": VERSION, "python": f"{platform.python_version()} ({sys.executable})"}
    problems = [*_unmet_requirements(wheels), *_clashing_wheels(wheels)]
    providers: dict[str, str] = {}
    warnings: list[str] = []
    with closing(Worker()) as worker:

        def attempt(task: Callable[[], T], what: str, notices: list[str] = problems) -> T | None:
            try:
                return worker.call(task, timeout=_PATIENCE)
            except NanscopeError as error:
                notices.append(f"{what}: {error}")
                return None

        for name in _LIBRARIES:
            loaded = find_spec(name) and attempt(partial(_version, name), f"{name} does not load")
            versions[name] = loaded or "missing"
        if wheels and not find_spec("onnxruntime"):
            problems.append(f"the files of {' and '.join(wheels)} are gone")
        if len(wheels) == 1 and versions["onnxruntime"] == "missing":
            ((wheel, version),) = wheels.items()
            problems.append(
                "uninstalling one build of onnxruntime breaks the others: "
                f"run `pip install --force-reinstall --no-deps {wheel}=={version}`"
            )
        if wheels.keys() - {"onnxruntime"}:
            versions["onnxruntime"] += f" (from {' and '.join(wheels)})"
        if all("missing" not in versions[name] for name in ("numpy", "onnx", "onnxruntime")):
            for name in attempt(_built_providers, "onnxruntime is damaged") or ():
                # onnxruntime-gpu lists TensorRT too, whose libraries few people install.
                notices = warnings if "tensorrt" in name else problems
                if tried := attempt(partial(_try_provider, name), f"provider {name}", notices):
                    providers[name], notes = tried
                    warnings += notes
            providers["reference"] = ""
    return Diagnosis(
        versions,
        platform.system(),
        platform.machine(),
        providers,
        tuple(problems),
        tuple(dict.fromkeys(warnings)),
    )


def _runtime_wheels() -> dict[str, str]:
    """The version of each installed build of onnxruntime, by its distribution's name."""
    names = metadata.packages_distributions().get("onnxruntime", ())
    return {name: metadata.version(name) for name in sorted(names)}


def _clashing_wheels(wheels: Mapping[str, str]) -> Iterator[str]:
    if len(wheels) > 1:
        yield (
            f"{' and '.join(wheels)} are installed together, and overwrite each other's files: "
            f"run `pip uninstall -y {' '.join(wheels)}`, then install the one that you want"
        )


def _unmet_requirements(wheels: Mapping[str, str]) -> Iterator[str]:
    """Any vendor's build stands for onnxruntime."""
    declared = list(_LIBRARIES)
    with suppress(metadata.PackageNotFoundError):  # a checkout on the path declares nothing
        declared = metadata.requires("nanscope") or declared
    for needed in map(Requirement, declared):
        if needed.marker is not None and not needed.marker.evaluate({"extra": ""}):
            continue
        for name in wheels if wheels and needed.name == "onnxruntime" else [needed.name]:
            remedy = f'run `pip install "{name}{needed.specifier}"`'
            try:
                version = metadata.version(name)
            except metadata.PackageNotFoundError:
                yield f"{name} is not installed: {remedy}"
                continue
            if not needed.specifier.contains(version, prereleases=True):
                yield f"{name} {version} is not a version that nanscope supports: {remedy}"


def _version(library: str) -> str:
    try:
        if library == "onnxruntime":
            from .models.providers import runtime

            return str(runtime().__version__)
        return str(import_module(library).__version__)
    except Exception as error:  # a library built for another numpy raises all kinds
        raise NanscopeError(first_line(error.__cause__ or error)) from error


def _built_providers() -> list[str]:
    from .models.choosing import accelerators

    return ["cpu", *accelerators()]


def _try_provider(name: str) -> tuple[str, tuple[str, ...]]:
    """The device's name, and the provider's warnings."""
    import numpy as np
    from onnx import parser

    from .models.choosing import resolve_provider
    from .models.providers import make_session
    from .models.runtime import run_session

    provider = resolve_provider(name)
    text = '<ir_version: 8, opset_import: ["": 14]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    session = make_session(parser.parse_model(text).SerializeToString(), provider)
    run_session(session, {"x": np.ones(2, np.float32)})
    return provider.gpu or "", provider.notes
