"""A job's input sets: read, checked against the model, and completed with generated values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np

from ..errors import ShapeError, UsageError
from ..files.sources import passed_over_note
from ..onnx.model import Model
from ..tensors.values import Value, holds_values
from ..wording import some
from .axes import Bindings, format_dims
from .generation import generate_inputs
from .input_files import read_feed, read_set
from .job import Job
from .set_paths import input_paths
from .signature import Signature, read_signature, suggest
from .validation import check_inputs

_CACHE = re.compile("past|cache", re.IGNORECASE)
_LONGEST_SHAPE = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class InputSet:
    """A value for each input of a model, and where the values came from."""

    label: str
    values: dict[str, Value]  # every input, and the initializers that the user overrides
    generated: tuple[str, ...]
    warnings: tuple[str, ...]
    files: tuple[str, ...]
    bindings: Bindings
    empty: tuple[str, ...] = ()  # the inputs without values, but for caches, which start so
    step: int = 0  # from 1 on, the values are those that `--steps` has carried

    @property
    def place(self) -> str:
        """The label, with the step if there has been one before."""
        return f"{self.label} at step {self.step}" if self.step else self.label

    @property
    def present(self) -> list[Value]:
        """The values, less those of optional inputs that are left out."""
        return [value for value in self.values.values() if value is not None]

    def with_advice(self, failure: str) -> str:
        """A failure's message, and what to do if inputs that we generated may be at fault."""
        shapes = [
            f"{name} {format_dims(getattr(self.values[name], 'shape', None))}"
            for name in self.generated
        ]
        advice = (
            f"generated inputs may not suit the model ({some(shapes, 3)}): use --dim or --inputs"
        )
        return f"{failure}; {advice}" if shapes else failure

    @property
    def is_empty(self) -> bool:
        """Whether there are inputs, and no data among them.

        Beside an empty batch, a scalar or a shape is no data, and nor is what we made up.
        """
        if not self.empty:
            return bool(self.present) and not holds_values(self.present)
        made_up = () if set(self.empty) <= set(self.generated) else self.generated
        rest = (x for name, x in self.values.items() if name not in made_up and x is not None)
        return not holds_values(x for x in rest if not _is_setting(x))


def _is_setting(value: Value) -> bool:
    if not isinstance(value, np.ndarray) or value.ndim > 1:
        return False
    return value.size == 1 or (value.dtype == np.int64 and value.size <= _LONGEST_SHAPE)


def _empty_inputs(model: Model, values: Mapping[str, Value]) -> tuple[str, ...]:
    """A cache is known by the Concat that extends it, or else by its name."""
    empty = [name for name, x in values.items() if isinstance(x, np.ndarray) and not x.size]
    nodes = (node for graph in model.graph.walk() for node in graph.nodes) if empty else ()
    extended = {name for node in nodes if node.standard_op == "Concat" for name in node.inputs}
    return tuple(name for name in empty if name not in extended and not _CACHE.search(name))


def input_sets(model: Model, job: Job) -> list[InputSet]:
    """At least one set. All are checked before any is run."""
    signature = read_signature(model.proto.graph)
    _check_options(signature, job)
    fed = {
        name: read_feed(Path(path), signature.input(name), job.policy)
        for name, path in job.feeds.items()
    }
    sets = []
    passed_over: list[Path] = []
    sources = list(_sources(job, signature, passed_over))
    unread = (f"--inputs {passed_over_note(passed_over, 3)}",) * bool(passed_over)
    for label, source in sources or [("fed" if fed else "generated", {})]:
        origins = (source, *job.feeds.values())
        files = [str(path) for path in origins if not isinstance(path, Mapping)]
        try:
            given = read_set(source, signature, job.policy) if isinstance(source, Path) else source
            one = _complete(model, signature, job, label, {**given, **fed}, tuple(files))
        except ShapeError as error:
            if isinstance(source, Path) or len(job.inputs) > 1:
                raise ShapeError(f"{label}: {error}") from error
            raise
        if replaced := some([repr(name) for name in fed if name in given], 3):
            warning = f"--feed replaces {replaced}, so the values in {label} were not used for it"
            label = f"{label} with {replaced} replaced"
            one = replace(one, label=label, warnings=(warning, *one.warnings))
        sets.append(replace(one, warnings=(*one.warnings, *unread)))
    return sets


def _sources(
    job: Job, signature: Signature, passed_over: list[Path]
) -> Iterator[tuple[str, Path | Mapping[str, object]]]:
    for number, source in enumerate(job.inputs, 1):
        if isinstance(source, Mapping):
            yield f"set {number}", source
        else:
            paths = input_paths(Path(source), signature, job.policy, passed_over)
            yield from ((str(path), path) for path in paths)


def _check_options(signature: Signature, job: Job) -> None:
    if not isinstance(job.seed, Integral) or job.seed < 0:
        raise UsageError(f"the seed must be a whole number from 0 up, not {job.seed!r}")
    if job.steps is not None and (not isinstance(job.steps, Integral) or job.steps < 1):
        raise UsageError(f"--steps must be a whole number from 1 up, not {job.steps!r}")
    if job.carry and job.steps is None:
        raise UsageError("--carry needs --steps, to say how often the model runs")
    for name, size in job.dims.items():
        if name not in signature.dimension_names:
            hint = suggest(name, signature.dimension_names, noun="named dimension")
            raise UsageError(f"the model's inputs have no dimension {name!r}: {hint}")
        if not isinstance(size, Integral) or size < 0:
            raise UsageError(f"dimension {name!r} must be a whole number from 0 up, not {size!r}")


def _complete(
    model: Model,
    signature: Signature,
    job: Job,
    label: str,
    given: Mapping[str, object],
    files: tuple[str, ...],
) -> InputSet:
    checked = check_inputs(signature, given, loose_dims=job.loose_dims)
    for name, bound in checked.bindings.items():
        if job.dims.get(name, bound.size) != bound.size:
            asked = f"--dim makes {name!r} {job.dims[name]}"
            message = f"{asked}, but {bound.source} made it {bound.size}"
            if not job.loose_dims:
                raise ShapeError(message)
            checked.warnings.append(message)
    absent = [declared for declared in signature.inputs if declared.name not in given]
    missing = [declared for declared in absent if not declared.optional]
    if missing and not job.generates:
        names = some([f"{declared.name!r} ({declared})" for declared in missing], 3)
        raise ShapeError(f"--no-generate was given, and there is no value for input {names}")
    sizes = {name: bound.size for name, bound in checked.bindings.items()}
    sizes |= {name: int(size) for name, size in job.dims.items()}
    generated: dict[str, Value] = {}
    if missing:
        generated = generate_inputs(model.proto.graph, missing, checked.values, sizes, job.seed)
    values = {declared.name: None for declared in absent} | checked.values | generated
    one = InputSet(
        label=label,
        values=values,
        generated=tuple(generated),
        warnings=tuple(checked.warnings),
        files=files,
        bindings=check_inputs(signature, values, loose_dims=True).bindings,
        empty=_empty_inputs(model, values),
    )
    if 0 in job.dims.values() and one.is_empty:
        raise UsageError("a dimension of 0 leaves every input empty: choose a larger size")
    return one
