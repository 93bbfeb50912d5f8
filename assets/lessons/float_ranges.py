"""The ranges of float32, float16, bfloat16 and float8."""

import ml_dtypes
import numpy as np

import nanscope as ns
from nanscope.lessons.figures import Finding, number, ranges, table
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

DTYPES = ["float32", "bfloat16", "float16", "float8_e5m2", "float8_e4m3fn"]


def stored(value: float, dtype: str) -> float:
    """What is left of `value` once it has been stored as `dtype`."""
    with np.errstate(all="ignore"):
        return float(np.array(value).astype(dtype))


def reach(power: int) -> Finding:
    value = 10.0**power
    kept = np.array([stored(value, dtype) for dtype in DTYPES])
    lost = np.sum((kept == 0) | ns.nan_inf_mask(kept))
    rows = [
        [dtype, f"{info.nexp} + {info.nmant}", float(info.smallest_subnormal), float(info.max), x]
        for dtype, info, x in zip(DTYPES, map(ml_dtypes.finfo, DTYPES), kept, strict=True)
    ]
    return Finding(
        f"{number(value)} is out of range for {lost} of the {len(DTYPES)} types.",
        ranges(DTYPES, value),
        table(["Type", "Exponent + mantissa bits", "Smallest", "Largest", "Stored as"], rows),
    )


def counting(ones: int) -> Finding:
    rows, right = [], 0
    for dtype in DTYPES:
        total = float(np.ones(ones, dtype).cumsum(dtype=dtype)[-1])  # rounded after each addition
        rows.append([dtype, total, float(np.spacing(np.array(total).astype(dtype)))])
        right += total == ones
    return Finding(
        f"{right} of the {len(DTYPES)} types can count to {ones:,}.",
        table(["Type", "1 + 1 + 1 + …", "Gap to the next value"], rows),
    )


def squares(x: int) -> Finding:
    rows, wrong = [], []
    for dtype in DTYPES:
        value = stored(x, dtype)
        square = stored(value * value, dtype)
        result = stored(value / np.sqrt(square), dtype)
        rows.append([dtype, value, square, result])
        if result == 0:
            wrong.append(dtype)
    return Finding(
        f"The answer should be 1. It is a finite, wrong 0 in {' and '.join(wrong) or 'no type'}.",
        table(["Type", "x", "x²", "x ÷ √x²"], rows),
    )


def loss_scaling(doublings: int, dtype: str) -> Finding:
    scale = 2.0**doublings
    gradients = [1e-10, 1e-8, 1e-6, 1e-4, 1e-2]
    kept = np.array([stored(gradient * scale, dtype) for gradient in gradients])
    return Finding(
        f"With the loss multiplied by {scale:,.0f}, {np.sum(kept == 0)} of these gradients "
        f"become 0 and {ns.count_nan_inf(kept).total_issues} overflow.",
        table(
            ["Gradient", f"Scaled, in {dtype}", "Divided again, in float32"],
            zip(gradients, kept, kept / scale, strict=True),
        ),
    )


LESSON = Lesson(
    "The ranges of float32, 16 and 8",
    (
        LessonStep(
            title="The exponent buys range",
            explanation=(
                "A float is a sign, an exponent and a mantissa. The exponent's bits set how far "
                "it reaches. Past the largest value it overflows; below the smallest it becomes "
                "0. The pale part of each bar is *subnormal*: there it loses digits as it shrinks."
            ),
            controls=(Slider("power", "Power of ten", -45, 39, 5),),
            compute=reach,
            question="Why does float8_e4m3fn overflow to NaN, when the others give Inf?",
            answer=(
                "It has no Inf. With only 256 patterns, it spends those on a little more range "
                "and keeps two for NaN."
            ),
        ),
        LessonStep(
            title="The mantissa buys precision",
            explanation=(
                "The gap between neighbouring floats doubles at each power of two. Once the gap "
                "is 2, adding 1 changes nothing, and a running sum stalls with no warning."
            ),
            controls=(Slider("ones", "Ones to add", 10, 5000, 1000, step=10),),
            compute=counting,
            question="float16 and bfloat16 both have 16 bits. What did bfloat16 trade away?",
            answer=(
                "Three bits of mantissa, for float32's range. It stalls at 256 where float16 "
                "reaches 2,048, which is why sums are accumulated in float32."
            ),
        ),
        LessonStep(
            title="A square overflows first",
            explanation=(
                "Normalisation divides values by the root of their mean square. The input and "
                "the answer both fit easily. The square in between may not."
            ),
            controls=(Slider("x", "x", 10, 400, 300),),
            compute=squares,
            question="What is the largest whole x that float16 can square?",
            answer="Only 255. The square of 256 is 65,536, and float16 ends at 65,504.",
        ),
        LessonStep(
            title="Small gradients underflow",
            explanation=(
                "Gradients are often too small for float16. *Loss scaling* multiplies the loss, "
                "and so every gradient, by a power of two, and divides by it again in float32."
            ),
            controls=(
                Slider("doublings", "Doublings of the loss", 0, 32, 0),
                Choice("dtype", "Type", ("float16", "bfloat16", "float8_e5m2")),
            ),
            compute=loss_scaling,
            question="Which scales keep all five in float16? Does bfloat16 need one?",
            answer=(
                "From 9 to 22 doublings, and the higher of those keep more digits. bfloat16 "
                "needs none, since it has the range of float32."
            ),
        ),
    ),
)
