"""Remarks that several reports make alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nanscope.engine.wording import some


def generated_note(names: Sequence[str]) -> str:
    return f" (generated inputs: {some(names)})" if names else ""


def generated_elsewhere(others: Iterable[tuple[str, Sequence[str]]]) -> str:
    """For the verdict line, from the label and generated inputs of each set but the worst."""
    generated = [(label, names) for label, names in others if names]
    labels = [label for label, _ in generated]
    inputs = list(dict.fromkeys(name for _, names in generated for name in names))
    return f" (generated inputs in {some(labels, 2)}: {some(inputs)})" if generated else ""
