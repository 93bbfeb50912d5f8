"""The user's own outputs: reading them, and giving each array to an output of a run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ...access import AccessPolicy
from ...errors import FileError, UsageError
from ...files.reading import is_onnx_model, read_arrays
from ...models.axes import format_dims
from ...models.input_files import stored_outputs
from ...models.inputs import InputSet
from ...models.set_paths import output_paths
from ...models.signature import Signature
from ...onnx.model import Model
from ...tensors.dtypes import is_numeric
from ...tensors.values import Value, leaves
from ...wording import counted, some

_IN_SET = re.compile(r"set([1-9]\d*)/(.+)", re.DOTALL)
_POSITION = re.compile(r"(?:arr_|output_)?(\d{1,9})|\[(\d{1,9})\]")
_IN_MEMORY = "`expect`"


@dataclass(frozen=True, slots=True)
class Expected:
    """What one input set should give, under the user's names."""

    label: str
    values: Mapping[str, Any]
    files: tuple[str, ...] = ()


@dataclass(slots=True)
class Matched:
    """Those values by the names of a run's arrays."""

    label: str
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    misfits: dict[str, str] = field(default_factory=dict)  # why an array cannot be what is expected
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_expected(
    given: object, sets: Sequence[InputSet], signature: Signature, policy: AccessPolicy
) -> tuple[list[Expected | None], list[str]]:
    """What is expected of each set, and warnings. With nothing given, test data has its own."""
    if given is None:
        return _stored(sets, signature, policy)
    items = given if isinstance(given, list) and _is_one_each(given, len(sets)) else [given]
    paths = [output_paths(x, len(sets), policy) if isinstance(x, Path) else [x] for x in items]
    found = [_read(item, signature, policy) for several in paths for item in several]
    if len(found) > 1 and len(sets) == 1:
        found = [_joined(found)]
    if len(found) == 1 and (by_set := _by_set(found[0], len(sets), signature)):
        bare = [one.label for one, part in zip(sets, by_set, strict=True) if part is None]
        return by_set, [f"{found[0].label} holds nothing for {some(bare)}"] * bool(bare)
    if len(found) != len(sets):
        raise UsageError(
            f"there are {len(sets)} input sets, and expected outputs for {len(found)}: repeat "
            "--expect for each set, or name the arrays set1/NAME, set2/NAME…, as --save does"
        )
    return [*found], []


def _stored(
    sets: Sequence[InputSet], signature: Signature, policy: AccessPolicy
) -> tuple[list[Expected | None], list[str]]:
    found: list[Expected | None] = []
    warnings = []
    for one in sets:
        values = stored_outputs(Path(one.files[0]), signature, policy) if one.files else {}
        if values and (one.generated or one.label != one.files[0]):
            values = {}
            warnings.append(
                f"the outputs stored in {one.files[0]} were not compared, as some inputs were "
                "generated or replaced"
            )
        found.append(Expected(Path(one.files[0]).resolve().name, values) if values else None)
    return found, warnings


def _is_one_each(items: list[Any], sets: int) -> bool:
    """Whether a list holds expectations, and is not one: outputs in order, or rows of a table."""
    if items and all(isinstance(item, Path) for item in items):
        return True
    return len(items) == sets and (sets > 1 or _is_named(items[0]))


def _is_named(item: object) -> bool:
    """Whether it is a dict of outputs, and not a row of a classifier's scores."""
    score = float | np.floating
    return isinstance(item, Mapping) and not all(isinstance(x, score) for x in item.values())


def _read(item: object, signature: Signature, policy: AccessPolicy) -> Expected:
    if isinstance(item, Path):
        if is_onnx_model(policy.check(item), policy=policy):
            raise FileError(f"{item} is a model, not its outputs: `nanscope diff` compares models")
        values = stored_outputs(item, signature, policy) or read_arrays(item, policy=policy)
        return Expected(item.name or str(item), values, (str(item),))
    if isinstance(item, Mapping):
        return Expected(_IN_MEMORY, {str(name): value for name, value in item.items()})
    is_sequence = len(signature.outputs) == 1 and signature.outputs[0].kind.name == "SEQUENCE"
    if isinstance(item, list) and not is_sequence and any(isinstance(x, np.ndarray) for x in item):
        return Expected(_IN_MEMORY, {f"arr_{index}": value for index, value in enumerate(item)})
    return Expected(_IN_MEMORY, {"arr_0": item})


def _joined(parts: Sequence[Expected]) -> Expected:
    values: dict[str, Any] = {}
    for part in parts:
        if twice := values.keys() & part.values.keys():
            raise UsageError(f"{part.label} gives {min(twice)!r} again, for the only input set")
        values |= part.values
    files = tuple(file for part in parts for file in part.files)
    return Expected(some([part.label for part in parts]), values, files)


def _by_set(expected: Expected, count: int, signature: Signature) -> list[Expected | None]:
    """The parts of what --save writes for several sets; none if it is something else."""
    outputs = {declared.name for declared in signature.outputs}
    parts: dict[int, dict[str, Any]] = {}
    for name, value in expected.values.items():
        if name in outputs or not (found := _IN_SET.fullmatch(name)):
            return []
        parts.setdefault(int(found[1]), {})[found[2]] = value
    if max(parts, default=0) > count:
        raise UsageError(
            f"{expected.label} holds outputs for set {max(parts)}, but the run has "
            f"{counted(count, 'input set')}"
        )
    return [
        Expected(f"set{n}/ of {expected.label}", parts[n], expected.files) if n in parts else None
        for n in range(1, count + 1 if parts else 0)
    ]


def match(
    expected: Expected, model: Model, inputs: InputSet, plain: Mapping[str, Value]
) -> Matched:
    """Give each expected value to an output: by name, else by position, else by being alone."""
    parts = {name: dict(leaves(name, value)) for name, value in plain.items()}
    arrays = {leaf: array for part in parts.values() for leaf, array in part.items()}
    names = [name for name in expected.values if name in plain or name not in inputs.values]
    matched, order = Matched(expected.label), list(plain)
    targets: dict[str, str] = {}
    for name in names:
        position = _position(name)
        if name in plain or name in arrays:
            target = name
        elif len(names) == 1 and (position is None or name == "arr_0" or len(order) == 1):
            target = _only_fit(expected, name, parts)
            if len(order) > 1:
                matched.notes.append(f"{expected.label} was taken for {target!r}, by its shape")
        elif position is not None and position < len(order):
            target = order[position]
        elif position and not any(_position(other) == 0 for other in names):
            raise UsageError(
                f"{expected.label}: {name!r} is past the model's {counted(len(order), 'output')}, "
                "which count from 0: name the arrays after the outputs"
            )
        else:
            matched.unmatched.append(name)
            continue
        if targets.setdefault(target, name) != name:
            both = f"{targets[target]!r} and {name!r}"
            raise UsageError(f"{expected.label}: both {both} stand for output {target!r}")
    if not targets:
        held = some([*map(repr, expected.values)]) or "nothing"
        raise UsageError(
            f"{expected.label} matches no output: it holds {held}, and the model gives "
            f"{some([*map(repr, order)])}"
        )
    for target, name in targets.items():
        own = parts[target] if target in parts else {target: arrays[target]}
        if expected.values[name] is None and not own:  # an optional that is empty on both sides
            continue
        _place(matched, model, target, own, _normal(expected.values[name], expected.label, name))
    return matched


def _position(name: str) -> int | None:
    found = _POSITION.fullmatch(name)
    return int(found[1] or found[2]) if found else None


def _only_fit(expected: Expected, name: str, parts: Mapping[str, dict[str, Any]]) -> str:
    """The output for a lone value: the only one, or the only one of its shape."""
    if len(parts) == 1:
        return next(iter(parts))
    value = _normal(expected.values[name], expected.label, name)
    form = _form(dict(leaves("", value)))
    fits = [output for output, part in parts.items() if _form(part) == form]
    if len(fits) != 1:
        shape = f" {format_dims(value.shape)}" if isinstance(value, np.ndarray) else ""
        which = f"it fits {some([*map(repr, fits)])}" if fits else "it has the shape of none"
        raise UsageError(
            f"{expected.label}: {name!r}{shape} is not an output's name, and {which}: name it "
            f"after one of {some([*map(repr, parts)])}"
        )
    return fits[0]


def _form(part: Mapping[str, NDArray[Any]]) -> list[tuple[bool, tuple[int, ...]]]:
    held = (array for leaf, array in part.items() if not leaf.endswith(".keys"))
    return [(is_numeric(array.dtype), np.squeeze(array).shape) for array in held]


def _normal(value: Any, label: str, name: str) -> Value:
    """Numbers and text as an array; sequences and maps as they are."""
    mistake = UsageError(f"{label}: {name!r} is not an array of numbers or text")
    items = value if isinstance(value, list) else [value]
    if maps := [item for item in items if isinstance(item, dict)]:
        keys = {isinstance(key, str) for one in maps for key in one}
        if len(keys) > 1 or not all(np.isscalar(x) for one in maps for x in one.values()):
            raise mistake
    if maps or (isinstance(value, list) and any(isinstance(x, np.ndarray) for x in items)):
        return cast("Value", value)
    try:
        array = np.asarray(value)
        array = np.array(array.tolist()).reshape(array.shape) if array.dtype == object else array
    except ValueError as error:
        raise mistake from error
    if array.dtype == object:
        raise mistake
    return array


def _place(
    matched: Matched, model: Model, target: str, own: Mapping[str, NDArray[Any]], value: Value
) -> None:
    """Lay one value over the arrays of one output."""
    if isinstance(value, np.ndarray) and f"{target}.values" in own:
        theirs = {f"{target}.values": _by_key(model, own[f"{target}.keys"], value)}
        own = {leaf: own[leaf] for leaf in theirs}
    elif isinstance(value, np.ndarray) and target not in own and value.ndim:
        theirs = dict(leaves(target, list(value)))  # a sequence, stacked
    else:
        theirs = dict(leaves(target, value))
    if theirs.keys() != own.keys():
        held = some(list(own)) or "nothing", some(list(theirs)) or "nothing"
        matched.misfits[next(iter(own), target)] = "it holds {} against {}".format(*held)
    for leaf in theirs.keys() & own.keys():
        matched.arrays[leaf] = _like(theirs[leaf], own[leaf])


def _by_key(model: Model, keys: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
    """A matrix whose columns are in the order of a ZipMap's labels, in that of the sorted keys."""
    for node in (node for node in model.graph.nodes if node.op_type == "ZipMap"):
        labels = node.attribute("classlabels_strings") or node.attribute("classlabels_int64s", [])
        if sorted(labels) == keys.tolist() and scores.shape[-1:] == keys.shape:
            return scores[..., np.argsort(labels)]
    return scores


def _like(array: NDArray[Any], output: NDArray[Any]) -> NDArray[Any]:
    """The same values in the output's form, as far as that loses nothing."""
    if np.squeeze(array).shape == np.squeeze(output).shape:  # scikit-learn's (n,) for (n, 1)
        array = array.reshape(output.shape)
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    if output.dtype.kind in "iub" and array.dtype.kind == "f":  # labels must be equal, not near
        with np.errstate(all="ignore"):
            whole = array.astype(np.int64)
        return whole if np.array_equal(whole, array) else array
    return array
