"""Nodes whose tiny results are wrong, where a later node magnifies that.

Beside a tensor's large values such an error is nothing, so the node passes its own check. It is
blamed if the outputs come right once those values, and no others, are the reference's.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...execution.backend import UnsupportedNode, is_random
from ...execution.fallback import reference_backend
from ...execution.stepper import strict_run
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...reports.sets import NodeFinding
from ...tensors.agreement import Agreement
from ...tensors.results import format_coordinates
from ...tensors.values import Value
from ...wording import counted, figure
from .difference import Difference
from .narrowing import needed
from .nodes import Evidence
from .pairs import is_mended
from .rounding import rounding_bounds

# Errors relative to the value itself: one that casts doubt on a node, and one worth mending then.
_WRONG, _INEXACT = 1e-3, 1e-5


class Mending:
    """onnxruntime's kernels, with the reference's values in place of their wrong ones.

    Nodes named in `divergent` are replaced whole. Of the others, those whose keys are in `chosen`
    are mended; all of them, if it is None.
    """

    def __init__(
        self, difference: Difference, divergent: Container[str], chosen: Container[str] | None = ()
    ) -> None:
        self._tested = difference.executor.backend()
        self._reference = reference_backend(difference.executor.seed)
        self.follows_specification = self._tested.follows_specification
        self.notes = self._tested.notes
        self.found: dict[str, tuple[str, Evidence]] = {}
        self._difference, self._divergent, self._chosen = difference, divergent, chosen

    def outputs(self) -> dict[str, Value]:
        """Those of a strict run on this backend."""
        return strict_run(self._difference.model, self._difference.values, self)

    def gap(self) -> Agreement:
        """How they compare with the reference's."""
        return self._difference.gap(self.outputs(), self._difference.expected)

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        outputs = self._tested.run(node, inputs)
        if is_random(node, inputs):
            return outputs
        with suppress(UnsupportedNode):
            if node.name in self._divergent:
                return self._reference.run(node, inputs)
            if self._chosen is None or node.key in self._chosen:
                exact = self._reference.run(node, inputs)
                for index, value in enumerate(outputs[: len(exact)]):
                    outputs[index] = self._mended(Evidence(node, inputs, exact), index, value)
        return outputs

    def _mended(self, evidence: Evidence, index: int, value: Value) -> Value:
        node = evidence.node
        exact: Any = evidence.expected[index]
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        is_half_sum = value.dtype == np.float16 and node.has(Trait.ANY_ORDER)
        if is_half_sum or np.shape(exact) != value.shape:
            return value
        with np.errstate(all="ignore"):
            errors, sizes = np.abs(value.astype(np.float64) - exact), np.abs(exact)
            wrong = (errors > _WRONG * sizes) & (errors > 2 * np.spacing(sizes))
            if wrong.any():  # near a sum's zero or a sine's, any kernel is that far off
                wrong &= errors > rounding_bounds(node, evidence.inputs, index, self._reference)
            if not wrong.any():
                return value
            worst = np.where(wrong, errors / np.maximum(sizes, np.abs(value)), 0).argmax()
            inexact = errors > _INEXACT * sizes
        place = tuple(map(int, np.unravel_index(worst, value.shape)))
        reason = (
            f"{np.count_nonzero(wrong):,} of {counted(value.size, 'value')} small and wrong: "
            f"{figure(float(value[place]), 4)} against {figure(float(exact[place]), 4)} "
            f"at {format_coordinates(place)}"
        )
        self.found.setdefault(node.key, (reason, evidence))
        return np.asarray(np.where(inexact, exact, value), value.dtype)


def find_magnified(
    difference: Difference, divergent: Container[str], gap: Agreement
) -> list[tuple[NodeFinding, Evidence]]:
    """The nodes to mend, in execution order, so as to close what `gap` the divergent ones leave."""
    everywhere = Mending(difference, divergent, None)
    best = everywhere.gap()
    if not everywhere.found or not is_mended(gap, best):
        return []

    def suffices(keys: frozenset[str]) -> bool:
        if len(keys) == len(everywhere.found):
            return True
        left = Mending(difference, divergent, keys).gap()
        return is_mended(gap, left) and (left.agrees or not is_mended(left, best))

    found = (everywhere.found[key] for key in needed(list(everywhere.found), suffices) or ())
    return [(NodeFinding(difference.address(one.node), reason), one) for reason, one in found]
