"""Advice that is particular to training. Any other case gets the trace's advice for its cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ...analysis.trace.results import Cause
from ...wording import figure
from ..results import Phase, StepPeaks
from .ledger import Moment, Result
from .tensors import dtype_name

if TYPE_CHECKING:
    from .findings import Finding

_DIVERGING = 100  # times the least of the earlier steps' largest activations
_BY_ZERO = (Cause.DIVISION_BY_ZERO, Cause.ZERO_OVER_ZERO)
HIDDEN_FORWARD = (
    "Hiding the result, as torch.where does, leaves it in the gradient: "
    "make the operand safe before this operation."
)
EARLIER = "Lower --from-step (from_step in Python), to see where they were made."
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
        if cause is Cause.STORED:
            return "Look at the learning rate, its schedule, and the update's other settings."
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


def in_context(primary: Finding, trail: Sequence[Result], history: Iterable[StepPeaks]) -> str:
    """Advice from what followed the origin, or from the steps before it; or else empty."""
    origin = primary.origin
    if primary.is_mask or primary.looks_like_mask:
        return _of_a_used_mask(trail)
    peaks = [one.activation for one in history if one.step < origin.step and one.activation]
    if origin.cause is Cause.OVERFLOW and peaks and peaks[-1] > _DIVERGING * min(peaks):
        return (
            f"Activations grew from {figure(min(peaks))} to {figure(peaks[-1])} in the steps "
            "before, so training diverges: lower the learning rate, or clip the gradients."
        )
    return ""


def _of_a_used_mask(trail: Sequence[Result]) -> str:
    for words, misuse in (
        (("nll_loss", "cross_entropy"), "has a label that points at a masked class: unmask it"),
        (
            ("log_softmax",),
            "counts masked classes too, as label smoothing or a soft target does: leave them out",
        ),
    ):
        for result in trail:
            if result.operator.stem.startswith(words):
                source = result.moment.site.source
                return f"The cross-entropy at {source} {misuse}, or mask with a finite number."
    return ""
