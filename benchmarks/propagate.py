"""One propagation at depth 30, width 256 and batch 256, against its bare products and draws."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from measure import best_seconds, print_table

from nanscope import init

DEPTH, WIDTH, BATCH = 30, 256, 256
TARGET = 5

Draw = Callable[[np.random.Generator], np.ndarray]


def normal(rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((WIDTH, WIDTH), np.float32)


def uniform(rng: np.random.Generator) -> np.ndarray:
    return rng.random((WIDTH, WIDTH), np.float32)


def orthogonal(rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(normal(rng))[0]


CASES: list[tuple[str, dict[str, object], Draw]] = [
    ("kaiming_normal", {}, normal),
    ("kaiming_uniform", {}, uniform),
    ("jax_default", {"activation": "selu"}, normal),
    ("xavier_normal", {"activation": "tanh"}, normal),
    ("orthogonal", {}, orthogonal),
    ("kaiming_normal", {"residual": True, "normalisation": "layer"}, normal),
    ("kaiming_normal", {"dtype": "bfloat16"}, normal),
    ("xavier_normal", {"dtype": "float16"}, normal),
    ("normal", {"dtype": "float16"}, normal),
]


def bare(draw: Draw) -> None:
    """The same draws and float32 products. They are not chained, so none overflows."""
    rng = np.random.default_rng(0)
    x, gradient = rng.standard_normal((2, BATCH, WIDTH), np.float32)
    for _ in range(DEPTH):
        weight = draw(rng)
        np.matmul(x, weight)
        np.matmul(gradient, weight.T)


def main() -> None:
    rows = []
    for scheme, options, draw in CASES:
        run = partial(init.propagate, scheme, depth=DEPTH, width=WIDTH, batch=BATCH, **options)
        ours, theirs = best_seconds(run), best_seconds(partial(bare, draw))
        settings = ", ".join(f"{name}={value}" for name, value in options.items())
        times = f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}"
        rows.append([scheme, settings, *times, f"{ours / theirs:.1f}", f"≤ {TARGET}"])
    print_table(["scheme", "settings", "propagate (ms)", "bare (ms)", "ratio", "target"], rows)


if __name__ == "__main__":
    main()
