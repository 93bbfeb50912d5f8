"""Warnings on NaN and Inf that are not harm by definition, and yet matter to the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ...analysis.trace import text
from ...wording import some
from ..results import Phase, Watched, WatchOrigin
from .ledger import Moment
from .names import Names
from .tensors import floats, real


def _deed(origin: WatchOrigin) -> str:
    return f"{text.action(origin)} in {origin.moment} ({origin.source})"


def nan_read(source: str | None, origin: WatchOrigin) -> str:
    return f"the program reads a NaN as a number at {source}, because {_deed(origin)}"


def frozen_weights(moment: Moment, names: Names) -> str:
    """An infinite second moment stays so, and divides every later update to 0."""
    keys: dict[str, None] = {}
    weights: dict[str, None] = {}
    for parameter, state in getattr(moment.optimiser, "state", {}).items():
        for key, value in state.items() if isinstance(state, dict) else ():
            if _holds_inf(value) and value.shape == getattr(parameter, "shape", None):
                keys[key] = weights[names.parameters.get(parameter) or "a parameter"] = None
    if not weights:
        return ""
    return (
        f"{type(moment.optimiser).__name__}'s {some(list(keys), 2)} holds Inf after the update of "
        f"step {moment.step} ({moment.site.source}), so those weights of {some(list(weights), 2)} "
        "stop learning: clip the gradients, and reset that state"
    )


def _holds_inf(value: Any) -> bool:
    x = floats(value) if isinstance(value, torch.Tensor) else None
    return x is not None and bool(real(x).isinf().any())


def always_skipped(seen: Watched, origins: Sequence[WatchOrigin]) -> list[str]:
    if not 0 < seen.backward_passes <= seen.skipped_steps or seen.harm:
        return []
    note = "GradScaler skipped every step, so no weight has changed"
    origin = next((one for one in origins if one.phase is Phase.BACKWARD), None)
    return [f"{note}: {_deed(origin)}" if origin else f"{note}: the scaled gradients overflow"]
