"""Softmax: overflow, the maximum trick, and the fully masked row."""

import ml_dtypes  # noqa: F401 (it teaches numpy the name "bfloat16")
import numpy as np
from numpy.typing import NDArray

import nanscope as ns
from nanscope.lessons.figures import Finding, matrix, number, side_by_side
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

SCORES = np.array([[2, 0, 1, 1], [1, 2, 0, 1], [0, 1, 2, 0], [1, 0, 1, 2]], np.float16)


def softmax(x: NDArray[np.float16]) -> NDArray[np.float16]:
    """Of each row, with the maximum trick."""
    with np.errstate(all="ignore"):
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def hidden(padding: int) -> NDArray[np.bool_]:
    """A token sees neither later tokens, nor the padding at the start."""
    token, seen = np.indices(SCORES.shape)
    return np.asarray((seen > token) | (seen < padding))


def naive(largest: int, dtype: str) -> Finding:
    x = (largest - np.array([0, 1, 2, 4, 8])).astype(dtype)
    with np.errstate(all="ignore"):
        powers = np.exp(x)
        total = powers.sum()
        result = powers / total
    nans, zeros = ns.count_nan_inf(result).nan_count, np.sum(result == 0)
    spoilt = f"{nans or 'none'} came out as NaN, and {zeros or 'none'} as a wrong 0"
    return Finding(
        f"The exponentials add up to {number(total)}. Of the {x.size} probabilities, "
        f"{spoilt if nans or zeros else 'none is spoilt'}.",
        matrix(f"in {dtype}", [x, powers, result], rows=["x", "exp(x)", "exp(x) ÷ sum"]),
    )


def shifted(largest: int, dtype: str) -> Finding:
    x = (largest - np.array([0, 1, 2, 4, 8])).astype(dtype)
    powers = np.exp(x - x.max())
    result = powers / powers.sum()
    return Finding(
        f"The exponentials add up to {number(powers.sum())}, and the probabilities to "
        f"{number(result.astype(float).sum())}.",
        matrix(
            f"in {dtype}",
            [x, x - x.max(), powers, result],
            rows=["x", "x − max", "exp(x − max)", "÷ sum"],
        ),
    )


def masked(padding: int) -> Finding:
    scores = np.where(hidden(padding), -np.inf, SCORES)
    attention = softmax(scores)
    return Finding(
        f"{ns.count_nan_inf(scores).neg_inf_count} scores are −Inf, and "
        f"{ns.count_nan_inf(attention).nan_count} weights are NaN.",
        side_by_side(
            matrix("masked scores", scores), "→", matrix("softmax of each row", attention)
        ),
    )


def repaired(filler: str, afterwards: str) -> Finding:
    with np.errstate(over="ignore"):
        scores = np.where(hidden(1), np.float16(float(filler)), SCORES)
    attention = softmax(scores)
    if afterwards == "zero the hidden":
        attention[hidden(1)] = 0
    leak = attention[hidden(1)].sum()
    return Finding(
        f"In float16 the filler is {number(scores.min())}. "
        f"The weight given to hidden tokens is {number(leak)}.",
        side_by_side(
            matrix("masked scores", scores), "→", matrix("softmax of each row", attention)
        ),
    )


LARGEST = Slider("largest", "Largest score", 0, 100, 12)
DTYPE = Choice("dtype", "Type", ("float16", "bfloat16", "float32"))

LESSON = Lesson(
    "Softmax: overflow and masks",
    (
        LessonStep(
            title="The textbook formula overflows",
            explanation=(
                "Softmax turns scores into probabilities: `exp(x) / sum(exp(x))`. Every answer "
                "lies between 0 and 1, but `exp` grows so fast that the steps between do not "
                "fit. Then Inf ÷ Inf is NaN."
            ),
            controls=(LARGEST, DTYPE),
            compute=naive,
            question="In float16, try a largest score of 11. There is no NaN. What went wrong?",
            answer=(
                "Each exponential fits, but their sum does not, so every probability is 0. "
                "float32 only puts the trouble off until 89."
            ),
        ),
        LessonStep(
            title="The maximum trick",
            explanation=(
                "Subtracting the same number from every score cancels out of the ratio. Subtract "
                "the largest: the greatest exponential is then exactly 1, and none can overflow."
            ),
            controls=(LARGEST, DTYPE),
            compute=shifted,
            question="Could the sum now be 0, and the division go wrong that way?",
            answer="Not while the scores are finite. One term is exp(0), so the sum is at least 1.",
        ),
        LessonStep(
            title="A mask of −Inf",
            explanation=(
                "Attention hides a token by setting its score to −Inf, whose exponential is "
                "exactly 0. That is harmless. But pad a sequence on the left, and its first token "
                "may look neither ahead nor at itself."
            ),
            controls=(Slider("padding", "Padding tokens", 0, 3, 1),),
            compute=masked,
            question="Which operation makes the NaN in a fully masked row?",
            answer="The maximum trick itself. The row's maximum is −Inf, and −Inf − (−Inf) is NaN.",
        ),
        LessonStep(
            title="Repairs that work, and one that does not",
            explanation=(
                "A finite filler avoids the NaN, if the type can hold it. The other repair is to "
                "set the hidden weights to 0 afterwards."
            ),
            controls=(
                Choice("filler", "Filler", ("-1e9", "-65504", "-1e4", "-inf")),
                Choice("afterwards", "Afterwards", ("nothing", "zero the hidden")),
            ),
            compute=repaired,
            question="With −65504 there is no NaN. What does the first token attend to?",
            answer=(
                "Every token equally, the future included. That is safe only while the row's "
                "output is thrown away. The common −1e9 repairs nothing: in float16 it is −Inf."
            ),
        ),
    ),
)
