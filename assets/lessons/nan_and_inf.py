"""What NaN and Inf are, and how they spread through a matrix product."""

import numpy as np

import nanscope as ns
from nanscope.lessons.figures import Finding, matrix, side_by_side, table
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

X = np.array([[1.0, 2, -1], [3, -2, 1], [2, 1, 2], [-1, 3, 1]])  # four examples, three features
W = np.array([[1.0, -2, 0], [2, 1, -1], [-1, 1, 2]])


def arithmetic(operation: str) -> Finding:
    values = np.array([0, 2, -2, np.inf, -np.inf, np.nan])
    a, b = values[:, None], values[None, :]
    with np.errstate(all="ignore"):
        result = {"a / b": a / b, "a * b": a * b, "a + b": a + b, "a - b": a - b}[operation]
    born = ns.count_nan_inf(result[:-1, :-1]).nan_count
    return Finding(
        f"{operation} makes a NaN from {born} pairs that had none, and passes on every NaN.",
        matrix(
            f"{operation}, with a down the side and b along the top",
            result,
            rows=[*values],
            columns=[*values],
        ),
    )


def product(value: str, place: str, row: int) -> Finding:
    x, w = X.copy(), W.copy()
    (x if place == "the input" else w)[row, 1] = float(value)
    with np.errstate(all="ignore"):
        y = x @ w
    counts = ns.count_nan_inf(y)
    return Finding(
        f"One bad value in {place} spoils {counts.total_issues} of {y.size} outputs.",
        side_by_side(matrix("input", x), "×", matrix("weight", w), "=", matrix("output", y)),
    )


def layers(start: str, between: str) -> Finding:
    x = X.copy()
    x[1, 1] = float(start)
    with np.errstate(all="ignore"):
        first = x @ W
        second = (first - first.mean(axis=0) if between == "batch mean" else first) @ W
    counts = ns.count_nan_inf(second)
    return Finding(
        f"After two layers, {counts.total_issues} of {second.size} values are bad, "
        f"and {counts.nan_count} of those are NaN."
        if counts.has_issues
        else f"After two layers, all {second.size} values are finite.",
        side_by_side(
            matrix("input", x), "→", matrix("layer 1", first), "→", matrix("layer 2", second)
        ),
    )


def checks(value: str) -> Finding:
    x = np.array([0.5, -1.0, float(value), 3.0])
    tests = {
        "(x == np.nan).any()": (x == np.nan).any(),
        "(abs(x) > 1e4).any()": (abs(x) > 1e4).any(),
        "np.isnan(x).any()": np.isnan(x).any(),
        "ns.has_nan_inf(x)": ns.has_nan_inf(x),
    }
    return Finding(
        f"{sum(tests.values())} of these {len(tests)} checks notice it.",
        side_by_side(matrix("x", x), "→", matrix("np.where(x > 0, x, 0)", np.where(x > 0, x, 0))),
        table(["Check", "Says"], tests.items()),
    )


VALUE = Choice("value", "Bad value", ("nan", "inf", "-inf"))

LESSON = Lesson(
    "NaN and Inf, and how they spread",
    (
        LessonStep(
            title="Three values that are not numbers",
            explanation=(
                "Floating-point arithmetic never stops to complain. A result that is too large "
                "becomes **+Inf** or **−Inf**. One that has no sensible value becomes **NaN**, "
                "“not a number”. The program carries on with them."
            ),
            controls=(Choice("operation", "Operation", ("a / b", "a * b", "a + b", "a - b")),),
            compute=arithmetic,
            question="Which operation can turn an Inf back into an ordinary number?",
            answer=(
                "Division: 2 ÷ Inf is 0. The Inf is gone, but so is the right answer, and nothing "
                "is left to warn you."
            ),
        ),
        LessonStep(
            title="One bad value in a matrix product",
            explanation=(
                "Each output is a sum over one row of the input and one column of the weight. "
                "A single bad term spoils every sum that it takes part in."
            ),
            controls=(
                VALUE,
                Choice("place", "Put it in", ("the input", "the weight")),
                Slider("row", "Row", 0, 2, 1),
            ),
            compute=product,
            question="You find one whole column of NaN in an output. Where do you look first?",
            answer=(
                "In the weight. A bad input spoils a row, which is one example. A bad weight "
                "spoils a column, in every example."
            ),
        ),
        LessonStep(
            title="Inf turns into NaN",
            explanation=(
                "Weights have both signs, so one Inf becomes a row of +Inf and −Inf. The next "
                "layer adds those together, and Inf − Inf is NaN. Subtracting the batch's mean, "
                "as batch normalisation does, carries the damage to every example."
            ),
            controls=(
                Choice("start", "Start with", ("inf", "-inf", "nan", "5")),
                Choice("between", "Between layers, subtract", ("nothing", "batch mean")),
            ),
            compute=layers,
            question="The loss is NaN. Why is it not enough to search for the first NaN?",
            answer=(
                "The first NaN is often a consequence. The fault is the overflow that made an Inf "
                "a layer or two earlier."
            ),
        ),
        LessonStep(
            title="NaN hides from comparisons",
            explanation=(
                "NaN is not greater than, less than or equal to anything, not even itself. So a "
                "check that compares misses it, and code that chooses by comparing can replace "
                "it with a number that looks fine."
            ),
            controls=(VALUE,),
            compute=checks,
            question="A model's output is finite. Was every value inside it finite too?",
            answer=(
                "Not necessarily. Here a ReLU written with `where` turns NaN into 0. Only a look "
                "at every tensor can tell, which is what `nanscope trace` does."
            ),
        ),
    ),
)
