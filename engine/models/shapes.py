"""Shapes as types, so that mypy refuses the wrong tensor before anything runs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from numpy.typing import NDArray

from ..errors import ShapeError, UsageError
from ..tensors.arrays import as_array
from .axes import Bindings, Dim, format_dims, mismatches, valid_dims


class Shape:
    """A shape with a name. Subclass it and set `dims`.

    An int is a fixed size, a str is any size but the same wherever it is named, and None is any.
    """

    dims: ClassVar[tuple[Dim, ...]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "dims" in vars(cls):
            cls.dims = valid_dims(cls.dims, owner=cls.__name__)

    @classmethod
    def matches(cls, shape: Sequence[int] | NDArray[Any]) -> bool:
        """Whether a shape, or an array's shape, fits."""
        try:
            sizes = [operator.index(size) for size in getattr(shape, "shape", shape)]
        except TypeError:
            raise UsageError(f"matches takes a shape or an array, not {shape!r}") from None
        return min(sizes, default=0) >= 0 and not any(
            mismatches(dims_for(cls, len(sizes)), sizes, {}, source="an earlier axis")
        )

    @classmethod
    def of(cls, x: object) -> Tensor[Self]:
        """`x` as a tensor of this shape, without a copy; a `ShapeError` if it does not fit."""
        return Tensor(as_array(x), cls)


ShapeT_co = TypeVar("ShapeT_co", bound=Shape, covariant=True)


@dataclass(frozen=True, eq=False)
class Tensor(Generic[ShapeT_co]):
    """An array that is known to have a shape. Make one with `Shape.of`."""

    array: NDArray[Any]
    _shape_type: type[ShapeT_co]

    def __post_init__(self) -> None:
        require_shape(self._shape_type, self.array.shape, {}, subject="the array")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.array.__array__(dtype, copy=copy)

    def __repr__(self) -> str:
        array = self.array
        return f"Tensor[{self._shape_type.__name__}]({array.dtype}, {format_dims(array.shape)})"


class Scalar(Shape):
    """One value: shape () or (1,)."""

    dims = ()


class Dynamic1D(Shape):
    """One axis of any size."""

    dims = (None,)


class Dynamic2D(Shape):
    """Two axes of any size."""

    dims = (None, None)


class ImageNet224(Shape):
    """A batch of colour images of 224×224, channels first."""

    dims = ("batch", 3, 224, 224)


class BertInput(Shape):
    """A batch of token sequences."""

    dims = ("batch", "sequence")


PRESETS: tuple[type[Shape], ...] = (Scalar, Dynamic1D, Dynamic2D, ImageNet224, BertInput)


def dims_for(shape_type: type[Shape], rank: int) -> tuple[Dim, ...]:
    """The dimensions by which to judge a tensor of this rank."""
    if not hasattr(shape_type, "dims"):
        raise UsageError(f"{shape_type.__name__} has no dims: set dims = ('batch', 1000), say")
    either_form = issubclass(shape_type, Scalar) and not shape_type.dims
    return (1,) if either_form and rank == 1 else shape_type.dims


def require_shape(
    shape_type: type[Shape], shape: Sequence[Dim], bindings: Bindings, *, subject: str
) -> None:
    """Raise a `ShapeError` that names every axis on which `shape` does not fit."""
    found = list(mismatches(dims_for(shape_type, len(shape)), shape, bindings, source=subject))
    if found:
        expected = f"{shape_type.__name__} {format_dims(shape_type.dims)}"
        causes = "; ".join(mismatch.message for mismatch in found)
        raise ShapeError(f"{subject} does not fit {expected}: {causes}")
