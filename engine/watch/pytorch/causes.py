"""Why a PyTorch operator made NaN or Inf, in the trace's causes and formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from ...analysis.trace import formulas
from ...analysis.trace.formulas import by_zero, formula, is_at_a_pole, overflow_detail
from ...analysis.trace.results import Cause, Diagnosis
from ...tensors.results import Kind
from ...wording import number
from .ledger import Kept, Place, Result
from .reading import LEFT, RIGHT, Spot, broadcast, kind_of, number_at, operands_read, values_read
from .tensors import Tensor, limit_of

# Elementwise operators, under the names that the trace's formulas have for them.
_OPERATIONS = {
    name: operation
    for operation, names in {
        "Add": "add",
        "Sub": "sub rsub",
        "Mul": "mul",
        "Div": "div true_divide floor_divide",
        "Mod": "fmod remainder",
        "Pow": "pow float_power",
        "Reciprocal": "reciprocal",
        "Log": "log",
        "Atanh": "atanh",
        "Cast": "to to_copy copy",
    }.items()
    for name in names.split()
}
_POLES = {"rsqrt": (0,), "log2": (0,), "log10": (0,), "log1p": (-1,), "logit": (0, 1)}
_POLES |= {"erfinv": (-1, 1), "special_ndtri": (0, 1)}
_DOMAINS = "sqrt rsqrt log log2 log10 log1p pow float_power acos asin acosh atanh erfinv logit"
_DOMAINS += " xlogy special_xlog1py digamma polygamma special_ndtri sin cos tan fmod remainder"
_OPERAND_NAMES = ("self", "src", "other", "exponent", "scalar", "scalars", "tensor1", "tensor2")
_FILL_NAMES = ("value", "fill_value", "s", "min", "max", "alpha", "padding_value", "lr", "weight")
_PRODUCTS = ("mm", "mv", "dot", "conv", "linear", "matmul", "einsum", "prod", "loss")
# What has no finite slope, by autograd's node.
_SLOPES = {
    "Sqrt": "√0",
    "Rsqrt": "1 ÷ √0",
    "Log": "log(0)",
    "Log2": "log2(0)",
    "Log10": "log10(0)",
    "Log1P": "log1p(-1)",
    "Pow": "a power below 1 of 0",
    "Acos": "acos(±1)",
    "Asin": "asin(±1)",
    "Acosh": "acosh(1)",
    "Atanh": "atanh(±1)",
    "Atan2": "atan2(0, 0)",
    "Std": "the deviation of equal values",
    "Div": "a division by 0",
}
_Explanation = tuple[Cause, str]


def diagnose(
    result: Result, place: Place | None, kind: Kind, infinities: Sequence[Spot]
) -> Diagnosis:
    """The cause of one bad element, given the infinite elements that it was computed from."""
    operands: tuple[float, ...] = ()
    written = ""
    if result.operator.is_elementwise:
        operation, terms = _operation(result, place)
        cause, note = _of_numbers(result, operation, terms, kind, bool(infinities))
        if None not in terms:
            operands = tuple(term for term in terms if term is not None)
            written = _written(result, operation, operands)
    else:
        read = {name: values_read(x, part) for name, x, part in operands_read(result, place)}
        explain = _of_infinities if infinities and kind is Kind.NAN else _of_finite
        cause, note = explain(result, read, kind, infinities)
    if cause is Cause.OVERFLOW and not note:
        note = overflow_detail(written, _largest_operand(result), limit_of(result.dtype))
    detail = note or f"{written or 'its result'} is {kind.label}"
    subject = _SLOPES.get((result.moment.node or "").partition("Backward")[0])
    if subject and cause in (Cause.DIVISION_BY_ZERO, Cause.ZERO_OVER_ZERO):
        detail = f"{subject} has no finite slope, and {detail}"
    return Diagnosis(cause, detail, operands)


def _operation(result: Result, place: Place | None) -> tuple[str, list[float | None]]:
    """The operation that failed, and its operands; None for one that was not kept."""
    stem, arguments = result.operator.stem, result.arguments or {}

    def term(value: Any) -> float | None:
        if isinstance(value, Kept):
            return number_at(value, None if place is None else broadcast(place, value.shape))
        return float(value) if isinstance(value, int | float) else None

    names = [name for name in arguments if name in _OPERAND_NAMES]
    if stem in ("addcdiv", "addcmul"):
        first, second = term(arguments["tensor1"]), term(arguments["tensor2"])
        if first is not None and second is not None:
            operation = stem[-3:].title()
            inner = getattr(torch, stem[-3:])(torch.tensor(first, dtype=result.dtype), second)
            if not inner.isfinite():
                return operation, [first, second]
        return stem, [term(arguments[name]) for name in names]
    terms = [term(arguments[name]) for name in names] or [None]
    if stem in ("add", "sub") and (alpha := term(arguments.get("alpha", 1))) != 1:
        product = None if alpha is None or terms[1] is None else alpha * terms[1]
        terms = [terms[0], product]
    return _OPERATIONS.get(stem, stem), terms[::-1] if stem == "rsub" else terms


def _written(result: Result, operation: str, operands: tuple[float, ...]) -> str:
    is_plain = operation in _OPERATIONS.values() or len(operands) == 1 or operation == "xlogy"
    return formula(operation, operands) if is_plain and not result.operator.written[1:] else ""


def _of_numbers(
    result: Result, operation: str, terms: list[float | None], kind: Kind, reads_inf: bool
) -> _Explanation:
    stem, is_nan = result.operator.stem, kind is Kind.NAN
    known = [term for term in terms if term is not None]
    is_whole = len(known) == len(terms)
    if filler := _filler(result, kind):
        return filler
    if is_nan and (reads_inf or any(map(math.isinf, known))):
        if operation in ("Div", "addcdiv") or stem.startswith("fused_"):
            return Cause.INF_OVER_INF, ""
        if operation in ("Add", "Sub", "lerp", "addcmul", "logaddexp"):
            return Cause.INF_MINUS_INF, ""
        return (Cause.DOMAIN if stem in _DOMAINS.split() else Cause.ZERO_TIMES_INF), ""
    if stem.startswith("fused_"):
        return _of_fused_update(result, is_nan)
    if operation in ("Div", "Mod", "addcdiv"):
        divisor = terms[-1]
        if divisor == 0 or is_nan or (divisor is None and _may_hold_zero(result)):
            return by_zero(is_nan and (operation != "Mod" or terms[0] == 0)), ""
        return Cause.OVERFLOW, ""
    if is_nan:
        if stem in _DOMAINS.split():
            return Cause.DOMAIN, ""
        return (Cause.OVERFLOW if operation in ("Mul", "Cast", "lerp") else Cause.UNKNOWN), ""
    if is_whole and (is_at_a_pole(operation, known) or known[0] in _POLES.get(stem, ())):
        return Cause.DIVISION_BY_ZERO, ""
    if stem in ("xlogy", "lgamma", "digamma") and is_whole and known[-1] <= 0:
        return Cause.DIVISION_BY_ZERO, ""
    if not is_whole and (stem in _POLES or operation in ("Log", "Atanh", "Reciprocal")):
        return Cause.DIVISION_BY_ZERO, ""
    return Cause.OVERFLOW, ""


def _filler(result: Result, kind: Kind) -> _Explanation | None:
    """A NaN or Inf that the program passes as a number."""
    for name, value in (result.arguments or {}).items():
        given = kind_of(value) if isinstance(value, float) else None
        is_alike = given and (given is Kind.NAN) == (kind is Kind.NAN)
        if is_alike and name in (*_OPERAND_NAMES, *_FILL_NAMES):
            return Cause.STORED, f"it is given {number(value)} as a number"
    return None


def _may_hold_zero(result: Result) -> bool:
    divisor = [value for name, value in result.operands() if name in ("other", "tensor2")]
    writer = divisor[0].writer if divisor else None
    return writer is None or not writer.is_measured or writer.low <= 0 <= writer.high


def _of_fused_update(result: Result, is_nan: bool) -> _Explanation:
    if (result.arguments or {}).get("eps") == 0 and result.index == 0:
        return by_zero(is_nan), "with no eps, it divides by a second moment of 0"
    return Cause.OVERFLOW, ""


def _of_infinities(
    result: Result, read: dict[str, Tensor | None], kind: Kind, infinities: Sequence[Spot]
) -> _Explanation:
    stem = result.operator.stem
    is_positive = any(spot.kind is Kind.POS_INF for spot in infinities)
    if "backward" not in stem and any(w in stem for w in ("softmax", "attention", "cross_entropy")):
        return formulas.INFINITE_SCORE if is_positive else formulas.MASKED_ROW
    if "rms_norm" in stem or "weight_norm" in stem:
        return formulas.INFINITE_NORM
    if "backward" not in stem and any(word in stem for word in ("_norm", "var", "std")):
        return formulas.INFINITE_MEAN
    if any(word in stem for word in _PRODUCTS):
        if (products := _products(result, read)) is not None:
            return formulas.ZERO_FACTOR if products.isnan().any() else formulas.OPPOSITE_TERMS
        if "prod" in stem:
            return formulas.ZERO_FACTOR
    return formulas.OPPOSITE_TERMS


def _products(result: Result, read: dict[str, Tensor | None]) -> Tensor | None:
    """The terms of one element of a matrix product, in float64."""
    stem = result.operator.stem
    left, right = read.get(LEFT.get(stem, "")), read.get(RIGHT.get(stem, ""))
    if left is None or right is None or left.numel() != right.numel():
        return None
    return left.flatten().cpu().double() * right.flatten().cpu()


def _of_finite(
    result: Result, read: dict[str, Tensor | None], kind: Kind, _: Sequence[Spot]
) -> _Explanation:
    stem, is_nan = result.operator.stem, kind is Kind.NAN
    arguments = result.arguments or {}
    first = next(iter(read.values()), None)
    if filler := _filler(result, kind):
        return filler
    if stem.startswith("lift_fresh"):
        return Cause.STORED, f"it is made from data that holds {kind.label}"
    if any(0 in kept.shape for _, kept in list(result.operands())[:1]):
        return formulas.EMPTY_AXIS
    if stem.startswith(("var", "std")) and first is not None and is_nan:
        correction = arguments.get("correction")
        if first.numel() <= (1 if correction is None else correction):
            return Cause.ZERO_OVER_ZERO, "the unbiased variance of one value is 0 ÷ 0"
    if stem.startswith(("nll_loss", "cross_entropy")) and is_nan:
        return formulas.NO_TARGETS
    if stem.startswith("nan") and is_nan:
        return formulas.EMPTY_AXIS
    if "ctc_loss" in stem:
        return Cause.DIVISION_BY_ZERO, "no alignment fits the target, so it takes log(0)"
    if "attention" in stem and is_nan and _has_masked_row(read):
        return formulas.MASKED_ROW
    if "_norm" in stem and (explanation := _of_norm(arguments, read, is_nan)):
        return explanation
    if stem.startswith("linalg_") and "norm" not in stem and "exp" not in stem:
        return by_zero(is_nan), "its matrix is singular, or has repeated eigenvalues"
    products, limit = _products(result, read), limit_of(result.dtype)
    if products is not None and limit < abs(total := float(products.sum())) < math.inf:
        return Cause.OVERFLOW, overflow_detail(f"its sum of products, {number(total)},", 0, limit)
    is_large = _largest_operand(result) > math.sqrt(limit) / 100
    return (Cause.OVERFLOW if is_large or not is_nan else Cause.UNKNOWN), ""


def _of_norm(
    arguments: dict[str, Any], read: dict[str, Tensor | None], is_nan: bool
) -> _Explanation | None:
    variance, x = read.get("running_var"), read.get("input", read.get("v"))
    if variance is not None and not arguments.get("training") and variance.min() < 0:
        return Cause.DOMAIN, f"its variance is {number(float(variance.min()))}"
    if (arguments.get("eps") or 0) < 0:
        return Cause.DOMAIN, f"its epsilon is {number(arguments['eps'])}"
    has_no_epsilon = torch.tensor(arguments.get("eps") or 0.0).item() == 0
    if is_nan and has_no_epsilon and x is not None and x.abs().max() < 1e15:
        return formulas.NO_SPREAD
    return None


def _has_masked_row(read: dict[str, Tensor | None]) -> bool:
    masks = (x for name, x in read.items() if x is not None and name.startswith("attn_"))
    return any(bool(mask.isneginf().all(-1).any()) for mask in masks)


def _largest_operand(result: Result) -> float:
    sizes = [0.0]
    for _, kept in result.operands():
        if kept.tensor is not None and kept.tensor.numel() and kept.dtype.is_floating_point:
            sizes.append(float(values_read(kept, ()).nan_to_num(0, 0, 0).abs().max()))  # type: ignore[union-attr]
        elif kept.writer is not None and not kept.writer.is_bad:
            sizes += [-kept.writer.low, kept.writer.high]
    return max(sizes)
