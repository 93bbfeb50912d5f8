"""Plain runs of a quantised pair, whose numbers onnxruntime's optimiser may change a great deal."""

from __future__ import annotations

from functools import cached_property

from ...errors import ModelError
from ...execution.executors import OpenModel
from ...tensors.agreement import Precision, Tolerance
from ..pairing.distance import tensor_diff
from ..pairing.pair import Feeds, ModelPair
from ..pairing.tensor_diff import Role
from .results import SetDiff


class PlainRuns:
    """Opens both models when they are first needed."""

    def __init__(self, pair: ModelPair) -> None:
        self._pair = pair

    @cached_property
    def _sessions(self) -> tuple[OpenModel, ...]:
        pair = self._pair
        try:
            return tuple(pair.job.executor.open(side.model) for side in (pair.a, pair.b))
        except ModelError:  # which is for `run` to say
            return ()

    def disagreement(self, strict: SetDiff, feeds: Feeds) -> str | None:
        """How an output differs in plain runs, for models whose strict runs agree."""
        pair = self._pair
        is_reference = pair.job.executor.provider.is_reference
        if is_reference or pair.has_random_nodes or not (pair.can_be_repaired and self._sessions):
            return None
        try:
            a, b = (run(x) for run, x in zip(self._sessions, (feeds.a, feeds.b), strict=True))
        except ModelError:
            return None
        for row in strict.judged:
            # The wider bound on single elements, since either model may hold float16.
            allowed = Tolerance.for_precision(Precision.FLOAT16, row.tolerance)
            theirs = b[pair.boundary.outputs[row.name]]
            if reason := tensor_diff(row.name, Role.OUTPUT, theirs, a[row.name], allowed).reason:
                return f"{row.name}, B against A: {reason}"
        return None
