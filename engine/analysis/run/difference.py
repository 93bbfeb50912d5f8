"""Two runs whose outputs differ, and the wording of how far."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...execution.executors import Executor
from ...onnx.address import Address
from ...onnx.graph import Node
from ...onnx.model import Model
from ...tensors.agreement import Agreement, Precision, Tolerance
from ...tensors.values import Value
from ...wording import figure
from .pairs import judge_all


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """A plain run and a reference run whose outputs differ, with all that gave them."""

    model: Model
    source: Model  # as the user gave it: `model` may have its random nodes replaced by inputs
    values: Mapping[str, Value]
    executor: Executor
    plain: Mapping[str, Value]
    expected: Mapping[str, Value]
    tolerances: Mapping[str, Tolerance]
    precision: Precision
    optimised: bool  # whether the plain run was

    def gap(self, outputs: Mapping[str, Value], reference: Mapping[str, Value]) -> Agreement:
        """How the worst output of one run compares with that of another."""
        found = (agreement for _, agreement in judge_all(outputs, reference, self.tolerances))
        return max(found, key=lambda one: (not one.agrees, _mismatched(one), one.relative_error))

    def address(self, node: Node) -> Address:
        """Where a node of `model` is in the user's."""
        nodes = (one for graph in self.source.graph.walk() for one in graph.nodes)
        same = (one for one in nodes if (one.name, one.outputs) == (node.name, node.outputs))
        return (node if self.model is self.source else next(same, node)).address


def _mismatched(gap: Agreement) -> bool:
    return gap.comparison is None or gap.comparison.mismatched > 0


def by_how_much(gap: Agreement) -> str:
    """The words that follow 'they differ'."""
    if gap.comparison is None:
        return "in shape"
    if gap.comparison.mismatched:
        share = f"in {gap.comparison.mismatched:,} of {gap.comparison.total_elements:,} values"
        return share if gap.comparison.exact else f"{share}, by being NaN or Inf"
    if gap.comparison.reference_largest == 0:
        return "entirely, as one side is all zeros"
    return f"by {figure(gap.relative_error, 2)} (relative error)"
