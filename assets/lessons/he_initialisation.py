"""Why He initialisation: thirty ReLU layers."""

import math
from functools import partial

import nanscope as ns
from nanscope.lessons.figures import Finding, by_depth, number
from nanscope.lessons.source import Choice, Lesson, LessonStep, Slider

WIDTH = 256
propagate = partial(ns.init.propagate, width=WIDTH, batch=64)


def compared(activation: str, depth: int) -> Finding:
    he = propagate("kaiming_normal", activation=activation, depth=depth)
    xavier = propagate("xavier_normal", activation=activation, depth=depth)
    return Finding(
        f"After {depth} layers, He leaves a signal of {number(he.forward_rms[-1])} and Xavier "
        f"one of {number(xavier.forward_rms[-1])}.",
        *by_depth({"He: variance 2 ÷ n": he, "Xavier: variance 1 ÷ n": xavier}),
    )


def tuned(gain: float, depth: int) -> Finding:
    result = propagate("normal", std=gain / math.sqrt(WIDTH), depth=depth)
    factor = gain / math.sqrt(2)
    return Finding(
        f"In theory each layer multiplies the signal by {gain:g} ÷ √2, and {depth} layers by "
        f"{number(factor**depth)}. This network gives {number(result.forward_rms[-1])}.",
        *by_depth(
            {
                f"deviation {gain:g} ÷ √n": result,
                "He: √2 ÷ √n": propagate("kaiming_normal", depth=depth),
            }
        ),
    )


def narrow(dtype: str, std: float) -> Finding:
    he = propagate("kaiming_normal", dtype=dtype)
    default = propagate("pytorch_default", dtype=dtype)
    fixed = propagate("normal", std=std, dtype=dtype)
    fate = str(fixed.marks[0]) if fixed.marks else "signal and the gradient stay in range"
    return Finding(
        f"In {dtype}, with a deviation of {std:g}, the {fate}.",
        *by_depth({"He": he, "PyTorch's default": default, f"deviation {std:g}": fixed}),
    )


def rescued(remedy: str, depth: int) -> Finding:
    residual = "residual" in remedy or remedy == "both"
    normalisation = "layer" if remedy in ("layer norm", "both") else None
    plain = propagate("xavier_normal", depth=depth)
    helped = propagate("xavier_normal", depth=depth, residual=residual, normalisation=normalisation)
    return Finding(
        f"The gradient reaches the first layer at {number(plain.backward_rms[0])}, or with "
        f"{remedy} at {number(helped.backward_rms[0])}.",
        *by_depth({f"Xavier with {remedy}": helped, "Xavier alone": plain}, gradient=True),
    )


DEPTH = Slider("depth", "Layers", 2, 60, 30)

LESSON = Lesson(
    "Why He initialisation",
    (
        LessonStep(
            title="Thirty ReLU layers",
            explanation=(
                "A unit sums n inputs, so weights of variance 1 ÷ n keep the signal's size. That "
                "is **Xavier**. But ReLU then zeroes half the values, and halves the mean square. "
                "**He** doubles the variance to make up for it."
            ),
            controls=(Choice("activation", "Activation", ("relu", "linear", "tanh")), DEPTH),
            compute=compared,
            question="Why does Xavier leave about 2⁻¹⁵ after thirty ReLU layers?",
            answer=(
                "Thirty halvings leave a mean square of 2⁻³⁰, whose root is 2⁻¹⁵. With no "
                "activation, Xavier is the one that is right."
            ),
        ),
        LessonStep(
            title="A small error compounds",
            explanation=(
                "Give the weights a deviation of gain ÷ √n. Each ReLU layer then multiplies the "
                "signal by gain ÷ √2, and depth raises that factor to a power."
            ),
            controls=(Slider("gain", "Gain", 0.8, 2.2, 1.7, step=0.01), DEPTH),
            compute=tuned,
            question=(
                "A gain of 1.70 is 20% too high. Halve the error, to a gain of 1.56: is the "
                "signal after 30 layers half as large?"
            ),
            answer=(
                "Far smaller: in theory it falls from 250 to 19, since the factor is raised to "
                "the 30th power. Only a gain of √2, about 1.41, keeps the line level."
            ),
        ),
        LessonStep(
            title="From too large to NaN",
            explanation=(
                "float32 has room for a bad start. float16 has not: a growing signal overflows "
                "to Inf (▲), and is NaN one layer later. A fading one loses its digits (◆), and "
                "then is exactly 0 (●)."
            ),
            controls=(
                Choice("dtype", "Type", ("float16", "bfloat16", "float32")),
                Choice("std", "Deviation", (0.2, 1.0, 0.09, 0.02)),
            ),
            compute=narrow,
            question="Which of the two failures would a check for NaN and Inf miss?",
            answer=(
                "The fading one. Zero is finite, so the run looks healthy while no gradient "
                "flows and nothing is learnt."
            ),
        ),
        LessonStep(
            title="Normalisation and residuals",
            explanation=(
                "The gradient, shown here, fades on its way back just as the signal did. "
                "Normalisation resets the scale at each layer. A residual connection adds a "
                "layer's input to its output, which gives the gradient a way round."
            ),
            controls=(Choice("remedy", "Add", ("layer norm", "residuals", "both")), DEPTH),
            compute=rescued,
            question="Are residual connections enough without normalisation?",
            answer=(
                "No. Every layer adds to the signal, so now it grows exponentially. With both, "
                "growth is slow, and transformers use both."
            ),
        ),
    ),
)
