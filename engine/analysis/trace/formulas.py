"""An operation on single numbers: how a person would write it, and why it is not finite.

Operators go by their ONNX names. The watch uses this for PyTorch's too, so onnx is not imported.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...wording import number
from .results import Cause

_SIGNS = {"Add": "+", "Sum": "+", "Sub": "−", "Mul": "×", "Div": "÷", "Mod": "mod", "Pow": "^"}
_POWERS = {2.0: "²", 3.0: "³"}

# Explanations of operators that are more than one operation.
MASKED_ROW = Cause.MASKED_ROW, "every score in its row is -Inf"
INFINITE_SCORE = Cause.INF_MINUS_INF, "its row holds +Inf, from which Softmax subtracts +Inf"
OPPOSITE_TERMS = Cause.INF_MINUS_INF, "it adds up +Inf and -Inf"
ZERO_FACTOR = Cause.ZERO_TIMES_INF, "one of its products is 0 × Inf"
INFINITE_MEAN = Cause.INF_MINUS_INF, "it subtracts an infinite mean from Inf"
INFINITE_NORM = Cause.INF_OVER_INF, "it divides Inf by an infinite norm"
NO_SPREAD = Cause.ZERO_OVER_ZERO, "it normalises values that have no spread, with no epsilon"
NO_TARGETS = Cause.ZERO_OVER_ZERO, "it takes the mean over targets that are all ignored"
EMPTY_AXIS = Cause.EMPTY_REDUCTION, "it reduces an axis of length 0"


def formula(op_type: str, operands: Sequence[float]) -> str:
    """The operation spelled out: '706²', '0 ÷ 0', 'log(-1)'. Empty if there are no operands."""
    terms = [number(value) for value in operands]
    if not terms or op_type == "BatchNormalization":
        return ""
    if op_type in ("Cast", "CastLike"):
        return terms[0]
    if op_type == "Reciprocal":
        return f"1 ÷ {terms[0]}"
    if op_type not in _SIGNS:
        return f"{op_type.lower()}({', '.join(terms)})"
    terms = [f"({term})" if term[0] in "+-" else term for term in terms]
    if op_type == "Pow" and operands[1] in _POWERS:
        return terms[0] + _POWERS[operands[1]]
    return f" {_SIGNS[op_type]} ".join(terms)


def overflow_detail(written: str, largest_operand: float, limit: float) -> str:
    """'706² is past 65,504', or what is known of an operator that has no formula."""
    if written:
        return f"{written} is past {number(limit)}"
    return f"with operands up to {number(largest_operand)}, a step inside it overflows"


def by_zero(of_zero: bool) -> Cause:
    return Cause.ZERO_OVER_ZERO if of_zero else Cause.DIVISION_BY_ZERO


def is_at_a_pole(op_type: str, operands: Sequence[float]) -> bool:
    """Whether the exact result is infinite."""
    if op_type in ("Log", "Reciprocal", "ReduceLogSum"):
        return operands[0] == 0
    if op_type == "Pow":
        return operands[0] == 0 and operands[1] < 0
    return op_type == "Atanh" and abs(operands[0]) == 1
