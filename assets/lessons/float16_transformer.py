"""Debugging a float16 transformer, from symptom to fix."""

import numpy as np
from numpy.typing import NDArray

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.lessons.commands import Commands
from nanscope.lessons.figures import Finding, bars, number, output_of, places, side_by_side, verdict
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

FLOAT32, FLOAT16 = TRANSFORMER_FP32.path, TRANSFORMER_FP16.path
LIMIT = float(np.finfo(np.float16).max)


def inputs(loudness: float) -> dict[str, NDArray[np.float32]]:
    """24 tokens, of which two have `loudness` in their first channel."""
    tokens = np.random.default_rng(1).standard_normal((1, 24, 48), np.float32)
    tokens[:, :, 0] = -1
    tokens[:, [5, 17], 0] = loudness
    return {"tokens": tokens}


def wiped(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """The values of the tokens that hold nothing but zeros."""
    return np.broadcast_to(~values.any(axis=-1, keepdims=True), values.shape)


def symptom(ns: Commands, loudness: int) -> Finding:
    plain = ns.run(FLOAT16, inputs(loudness), no_check=True)
    compared = ns.diff(FLOAT32, FLOAT16, inputs(loudness))
    right = output_of(ns.trace(FLOAT32, inputs(loudness)), "/Cast_1")
    rounded = output_of(ns.trace(FLOAT16, inputs(loudness)), "/Cast_1")
    lost, largest = wiped(rounded), float(abs(right).max())
    return Finding(
        f"A look for NaN and Inf says “{plain.verdict}”. "
        f"A comparison with float32 says “{compared.verdict}”.",
        verdict(compared),
        side_by_side(
            places("float32's output: a row for each token", right),
            places("float16's, rounded after every node", rounded, wrong=lost, largest=largest),
        ),
    )


def origins(ns: Commands, loudness: int) -> Finding:
    report = ns.trace(FLOAT16, inputs(loudness))
    stories = []
    for origin in report.origins:
        end = origin.fate_node or "/Cast_1"
        born, left = output_of(report, origin.name), output_of(report, end)
        before = places(f"{origin.cause} in {origin.name}", born)
        after = places(f"{origin.fate} at {end}", left, wrong=wiped(left))
        stories.append(side_by_side(before, "→", after))
    culprit = report.primary
    return Finding(
        f"{culprit.name} is to blame. At its first bad value, {culprit.detail}."
        if culprit
        else "The mask holds −Inf, but nothing does any harm.",
        *stories,
    )


def sizes(ns: Commands, loudness: int) -> Finding:
    steps = [s for s in ns.trace(FLOAT16, inputs(loudness)).worst.timeline if s.op_type][-10:-1]
    given = round(next(step for step in steps if step.name == "/Add_1").largest, 1)
    nodes = [
        (s.name, np.inf, "pos-inf")
        if s.counts.has_issues
        else (s.name, s.largest, "info" if s.health == "clean" else "warn")
        for s in steps
    ]
    return Finding(
        f"The last normalisation is given values up to {given}, whose square is "
        f"{number(given**2)}: {'past' if given**2 > LIMIT else 'within'} float16's limit.",
        bars(
            nodes,
            {"65,504": LIMIT, "its root, 256": LIMIT**0.5},
            {"info": "largest value", "pos-inf": "holds Inf", "warn": "finite but wrong"},
        ),
    )


def repair(ns: Commands, loudness: int, margin: int) -> Finding:
    report = ns.fix(FLOAT32, inputs(loudness), margin=margin)
    limits = {LIMIT / margin**2: f"÷ {margin}² for squares", LIMIT / margin: f"÷ {margin}"}
    limits[LIMIT] = "65,504"
    return Finding(
        f"{len(report.kept) or 'No'} nodes stay in float32, and {report.converted} become float16.",
        verdict(report),
        bars(
            [(peak.name, peak.largest, "info" if peak.kept else "muted") for peak in report.peaks],
            {label: limit for limit, label in limits.items()},
            {"info": "stays float32", "muted": "becomes float16"},
        ),
    )


LOUDNESS = Slider("loudness", "Loudness", -1, 14, 14)

LESSON = Lesson(
    "Debugging a float16 transformer",
    (
        LessonStep(
            title="The symptom: finite, and wrong",
            explanation=(
                "A transformer block was converted to float16. As in trained models, two of its "
                "tokens are *loud*: they drive a few channels to large values. The output has no "
                "NaN and no Inf. Is it right?"
            ),
            controls=(LOUDNESS,),
            compute=symptom,
            question="Turn the loudness down. Why might this model pass all its tests?",
            answer=(
                "The fault needs a loud input. And onnxruntime's CPU computes float16 models in "
                "float32, so it would only show on hardware that really rounds."
            ),
        ),
        LessonStep(
            title="Find where it is born",
            explanation=(
                "`nanscope trace` runs the model node by node. An *origin* is where NaN or Inf "
                "first appears, and its *fate* is what becomes of it: it reaches the output, is "
                "*absorbed* into wrong numbers, or is harmlessly *masked*."
            ),
            controls=(LOUDNESS,),
            compute=origins,
            question="The first Inf in the model is in the attention mask. Why is it not to blame?",
            answer=(
                "Softmax turns each −Inf into exactly the 0 that was meant. A debugger that stops "
                "at the first Inf would stop there, and be wrong."
            ),
        ),
        LessonStep(
            title="Watch the values climb",
            explanation=(
                "Each bar is the largest value that one of the block's last nodes writes. The "
                "final normalisation squares its input, takes the mean and the root, and divides."
            ),
            controls=(LOUDNESS,),
            compute=sizes,
            question="The Inf is gone after Div. What do the two loud tokens hold then?",
            answer=(
                "Zeros: each of their values was divided by Inf. It begins as soon as one value "
                "reaches 256, far below float16's limit."
            ),
        ),
        LessonStep(
            title="Fix it, and check the fix",
            explanation=(
                "`nanscope fix` converts the float32 model again, but leaves in float32 each node "
                "that comes within a *margin* of overflowing, and some neighbours. Then it checks "
                "the result. A bar is the largest value that a node reads or writes."
            ),
            controls=(LOUDNESS, Choice("margin", "Margin", (64, 8, 1))),
            compute=repair,
            question="Fix it on quiet inputs, with a margin of 1. It is verified. Is it safe?",
            answer=(
                "Only for inputs like those. A fix knows what it was shown, so give it real, "
                "varied inputs, and leave a margin for louder ones."
            ),
        ),
    ),
)
