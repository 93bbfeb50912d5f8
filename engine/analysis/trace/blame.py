"""Finding the tensor whose rounding alone moves the outputs most, and what that rounding does."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ...errors import ModelError
from ...onnx.metadata import source_line_of
from ...onnx.operators import operator_of
from ...tensors.dtypes import Array, float_format
from ...tensors.pattern import describe_pattern
from ...tensors.results import Counts
from ...tensors.values import Value
from ...wording import figure, number
from .results import Cause, Fate, Origin, Record
from .wide_runs import Change, WideRuns, rounded

_ONE_BY_ONE = 8  # a larger group is halved
_TRIALS = 48  # after these, the search only follows the worst group down
_TIE = 1.05  # between effects this close, the earlier tensor is blamed


@dataclass(frozen=True)
class Blame:
    """The search among the tensors of `runs`. `error` tells how far some outputs are off."""

    runs: WideRuns
    error: Callable[[Mapping[str, Value]], float]

    def origin(self, observed: float) -> Origin:
        """The origin of outputs that the strict run had `observed` off."""
        # A node that only moves values finds them rounded already.
        records = self.runs.narrow.values()
        suspects = [r for r in records if not operator_of("", r.op_type or "").moves] or [*records]
        # If rounding every tensor does not repeat the fault, it lies inside a kernel.
        native = self._effect(suspects) < min(observed, 1) / 4
        record, effect = _worst(suspects, partial(self._effect, native=native))
        seen: list[Array] = []

        def flush(x: Array, record: Record) -> Array:
            seen[:] = [max([*seen, x], key=lambda one: _damage(one, record))]
            return np.where(rounded(x, record) == 0, np.float32(0), x)

        underflows = self._effect([record], flush) >= effect / 2 and effect > 0
        x = seen[0] if seen else np.zeros(record.shape, np.float32)
        return self._described(record, x, effect, underflows=underflows, native=native)

    def _effect(
        self, group: Sequence[Record], change: Change | None = None, *, native: bool = False
    ) -> float:
        try:
            return self.error(self.runs.outputs(group, change, native=native))
        except ModelError:  # such as two sizes that agree only if both are rounded
            return 0.0

    def _described(
        self, record: Record, x: Array, effect: float, *, underflows: bool, native: bool
    ) -> Origin:
        with np.errstate(all="ignore"):
            narrow = rounded(x, record)
            changed = np.asarray(
                (narrow != x) & np.isfinite(x) & ((narrow == 0) | (not underflows))
            )
            sizes = np.where(changed, np.abs(narrow - x), -1)
        worst = np.unravel_index(sizes.argmax(), x.shape)
        if underflows:
            least = number(float_format(record.dtype).smallest_subnormal, 2)
            what = f"values up to {number(abs(float(x[worst])))} become 0 (its least is {least})"
        elif native:
            what = f"its kernel computes in {record.dtype}"
        else:
            what = f"{figure(float(x[worst]), 7)} becomes {figure(float(narrow[worst]), 7)}"
        changed = changed if changed.any() else np.ones(x.shape, bool)
        model = self.runs.model
        nodes = (node for graph in model.graph.walk() for node in graph.nodes)
        node = next((n for n in nodes if n.address.identity == record.address.identity), None)
        tensor = node.outputs[0] if node else record.name
        return Origin(
            address=record.address,
            cause=Cause.UNDERFLOW if underflows else Cause.PRECISION,
            fate=Fate.ABSORBED,
            counts=Counts(total_elements=x.size),
            wrong_count=int(np.count_nonzero(changed)),
            dtype=record.dtype,
            shape=x.shape,
            first_place=tuple(map(int, np.unravel_index(changed.argmax(), x.shape))),
            detail=f"{what}, which alone moves the output by {figure(effect, 2)}",
            operands=(),
            pattern=describe_pattern(changed, model.axis_names.get(tensor, ())),
            source=source_line_of(node.proto) if node else None,
        )


def _damage(x: Array, record: Record) -> tuple[int, float]:
    """By which the worst of a node's outputs and iterations is chosen."""
    narrow = rounded(x, record)
    errors = np.nan_to_num(np.abs(narrow - x))
    return int(np.count_nonzero((narrow == 0) & (x != 0))), float(errors.max(initial=0))


def _worst(
    suspects: Sequence[Record], effect_of: Callable[[Sequence[Record]], float]
) -> tuple[Record, float]:
    """The suspect with the largest effect. A group's effect is taken to bound its members'."""
    waiting = [(-np.inf, 0, len(suspects))]
    best, most, trials = None, 0.0, 0
    while waiting and (best is None or trials < _TRIALS):
        effect, start, end = heapq.heappop(waiting)
        if best is not None and -effect <= (most / _TIE if start < best else most * _TIE):
            continue
        if end - start == 1 and np.isfinite(effect):
            best, most = start, -effect
            continue
        if trials >= _TRIALS:
            waiting.clear()
        is_small = end - start <= _ONE_BY_ONE
        for low, high in pairwise(
            range(start, end + 1) if is_small else (start, (start + end) // 2, end)
        ):
            heapq.heappush(waiting, (-effect_of(suspects[low:high]), low, high))
            trials += 1
    assert best is not None
    return suspects[best], most
