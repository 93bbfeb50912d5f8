"""Advice that is particular to training. Any other case gets the trace's advice for its cause."""

from __future__ import annotations

from typing import Any

import torch

from ...analysis.trace.results import Cause
from ...wording import figure
from ..results import Phase
from .ledger import Moment
from .tensors import dtype_name

_BY_ZERO = (Cause.DIVISION_BY_ZERO, Cause.ZERO_OVER_ZERO)
HIDDEN_FORWARD = (
    "Hiding the result, as torch.where does, leaves it in the gradient: "
    "make the operand safe before this operation."
)
UNSEEN = "Run that code eagerly, in this thread and inside the watch, to see into it."


def vanished_epsilon(optimiser: Any, dtype: Any) -> str:
    """Advice on an optimiser whose eps is 0 in this dtype; empty for any other."""
    for group in optimiser.param_groups if optimiser else ():
        eps = group.get("eps")
        if isinstance(eps, int | float) and torch.tensor(eps, dtype=dtype).item() == 0:
            name = type(optimiser).__name__
            if eps == 0:
                return f"{name}'s eps is 0: give it one, such as 1e-8 (1e-4 in float16)."
            return (
                f"{name}'s eps={figure(eps)} rounds to 0 in {dtype_name(dtype)}: raise eps to "
                "1e-4, or keep the parameters in float32 and use autocast."
            )
    return ""


def advice(cause: Cause, moment: Moment, stem: str, dtype: Any) -> str:
    if moment.phase is Phase.OPTIMISER:
        if cause in _BY_ZERO:
            return vanished_epsilon(moment.optimiser, dtype)
        if cause is Cause.OVERFLOW:
            return "Lower the learning rate or clip the gradients, and keep the weights in float32."
    if "ctc_loss" in stem:
        return "Drop samples whose target is too long for the input, or pass zero_infinity=True."
    if moment.phase is Phase.BACKWARD and cause in _BY_ZERO:
        return "Keep the forward operand off that point: add an epsilon to it, or clamp it."
    if moment.phase is Phase.BACKWARD and cause is Cause.OVERFLOW:
        return "Lower the loss's scale, or run this part in a wider type, outside autocast."
    if cause is Cause.OVERFLOW and dtype == torch.float16:
        return "Scale its operands down, run this part in float32, or use bfloat16."
    return {
        Cause.STORED: "If this is a mask or a placeholder, a place that holds it is being used.",
        Cause.ZERO_TIMES_INF: "Use masked_fill or torch.where instead of multiplying by a mask.",
        Cause.UNKNOWN: "Look at its operands, which `nanscope watch --save DIR` keeps.",
    }.get(cause, "")
