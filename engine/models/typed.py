"""A session whose input and output shapes are part of its type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from ..errors import ShapeError, UsageError
from .axes import Bindings
from .shapes import Scalar, Shape, Tensor, dims_for, require_shape
from .signature import Declared, ValueKind

if TYPE_CHECKING:
    from .session import Session

InputT = TypeVar("InputT", bound=Shape)
OutputT = TypeVar("OutputT", bound=Shape)


class TypedSession(Generic[InputT, OutputT]):
    """Runs one named input to one named output, checking both against their `Shape`.

    A dimension name that both shapes use must have one size in a run.
    """

    def __init__(
        self,
        session: Session,
        *,
        input: tuple[str, type[InputT]],
        output: tuple[str, type[OutputT]],
    ) -> None:
        if not hasattr(session, "_signature"):
            raise UsageError(f"TypedSession wraps a Session, not {type(session).__name__}")
        _check_pair("input", input)
        _check_pair("output", output)
        self._inner = session
        self._input, self._input_shape = session._signature.input(input[0]), input[1]
        self._output, self._output_shape = session._signature.output(output[0]), output[1]
        bindings: Bindings = {}
        _check_declaration("input", self._input, self._input_shape, bindings)
        _check_declaration("output", self._output, self._output_shape, bindings)

    @property
    def inner(self) -> Session:
        """The `Session` underneath."""
        return self._inner

    def run(
        self, tensor: Tensor[InputT], *, others: Mapping[str, object] | None = None
    ) -> Tensor[OutputT]:
        """Run the model. `others` holds its further inputs by name."""
        name = self._input.name
        if not isinstance(tensor, Tensor):
            raise ShapeError(f"input {name!r}: pass {self._input_shape.__name__}.of(array)")
        if not isinstance(others, Mapping | None):
            raise UsageError(f"`others` is a dict of arrays by name, not {type(others).__name__}")
        if others and name in others:
            raise UsageError(f"input {name!r} is given twice: leave it out of `others`")
        array = tensor.array
        bindings: Bindings = {}
        require_shape(self._input_shape, array.shape, bindings, subject=f"input {name!r}")
        if issubclass(self._input_shape, Scalar) and self._input.dims is not None:
            array = array.reshape((1,) * len(self._input.dims))
        result = self._inner.run({**(others or {}), name: array})[self._output.name]
        subject = f"output {self._output.name!r}"
        if not isinstance(result, np.ndarray):
            raise ShapeError(f"{subject} is not a tensor")
        require_shape(self._output_shape, result.shape, bindings, subject=subject)
        return self._output_shape.of(result)

    def __repr__(self) -> str:
        shapes = f"{self._input_shape.__name__}, {self._output_shape.__name__}"
        return f"TypedSession[{shapes}]({self._input.name!r} → {self._output.name!r})"


def _check_pair(role: str, pair: object) -> None:
    match pair:
        case (str(), type() as shape_type) if issubclass(shape_type, Shape):
            dims_for(shape_type, 0)
        case _:
            raise UsageError(f"{role} must be a name and a Shape, such as ('x', Dynamic2D)")


def _check_declaration(
    role: str, declared: Declared, shape_type: type[Shape], bindings: Bindings
) -> None:
    subject = f"the model's {role} {declared.name!r}"
    if declared.kind in (ValueKind.SEQUENCE, ValueKind.MAP):
        raise ShapeError(f"{subject} is a {declared.kind}, not a tensor")
    if declared.dims is not None:
        require_shape(shape_type, declared.dims, bindings, subject=subject)
