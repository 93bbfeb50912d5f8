"""Numbers and operations as a person would write them."""

from __future__ import annotations

import math
from collections.abc import Sequence

_SIGNS = {"Add": "+", "Sum": "+", "Sub": "−", "Mul": "×", "Div": "÷", "Mod": "mod", "Pow": "^"}
_POWERS = {2.0: "²", 3.0: "³"}


def number(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    short = f"{value + 0.0:.4g}"
    # Being just past 1 is the whole fault of many an Acos.
    return f"{value:.8g}" if short in ("1", "-1") else short


def formula(op_type: str, operands: Sequence[float]) -> str:
    """'706²', '0 ÷ 0', 'log(-1)'; empty where the operands are not single numbers."""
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
