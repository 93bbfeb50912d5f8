"""The NaN behind an exception, for where PyTorch's own checks raise before any harm is done."""

from __future__ import annotations

import re
import traceback

import torch

from ...errors import NanscopeError
from .tensors import Tensor, floats, holds_bad_values, real, unobserved

# A NaN that happens to be near explains no error about shapes, devices or memory.
_ABOUT_VALUES = re.compile(
    r"\b(nans?|infs?)\b|finite|between 0 and 1|constraint|invalid values|converge|singular",
    re.IGNORECASE,
)
_FRAMES = 3  # the innermost


def suspects_of(error: BaseException | None) -> list[Tensor]:
    """The tensors with NaN or Inf that the raising code held, innermost first."""
    is_foreign = isinstance(error, Exception) and not isinstance(error, NanscopeError)
    if error is None or not is_foreign or not _ABOUT_VALUES.search(str(error)):
        return []
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-_FRAMES:]
    with unobserved():
        for frame in reversed(frames):
            values = frame.f_locals.values() if frame.f_locals is not frame.f_globals else ()
            held = (x for one in values for x in (one if isinstance(one, tuple) else (one,)))
            readable = (floats(x) for x in held if isinstance(x, torch.Tensor))
            if bad := [x for x in readable if x is not None and holds_bad_values(x)]:
                return [x for x in bad if real(x).isnan().any()] or bad
    return []
