"""The allowance for a provider that sums float16 in float16, as onnxruntime does on ARM.

The reference sums in float32. Both are correct: the specification leaves that open.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from onnx import helper

from ...errors import ModelError
from ...execution.backend import Backend
from ...onnx.graph import Node
from ...onnx.sums import terms
from ...onnx.traits import Trait
from ...tensors.agreement import Precision, Tolerance
from ...tensors.values import Value
from ...wording import counted, figure

_ROUNDOFF = 2.0**-11
_MOST = 0.1  # past this a result is wrong, whatever explains it
_PROBE_TERMS = 256
_PROBES = (("Conv", [1, -1, 1, 1], [1, -1, 1, 1]), ("MatMul", [1, -1], [-1, 1]))  # with two shapes


class HalfSums:
    """Widens the tolerance of float16 sums, only on a backend that a probe shows to need it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._errors: dict[str, float] = {}  # of each float16 sum, by its node's key
        self._excused: set[str] = set()

    def allowance(self, node: Node, inputs: Sequence[Value], output: Value) -> Tolerance | None:
        """What a node's float16 sums may be off by: each term adds a rounding, at random."""
        if not (_sums_halves(node, output) and self._applies):
            return None
        bound = min(_ROUNDOFF * math.sqrt(terms(node, inputs, np.asarray(output))), _MOST)
        return Tolerance.for_precision(Precision.FLOAT16, bound)

    def record(self, node: Node, output: Value, error: float, *, excused: bool) -> None:
        """Note the relative error of a node that agrees."""
        if _sums_halves(node, output):
            self._errors[node.key] = max(error, self._errors.get(node.key, 0.0))
            self._excused.update([node.key] * excused)

    def widened(self, tolerances: Mapping[str, Tolerance]) -> dict[str, Tolerance]:
        """The outputs' tolerances, with room for the errors that the sums were measured to have."""
        usual = Tolerance.for_precision(Precision.FLOAT16)
        if not (self._errors and self._applies):
            return dict(tolerances)
        bound = min(math.hypot(usual.relative, 2 * math.hypot(*self._errors.values())), _MOST)
        wider = Tolerance.for_precision(Precision.FLOAT16, float(figure(bound, 2)))
        return {name: wider if one == usual else one for name, one in tolerances.items()}

    def remarks(self, before: Mapping[str, Tolerance], after: Mapping[str, Tolerance]) -> list[str]:
        """What was allowed for, if anything was."""
        allowed = [f"{counted(len(self._excused), 'node')} got more room"] * bool(self._excused)
        if changed := [one.relative for name, one in after.items() if one != before[name]]:
            allowed.append(f"the outputs' tolerance is {changed[0]:g}")
        return [
            "onnxruntime sums float16 in float16 on this machine, as it does on ARM, and the check "
            f"allowed for that: {', and '.join(allowed)}"
        ] * bool(allowed)

    @cached_property
    def _applies(self) -> bool:
        """Whether ones are lost when added to 2,048, where float16 counts in twos."""
        addends = np.ones(_PROBE_TERMS, np.float16)
        addends[0] = 2048
        for op_type, left, right in _PROBES:
            node = Node.of(helper.make_node(op_type, ["x", "w"], ["y"]), {"": 14}, op_type)
            with suppress(ModelError):
                operands = [addends.reshape(left), np.ones_like(addends).reshape(right)]
                (total,) = self._backend.run(node, operands)
                if 2048 <= np.asarray(total).item() < 2048 + _PROBE_TERMS - 4:
                    return True
        return False


def _sums_halves(node: Node, output: Value) -> bool:
    return node.has(Trait.ANY_ORDER) and Precision.of(output) is Precision.FLOAT16
