"""Shapes: the bug that broadcasting hides and a named dimension catches."""

import numpy as np
import onnx.parser

from nanscope import Shape, ShapeError
from nanscope.lessons.commands import Commands
from nanscope.lessons.figures import Finding, matrix, number, side_by_side, table
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

TARGETS = np.array([1.0, 3, 4, 7])
FEATURES = np.array([[1.0, 2, 3], [10, 20, 30], [4, 4, 7], [0, 5, 1], [6, 2, 1]])
MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 18]>
    masking (float[batch, sequence] tokens, float[batch, sequence] mask)
        => (float[batch, sequence] masked) { masked = Mul(tokens, mask) }
""")


class PerExample(Shape):
    dims = ("batch",)


def loss(prediction: str, batch: int) -> Finding:
    target = TARGETS[:batch]
    perfect = target[:, None] if prediction == "a column" else target
    error = perfect - target
    return Finding(
        f"The predictions are perfect, and the mean squared error is {number(np.mean(error**2))}.",
        side_by_side(
            matrix(f"prediction {perfect.shape}", perfect),
            "−",
            matrix(f"target {target.shape}", target),
            "=",
            matrix(f"error {error.shape}", error),
        ),
    )


def centring(rows: int, keepdims: str) -> Finding:
    x = FEATURES[:rows]
    mean = x.mean(axis=1, keepdims=keepdims == "True")
    figures = [matrix(f"x {x.shape}", x), "−", matrix(f"mean {mean.shape}", mean)]
    try:
        centred = x - mean
        figures += ["=", matrix(f"result {centred.shape}", centred)]
        worst = abs(centred.mean(axis=1)).max()
        outcome = (
            "Right: every row now averages 0."
            if np.isclose(worst, 0)
            else f"No error, but wrong: each row should average 0, and one is off by {worst:g}."
        )
    except ValueError as error:
        outcome = f"numpy refuses: {str(error).strip()}"
    return Finding(outcome, side_by_side(*figures))


def declared(prediction: str, batch: int) -> Finding:
    perfect = TARGETS[:batch, None] if prediction == "a column" else TARGETS[:batch]
    try:
        outcome = f"Accepted: {PerExample.of(perfect)}"
    except ShapeError as error:
        outcome = f"Refused: {error}"
    shapes = dict.fromkeys([(batch,), (batch, 1), (1, batch), (batch, batch)])
    return Finding(
        outcome,
        side_by_side(
            matrix(f"given {perfect.shape}", perfect),
            "=" if PerExample.matches(perfect.shape) else "≠",
            matrix("declared (batch,)", TARGETS[:batch]),
        ),
        table(
            ["Prediction", f"Broadcast with {(batch,)}", "Matches (batch,)"],
            [
                [str(s), str(np.broadcast_shapes(s, (batch,))), PerExample.matches(s)]
                for s in shapes
            ],
        ),
    )


def named(ns: Commands, mask_rows: int, mask_columns: int) -> Finding:
    tokens = np.arange(1, 9, dtype=np.float32).reshape(2, 4)
    mask = np.array([[1, 1, 1, 0], [1, 1, 0, 0]], np.float32)[:mask_rows, :mask_columns]
    try:
        ns.run(MODEL, {"tokens": tokens, "mask": mask}, no_check=True)
        outcome = "Accepted: batch and sequence are the same in both inputs."
    except ShapeError as error:
        outcome = f"Refused: {error}"
    return Finding(
        outcome,
        side_by_side(
            matrix(f"tokens {tokens.shape}", tokens), "×", matrix(f"mask {mask.shape}", mask)
        ),
        side_by_side(matrix("what broadcasting gives", tokens * mask)),
    )


PREDICTION = Choice("prediction", "The prediction is", ("a column", "flat"))
BATCH = Slider("batch", "Batch", 1, 4, 4)

LESSON = Lesson(
    "Shapes: what broadcasting hides",
    (
        LessonStep(
            title="A perfect model with a large loss",
            explanation=(
                "A layer with one output gives the shape (batch, 1). Targets are usually "
                "(batch,). Broadcasting stretches both until they match, so every prediction is "
                "compared with every target. `mean` then hides the evidence."
            ),
            controls=(PREDICTION, BATCH),
            compute=loss,
            question="What does a model learn from this loss? Why does a batch of 1 hide the bug?",
            answer=(
                "To predict the average target, whatever its input. With one example there are "
                "no wrong pairs, so a quick test passes."
            ),
        ),
        LessonStep(
            title="A square shape hides the bug",
            explanation=(
                "`x - x.mean(axis=1)` is meant to centre each row. But broadcasting lines shapes "
                "up from the right, so the means are laid along the columns instead. numpy sees "
                "only sizes, not what an axis stands for."
            ),
            controls=(
                Slider("rows", "Rows", 2, 5, 3),
                Choice("keepdims", "keepdims", ("False", "True")),
            ),
            compute=centring,
            question="How should you choose the sizes in a test, so that it finds this?",
            answer="Make them all different, and none of them 1. A misplaced axis then fails.",
        ),
        LessonStep(
            title="Say what the shape is",
            explanation=(
                'A `Shape` writes the intention down: `dims = ("batch",)` means one axis, of any '
                "size. `PerExample.of(x)` refuses anything else, at the line where it goes wrong."
            ),
            controls=(PREDICTION, BATCH),
            compute=declared,
            question="With a batch of 1 the loss was right. Does the check still find the bug?",
            answer="Yes. (1, 1) has two axes where one was declared, whatever the numbers come to.",
        ),
        LessonStep(
            title="One name, one size",
            explanation=(
                "This ONNX model declares both inputs as (batch, sequence). onnxruntime does not "
                "check that the names agree, and broadcasts. nanscope binds each name to the "
                "first size that it meets, and holds the other inputs to it."
            ),
            controls=(
                Choice("mask_rows", "Rows of the mask", (1, 2)),
                Choice("mask_columns", "Columns of the mask", (4, 1)),
            ),
            compute=named,
            question="With a mask of one row, what is wrong in the result? Would a scan notice?",
            answer=(
                "The second example gets the first one's mask, so its padding (the 7) gets "
                "through. Every value is finite: only the shape could tell."
            ),
        ),
    ),
)
