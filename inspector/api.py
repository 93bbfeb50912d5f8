"""The commands as functions. Models run in a child process, which stays warm for a minute."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypedDict, TypeVar, Unpack, cast

from nanscope.engine.access import PathLike, named_path
from nanscope.engine.errors import UsageError
from nanscope.engine.models.job import Job, ModelSource
from nanscope.engine.tensors.arrays import as_array

from .progress import file_progress, model_progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from nanscope.engine.analysis.diff.report import DiffReport
    from nanscope.engine.analysis.fix.report import FixReport
    from nanscope.engine.analysis.run.report import RunReport
    from nanscope.engine.analysis.scan.report import ScanReport
    from nanscope.engine.analysis.trace.report import TraceReport
    from nanscope.engine.watch.watching import Watch

_R = TypeVar("_R")
_P = ParamSpec("_P")
_InputSet: TypeAlias = Mapping[str, Any] | PathLike
_Inputs: TypeAlias = _InputSet | Iterable[_InputSet] | None


class _ModelKeywords(TypedDict, total=False):
    """The keywords of every function that runs a model, named as the command line's flags are."""

    feed: Mapping[str, PathLike]
    dim: Mapping[str, int]
    seed: int
    timeout: float | None
    provider: str
    loose_dims: bool
    no_generate: bool
    outputs: str | Iterable[str]
    steps: int | None
    carry: Mapping[str, str]


class _PrecisionKeywords(_ModelKeywords, total=False):
    """Those, and the one that `run` names in its signature."""

    tf32: bool


def scan_files(
    paths: PathLike | Iterable[PathLike],
    *,
    fail_fast: bool = False,
    dtype: str | None = None,
    shape: Sequence[int] | str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    empty_rows: str | None = None,
    executor: Executor | None = None,
) -> ScanReport:
    """Count and locate NaN and Inf in files and folders, in constant memory."""
    from nanscope.engine.analysis.scan import command

    with file_progress() as progress:
        return command.scan_files(
            paths,
            fail_fast=fail_fast,
            dtype=dtype,
            shape=shape,
            delimiter=delimiter,
            decimal=decimal,
            skip_rows=skip_rows,
            encoding=encoding,
            empty_rows=empty_rows,
            executor=executor,
            progress=progress,
        )


def run(
    model: ModelSource,
    inputs: _Inputs = None,
    *,
    no_check: bool = False,
    every_node: bool = False,
    tolerance: float | None = None,
    tf32: bool = False,
    save: PathLike | None = None,
    repro: PathLike | None = None,
    force: bool = False,
    expect: object = None,
    **options: Unpack[_ModelKeywords],
) -> RunReport:
    """Run a model with its shapes checked, and compare its outputs with the reference's.

    `expect` adds your own outputs to the comparison: a path, a dict of arrays, a lone array, a
    list of the outputs in order, or a list with one of those for each input set.
    """
    from nanscope.engine.analysis.run.command import RunCommand

    command = RunCommand(
        _job(model, inputs, {**options, "tf32": tf32}),
        check=not no_check,
        every_node=every_node,
        tolerance=tolerance,
        save=_target(save, "save"),
        repro=_target(repro, "repro"),
        force=force,
        expect=_expected(expect),
    )
    return _in_worker(command.run, options)


def trace(
    model: ModelSource,
    inputs: _Inputs = None,
    *,
    as_: str | None = None,
    repro: PathLike | None = None,
    all: bool = False,
    **options: Unpack[_PrecisionKeywords],
) -> TraceReport:
    """Find where each NaN and Inf is born, why, and what becomes of it.

    `as_="float16"` or `"bfloat16"` traces a float32 model as if it had been converted.
    `all` makes the text list every origin.
    """
    from nanscope.engine.analysis.trace.command import TraceCommand

    command = TraceCommand(_job(model, inputs, options), as_, _target(repro, "repro"), all)
    return _in_worker(command.run, options)


def diff(
    a: ModelSource | Mapping[str, Any],
    b: ModelSource | Mapping[str, Any],
    inputs: _Inputs = None,
    *,
    tolerance: float | None = None,
    **options: Unpack[_PrecisionKeywords],
) -> DiffReport:
    """Compare two models on the same inputs, or two sets of tensors name by name."""
    from nanscope.engine.analysis.diff.command import DiffCommand

    if any(hasattr(side, "shape") for side in (a, b)):
        raise UsageError("diff compares arrays by name: pass {'x': a} and {'x': b}")
    return _in_worker(DiffCommand(_job(a, inputs, options), _source(b), tolerance).run, options)


def fix(
    model: ModelSource,
    inputs: _Inputs = None,
    *,
    output: PathLike | None = None,
    tolerance: float = 0.01,
    margin: float = 64,
    quantised: ModelSource | None = None,
    force: bool = False,
    **options: Unpack[_PrecisionKeywords],
) -> FixReport:
    """Make a mixed-precision model, verify it, and only then write it to `output`.

    With `quantised`, a quantised copy of the model, put as little of that back in float as will do.
    """
    from nanscope.engine.analysis.fix.command import FixCommand

    job, target = _job(model, inputs, options), _target(output, "output")
    copy = None if quantised is None else _source(quantised)
    return _in_worker(FixCommand(job, target, tolerance, margin, force, copy).run, options)


def watch(model: Any = None, *, stop: bool = True, from_step: int = 0) -> Watch:
    """A context in which every PyTorch operator and onnxruntime session is watched.

    At the first harmful NaN or Inf it raises a `NonFiniteError` with a `.report`. With
    `stop=False` the program goes on, and the context has the `.report`. `model` names the modules.
    """
    from nanscope.engine.watch.report import WatchReport
    from nanscope.engine.watch.watching import Watch

    return Watch(model, stop=WatchReport.error if stop else None, from_step=from_step)


def guard(model: Any, optimiser: Any = None) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Decorate a training step, to check it cheaply and replay it under `watch` if it fails."""
    from nanscope.engine.watch.torch_support import needing_private_parts
    from nanscope.engine.watch.watching import check_model

    check_model(model)
    with needing_private_parts():
        from nanscope.engine.watch.pytorch.guard import Guard

    return Guard(model, optimiser).decorate


def _job(model: object, inputs: _Inputs, options: _PrecisionKeywords) -> Job:
    if unknown := options.keys() - _PrecisionKeywords.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    source, generates = _source(model), not options.get("no_generate", False)
    # One at a time, and copied where a loader may fill the same buffers again.
    copies = not isinstance(inputs, list | tuple | Mapping)
    sets = tuple(deepcopy(one) if copies else one for one in map(_input_set, _listed(inputs)))
    if inputs is not None and not sets and generates:
        warnings.warn(
            "`inputs` holds no input set, so the inputs are generated: pass None if that is "
            "meant, or no_generate=True to make it an error",
            stacklevel=3,
        )
    return Job(
        source,
        sets,
        generates=generates,
        outputs=_patterns(options.get("outputs")),
        steps=options.get("steps"),
        carry=dict(_pairs(options, "carry")),
        feeds={name: _path(file, f"feed[{name!r}]") for name, file in _pairs(options, "feed")},
        dims=dict(_pairs(options, "dim")),
        seed=options.get("seed", 0),
        provider=options.get("provider", "cpu"),
        loose_dims=options.get("loose_dims", False),
        tf32=options.get("tf32", False),
    )


def _in_worker(task: Callable[[], _R], options: _ModelKeywords) -> _R:
    from nanscope.engine.execution.worker import DEFAULT_TIMEOUT, shared_worker

    with model_progress() as progress:
        timeout = options.get("timeout", DEFAULT_TIMEOUT)
        return shared_worker().call(task, timeout=timeout, progress=progress)


def _pairs(options: Mapping[str, object], keyword: str) -> Iterable[tuple[str, Any]]:
    given = options.get(keyword)
    if not isinstance(given, Mapping | None):
        raise UsageError(f"{keyword} takes a dict by name, not {type(given).__name__}")
    return (given or {}).items()


def _patterns(given: object) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    patterns = () if given is None else tuple(cast("Any", given)) if several else (given,)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise UsageError(f"outputs takes a name or pattern, or a list of those, not {given!r}")
    return patterns


def _path(path: object, keyword: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"{keyword} takes a path, not {type(path).__name__}")
    return named_path(path)


def _target(path: PathLike | None, keyword: str) -> Path | None:
    return None if path is None else _path(path, keyword)


def _source(source: object) -> Any:
    if isinstance(source, str | os.PathLike | Mapping):
        return _input_set(source)
    if isinstance(source, bytes) or type(source).__name__ == "ModelProto":
        return source
    raise UsageError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")


def _listed(inputs: _Inputs) -> Iterable[object]:
    if inputs is None:
        return []
    if isinstance(inputs, str | bytes | os.PathLike | Mapping) or hasattr(inputs, "__array__"):
        return [inputs]
    try:
        return iter(inputs)  # a dataset may have only __getitem__
    except TypeError:
        return [inputs]


def _input_set(source: object) -> Path | dict[str, Any]:
    if isinstance(source, str | os.PathLike):
        return named_path(source)
    if isinstance(source, Mapping):
        return {name: _portable(value) for name, value in source.items()}
    raise UsageError(
        f"inputs are a dict of arrays by name, a path, or a list of those, "
        f"not {type(source).__name__}"
    )


def _expected(given: object) -> object:
    """`expect` with its file names as paths. A list of text is labels, unless it names files."""
    if isinstance(given, str | os.PathLike):
        return named_path(given)
    if isinstance(given, list | tuple) and any(map(_names_file, given)):
        return [_expected(item) for item in given]
    return _answer(given)


def _names_file(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return Path(item).suffix[1:].isalpha() or (os.sep in item and Path(item).is_dir())


def _answer(value: Any) -> object:
    """An expected value without its framework. Unlike an input, it may be a column of text."""
    if isinstance(value, Mapping):
        return {key: _answer(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_answer(item) for item in value]
    return _portable(value.to_numpy() if hasattr(value, "to_numpy") else value)


def _portable(value: object) -> object:
    """A framework's tensor as an array, so that the worker need not import the framework."""
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    is_plain = type(value).__module__ in ("builtins", "numpy")
    return value if is_plain else as_array(value)
