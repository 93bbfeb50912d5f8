"""Checking values against a model's signature, which onnxruntime does only in part."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ..errors import NanscopeError, ShapeError
from ..tensors.arrays import as_array
from ..tensors.values import Value
from .axes import Bindings, mismatches
from .signature import Declared, Signature, ValueKind

_PYTHON_VALUES = (bool, int, float, complex, str, bytes, list, tuple, range)


@dataclass(frozen=True, slots=True)
class CheckedInputs:
    values: dict[str, Value] = field(default_factory=dict)
    bindings: Bindings = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def check_inputs(
    signature: Signature, given: Mapping[str, object], *, loose_dims: bool = False
) -> CheckedInputs:
    """Check the names, dtypes and shapes of those inputs that are given.

    With `loose_dims`, a dimension name that takes two sizes is a warning instead of an error.
    """
    for name in given:
        signature.input(name)
    checked = CheckedInputs()
    # In the model's order, so that the blame does not depend on the order of a dictionary.
    for declared in (*signature.inputs, *signature.overridable):
        if declared.name not in given:
            continue
        value = checked.values[declared.name] = _conform(declared, given[declared.name])
        if not isinstance(value, np.ndarray) or declared.dims is None:
            continue
        source = repr(declared.name)
        found = list(mismatches(declared.dims, value.shape, checked.bindings, source=source))
        if found:
            message = f"input {source}: {'; '.join(mismatch.message for mismatch in found)}"
            if not (loose_dims and all(mismatch.is_named for mismatch in found)):
                raise ShapeError(message)
            checked.warnings.append(message)
    return checked


def output_warnings(
    signature: Signature, outputs: Mapping[str, Value], bindings: Bindings
) -> Iterator[str]:
    """Where outputs contradict their declarations, which exporters often get wrong."""
    bindings = dict(bindings)
    for declared in signature.outputs:
        value = outputs.get(declared.name)
        if not isinstance(value, np.ndarray):
            continue
        source = f"output {declared.name!r}"
        causes = []
        if declared.dtype not in (None, dtype_name(value)):
            causes.append(f"it is {dtype_name(value)}, but {declared.dtype} is expected")
        if declared.dims is not None:
            found = mismatches(declared.dims, value.shape, bindings, source=source)
            causes += [mismatch.message for mismatch in found]
        if causes:
            yield f"{source} contradicts the model's declaration: {'; '.join(causes)}"


def dtype_name(array: NDArray[Any]) -> str:
    return "string" if array.dtype.kind in "OSUT" else array.dtype.name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The inverse of `dtype_name`."""
    return np.dtype(object if name == "string" else getattr(ml_dtypes, name, name))


def from_untyped(declared: Declared, numbers: NDArray[Any]) -> NDArray[Any]:
    """Give numbers from Python or from a text table the declared dtype, if they fit in it."""
    if declared.dtype in (None, "string") or dtype_name(numbers) == "string":
        return numbers
    dtype = numpy_dtype(str(declared.dtype))
    if numbers.dtype.kind == "c" and dtype.kind != "c":
        return numbers
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
        if "float" in dtype.name or dtype.kind == "c":
            lost = np.isfinite(numbers) != np.isfinite(converted)
        else:
            lost = converted.astype(numbers.dtype) != numbers
    if lost.any():
        raise ShapeError(f"input {declared.name!r}: {numbers[lost][0]} does not fit {dtype.name}")
    return converted


def _conform(declared: Declared, value: object) -> Value:
    subject = f"input {declared.name!r}"
    if value is None:
        if declared.optional:
            return None
        raise ShapeError(f"{subject} is None, but {declared} is expected")
    if declared.kind is ValueKind.MAP:
        if not isinstance(value, Mapping):
            raise ShapeError(f"{subject} is a map: pass a dict, not {type(value).__name__}")
        return dict(value)
    if declared.kind is ValueKind.SEQUENCE:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise ShapeError(f"{subject} is a sequence: pass a list, not {type(value).__name__}")
        return [_tensor(declared, item) if declared.dtype else item for item in value]
    return _tensor(declared, value)


def _tensor(declared: Declared, value: object) -> NDArray[Any]:
    subject = f"input {declared.name!r}"
    try:
        array = np.asarray(value) if declared.dtype == "string" else as_array(value)
    except (NanscopeError, ValueError) as error:
        raise ShapeError(f"{subject}: {error}") from error
    if type(value) in _PYTHON_VALUES:
        array = from_untyped(declared, array)
    if declared.dtype not in (None, dtype_name(array)):
        raise ShapeError(
            f"{subject} is {dtype_name(array)}, but the model takes {declared.dtype}: "
            "convert it with astype"
        )
    if declared.dtype == "string":
        return _strings(subject, array)
    return np.asarray(array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None)


def _strings(subject: str, array: NDArray[Any]) -> NDArray[Any]:
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise ShapeError(f"{subject} holds objects that are not strings")
    try:
        texts = [item.decode() if isinstance(item, bytes) else item for item in items]
    except UnicodeDecodeError as error:
        raise ShapeError(f"{subject} holds bytes that are not UTF-8") from error
    return np.array(texts, object).reshape(array.shape)
