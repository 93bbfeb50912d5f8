"""Strict runs of both models in step, each tensor compared and dropped as soon as it has a twin."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...execution.branches import Branches
from ...execution.events import Entered, Held, Returned, Step
from ...execution.lineage import Lineage
from ...execution.stepper import NodeError, Stepper
from ...tensors.dtypes import is_integer
from ...tensors.values import Value
from .declarations import Declarations
from .distance import tensor_diff
from .flat import FlatModel
from .handover import DType, dtype_of, overflows
from .pair import Feeds, ModelPair
from .ranking import VALUES_PER_UNIT
from .tensor_diff import Role, TensorDiff


class ModelRun:
    """One model's strict run, and its tensors that wait for their twins, under A's names."""

    def __init__(
        self,
        pair: ModelPair,
        flat: FlatModel,
        feeds: Mapping[str, Value],
        names: Mapping[str, list[str]],
    ) -> None:
        self.running = True
        self.failure: NodeError | None = None
        self.work = 0.0
        self.dtypes: dict[str, DType] = {}
        self.waiting: dict[str, deque[Value]] = defaultdict(deque)
        self.waiting_bytes = 0
        self.branches = Branches(flat.graph)
        self.declarations = Declarations(flat.declared_dtypes)
        self._flat = flat
        self._names = names
        self._stepper = Stepper(flat.model, feeds, pair.fresh_backend(), graph=flat.graph)
        self.results = self._run()

    @property
    def outputs(self) -> dict[str, Held]:
        return self._stepper.outputs

    def hold(self, name: str, value: Value) -> None:
        """Keep a tensor until the other model has computed its twin."""
        self.waiting[name].append(value)
        self.waiting_bytes += getattr(value, "nbytes", 0) + 1

    def release(self, name: str) -> Value:
        """Hand over the oldest tensor that waits under a name."""
        value = self.waiting[name].popleft()
        self.waiting_bytes -= getattr(value, "nbytes", 0) + 1
        return value

    def _run(self) -> Iterator[tuple[str, Value]]:
        lineage = Lineage()
        try:
            for event in self._stepper:
                lineage.watch(event)
                if isinstance(event, Step | Returned):
                    yield from self._results(event)
                elif isinstance(event, Entered):
                    self.branches.enter(event.graph)
        except NodeError as error:
            self.failure = error
        for name, held in self.outputs.items():  # an input or a weight may be one
            self.declarations.check(name, held.value)
        self.running = False

    def _results(self, event: Step | Returned) -> Iterator[tuple[str, Value]]:
        self.work += 1
        for own, held in zip(event.node.inputs, event.inputs, strict=True):
            if own in self._flat.weights and event.node.op_type != "Gather":
                self.work += getattr(held.value, "size", 0) / VALUES_PER_UNIT
            if own not in self._flat.producers:
                for name in self._names.get(own, ()):
                    self._note_dtype(name, held.value)
        for own, held in zip(event.node.outputs, event.outputs, strict=False):
            if not event.node.is_constant:  # onnxruntime makes it a weight of its own type
                self.declarations.check(own, held.value)
            self.work += getattr(held.value, "size", 0) / VALUES_PER_UNIT
            for name in self._names.get(own, ()):
                self._note_dtype(name, held.value)
                yield name, held.value

    def _note_dtype(self, name: str, value: Value) -> None:
        if (dtype := dtype_of(value)) is not None:
            self.dtypes[name] = dtype


@dataclass(slots=True)
class SideBySide:
    """Both runs, and the comparison of every tensor that they share."""

    a: ModelRun
    b: ModelRun
    tensors: dict[str, TensorDiff] = field(default_factory=dict)
    retyped: set[str] = field(default_factory=set)  # integers on one side only
    too_wide: set[str] = field(default_factory=set)  # B's values are past the range of A's dtype

    def cuts(self, pair: ModelPair) -> set[str]:
        """The tensors at which a value can be handed from one model to the other."""
        unfit = self.retyped | self.too_wide
        alike = (name for name, row in self.tensors.items() if row.comparable and name not in unfit)
        return {*pair.boundary.outputs, *(name for name in alike if name in pair.a.producers)}


def run_side_by_side(pair: ModelPair, feeds: Feeds) -> SideBySide:
    """Step both models on one input set, comparing tensors as their twins appear."""
    links = pair.links
    b_names = defaultdict(list)
    for name, link in links.items():
        b_names[link.name].append(name)
    a = ModelRun(pair, pair.a, feeds.a, {name: [name] for name in links})
    b = ModelRun(pair, pair.b, feeds.b, b_names)
    found = SideBySide(a, b)
    while a.running or b.running:
        # The side that is ahead has more tensors waiting, so the other one catches up.
        a_is_behind = a.running and (a.waiting_bytes <= b.waiting_bytes or not b.running)
        side, other = (a, b) if a_is_behind else (b, a)
        if (result := next(side.results, None)) is None:
            continue
        name, value = result
        if pair.b.is_stored(links[name].name):
            if side is a:
                _compare(found, pair, name, pair.b.stored(links[name].name), value)
        elif other.waiting[name]:
            twin = other.release(name)
            _compare(found, pair, name, *((twin, value) if side is a else (value, twin)))
        elif other.running:
            side.hold(name, value)
    a.waiting.clear()
    b.waiting.clear()
    return found


def _compare(found: SideBySide, pair: ModelPair, name: str, b: Value, a: Value) -> None:
    b = pair.links[name].decoded(b)
    row = tensor_diff(name, Role.ACTIVATION, b, a)
    found.tensors[name] = max(found.tensors.get(name, row), row, key=TensorDiff.badness)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        if is_integer(a.dtype) != is_integer(b.dtype):
            found.retyped.add(name)
        elif overflows(b, a.dtype):
            found.too_wide.add(name)
