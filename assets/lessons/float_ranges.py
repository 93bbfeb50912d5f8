"""The ranges of float32, float16, bfloat16 and float8."""

import ml_dtypes
import numpy as np

import nanscope as ns
from nanscope.lessons.figures import Finding, curves, lanes, number, table
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

DTYPES = ["float32", "bfloat16", "float16", "float8_e5m2", "float8_e4m3fn"]


def stored(value: float, dtype: str) -> float:
    """What is left of `value` once it has been stored as `dtype`."""
    with np.errstate(all="ignore"):
        return float(np.array(value).astype(dtype))


def reach(power: int) -> Finding:
    value = 10.0**power
    rows, outside = [], 0
    for dtype in DTYPES:
        info = ml_dtypes.finfo(dtype)
        outside += not float(info.smallest_subnormal) <= value <= float(info.max)
        bits = f"bits: 1 + {info.nexp} + {info.nmant}"
        rows.append((f"{dtype}\n{bits}", dtype, [value], stored(value, dtype)))
    return Finding(
        f"{number(value)} is out of range for {outside or 'none'} of the {len(DTYPES)} types.",
        lanes(rows, (1e-50, 1e44), ["Type", f"Its range, and {number(value)}", "Stored as"]),
    )


def counting(ones: int) -> Finding:
    # Each running sum is rounded after every addition.
    sums = {dtype: np.ones(max(ones, 5000), dtype).cumsum(dtype=dtype) for dtype in DTYPES}
    totals = [running[ones - 1] for running in sums.values()]
    right = sum(float(total) == ones for total in totals)
    return Finding(
        f"{right} of the {len(DTYPES)} types can count to {ones:,}.",
        curves(sums, ones, "ones added", "1 + 1 + 1 + …"),
        table(["", *DTYPES], [["Sum", *totals], ["Gap above", *map(np.spacing, totals)]]),
    )


def squares(x: int) -> Finding:
    rows, wrong = [], dict[str, list[str]]()
    for dtype in DTYPES:
        value = stored(x, dtype)
        square = stored(value * value, dtype)
        result = stored(np.divide(value, stored(np.sqrt(square), dtype)), dtype)
        label = f"{dtype}\n{number(value)}² gives {number(square)}"
        rows.append((label, dtype, [value, value * value], result))
        if result != 1:
            kind = "a finite, wrong 0" if result == 0 else number(result)
            wrong.setdefault(kind, []).append(dtype)
    faults = [f"{kind} in {' and '.join(dtypes)}" for kind, dtypes in wrong.items()]
    return Finding(
        f"The answer should be 1. It is {', and '.join(faults) or '1 in every type'}.",
        lanes(rows, (5, 1e6), ["Type", "From x to x², against its range", "x ÷ √x²"]),
    )


def loss_scaling(doublings: int, dtype: str) -> Finding:
    scale = 2.0**doublings
    gradients = [1e-10, 1e-8, 1e-6, 1e-4, 1e-2]
    kept = np.array([stored(gradient * scale, dtype) for gradient in gradients])
    zeros, overflows = np.sum(kept == 0), ns.count_nan_inf(kept).total_issues
    rows = [
        (number(gradient), dtype, [gradient, gradient * scale], value / scale)
        for gradient, value in zip(gradients, kept, strict=True)
    ]
    return Finding(
        f"With the loss multiplied by {scale:,.0f}, {dtype} turns {zeros or 'none'} of these "
        f"gradients into 0, and {overflows or 'none'} into Inf.",
        lanes(rows, (1e-11, 1e9), ["Gradient", f"Scaled, against {dtype}'s range", "Unscaled"]),
    )


LESSON = Lesson(
    "The ranges of float32, 16 and 8",
    (
        LessonStep(
            title="The exponent buys range",
            explanation=(
                "A float is a sign, an exponent and a mantissa. The exponent's bits set how far "
                "it reaches. Past the largest value it overflows; below the smallest it is rounded "
                "up to that, or to 0. The faint part of each bar is *subnormal*: there it loses "
                "digits as it shrinks."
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
