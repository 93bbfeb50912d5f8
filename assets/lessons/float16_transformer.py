"""Debugging a float16 transformer, from symptom to fix."""

import numpy as np
from numpy.typing import NDArray

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.lessons.commands import Commands
from nanscope.lessons.figures import Finding, number, table, verdict
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

FLOAT32, FLOAT16 = TRANSFORMER_FP32.path, TRANSFORMER_FP16.path


def inputs(loudness: float) -> dict[str, NDArray[np.float32]]:
    """24 tokens, of which two have `loudness` in their first channel."""
    tokens = np.random.default_rng(1).standard_normal((1, 24, 48), np.float32)
    tokens[:, :, 0] = -1
    tokens[:, [5, 17], 0] = loudness
    return {"tokens": tokens}


def symptom(ns: Commands, loudness: int) -> Finding:
    plain = ns.run(FLOAT16, inputs(loudness), no_check=True)
    compared = ns.diff(FLOAT32, FLOAT16, inputs(loudness))
    return Finding(
        f"A look for NaN and Inf says “{plain.verdict}”. "
        f"A comparison with float32 says “{compared.verdict}”.",
        "nanscope run --no-check: the float16 model, on the CPU",
        verdict(plain),
        "nanscope diff: float32 against float16, rounded after every node",
        verdict(compared),
    )


def origins(ns: Commands, loudness: int) -> Finding:
    report = ns.trace(FLOAT16, inputs(loudness))
    rows = [
        [o.name, o.cause, o.counts.total_issues, f"{o.fate} at {o.fate_node}"]
        for o in report.origins
    ]
    culprit = report.primary
    return Finding(
        f"{culprit.name} is to blame: {culprit.detail}." if culprit else "Nothing does any harm.",
        verdict(report),
        table(["Origin", "Cause", "Values", "Fate"], rows),
    )


def sizes(ns: Commands, loudness: int) -> Finding:
    steps = [s for s in ns.trace(FLOAT16, inputs(loudness)).worst.timeline if s.op_type][-10:-1]
    stream = next(step for step in steps if step.name == "/Add_1").largest
    return Finding(
        f"The last normalisation is given {number(stream)}, whose square is {number(stream**2)}.",
        table(
            ["Node", "Largest finite value", "NaN or Inf", "State"],
            [[s.name, s.largest, s.counts.total_issues, s.health] for s in steps],
        ),
    )


def repair(ns: Commands, loudness: int, margin: int) -> Finding:
    report = ns.fix(FLOAT32, inputs(loudness), margin=margin)
    return Finding(
        f"{len(report.kept)} nodes stay in float32, and {report.converted} become float16.",
        verdict(report),
        table(
            ["Why float32", "Nodes"],
            [
                [ground, ", ".join(kept.name for kept in report.kept if kept.ground == ground)]
                for ground in dict.fromkeys(kept.ground for kept in report.kept)
            ],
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
                "These are the block's last nodes. The final normalisation squares its input, "
                "takes the mean and the root, and divides. float16 ends at 65,504."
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
                "that comes within a *margin* of overflowing. Then it runs the result, and "
                "compares it with the original."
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
