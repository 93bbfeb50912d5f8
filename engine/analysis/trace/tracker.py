"""Watches a strict run, and follows every bad value from its origin to its end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakSet

import numpy as np

from ...execution.backend import Backend
from ...execution.branches import Branches
from ...execution.containers import CONTAINER_OPERATORS
from ...execution.events import (
    Decided,
    Entered,
    Event,
    Held,
    Loaded,
    Moved,
    Place,
    Returned,
    Step,
    Tag,
)
from ...execution.stepper import NodeError, Stepper
from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...onnx.model import Model
from ...onnx.traits import Trait
from ...tensors.dtypes import Array
from ...tensors.values import Value, holds_values
from .damage import State, Taint, as_tensor, shaped_like
from .dependence import Computation
from .detection import Registrar, has_zero_scale
from .fates import Ledger
from .propagation import Propagation, propagate
from .results import Fate, Origin, Record
from .timeline import Survey, Timeline
from .unvisited import weights


@dataclass(frozen=True, slots=True)
class Tracked:
    origins: tuple[Origin, ...]
    primary: Origin | None
    timeline: tuple[Record, ...]
    failure: str | None
    warnings: tuple[str, ...]
    gave_values: bool  # whether any output holds a value


@dataclass(frozen=True, slots=True)
class _Tag:
    records: tuple[int, ...] = ()  # in the timeline, of what made the value
    taint: Taint | None = None


_TAG = Tag(_Tag())


def track(
    model: Model, values: Mapping[str, Value], backend: Backend, *, optimised: bool = False
) -> Tracked:
    tracker = _Tracker(model, backend, optimised)
    stepper = Stepper(model, values, backend)
    failure = None
    with np.errstate(all="ignore"):
        try:
            for event in stepper:
                tracker.watch(event)
        except NodeError as error:
            failure = str(error)
            tracker.interrupt()  # the error's frames still hold the live values
        return tracker.conclude(failure, gave_values=holds_values(stepper.values.values()))


class _Tracker:
    def __init__(self, model: Model, backend: Backend, optimised: bool) -> None:
        self._model = model
        self._backend = backend
        self._optimised = optimised
        self._ledger = Ledger()
        self._timeline = Timeline()
        self._branches = Branches(model.graph)
        self._occurrences = Counter[tuple[Kind, str]]()
        self._alive = WeakSet[Taint]()
        self._weights: dict[tuple[Kind, str], _Tag] = {}

    def watch(self, event: Event) -> None:
        match event:
            case Loaded():
                self._loaded(event)
            case Step():
                self._stepped(event)
            case Moved():
                self._moved(event)
            case Entered():
                self._branches.enter(event.graph)
            case Decided() if taint := _TAG[event.held].taint:
                for strand in self._ledger.each(taint.strands()):
                    strand.did_harm = True
        if isinstance(event, Step | Returned | Loaded) and not event.place.within:
            if isinstance(event, Loaded):
                self._deliver(event.name, event.held)
            else:
                for name, held in zip(event.node.outputs, event.outputs, strict=False):
                    self._deliver(name, held)

    def interrupt(self) -> None:
        for taint in self._alive:
            for strand in self._ledger.each(taint.strands(State.LIVE, State.COVERED)):
                strand.undecided = True
            for strand in self._ledger.each(taint.strands(State.WRONG)):
                strand.did_harm = True

    def conclude(self, failure: str | None, *, gave_values: bool) -> Tracked:
        ran = len(self._ledger.each())
        nan_makers = {s.birth.address.identity for s in self._ledger.each() if s.is_nan}
        for weight in weights(self._model):
            seen = nan_makers if weight.is_learnt else self._occurrences
            if weight.address.identity not in seen:
                address = self._next_address(weight.address, weight.place)
                known = len(self._ledger.each())
                self._stored(address, weight.node, weight.read())
                if address.occurrence and weight.node and weight.node.has(Trait.DENSE_MODEL):
                    for strand in self._ledger.each()[known:]:  # read, and yet nothing came out
                        strand.did_harm, strand.absorbed_at = True, weight.node
        for strand in self._ledger.each()[ran:] if failure else ():
            strand.undecided = True
        origins, primary = self._ledger.conclude()
        strands = self._ledger.each()
        harmful = {number for number, s in enumerate(strands) if s.fate is not Fate.MASKED}
        warnings = [] if failure else self._branches.warnings()
        warnings += [
            f"{s.birth.address.label} holds +Inf, which these inputs did not read"
            for s in strands
            if s.fate is Fate.MASKED and s.birth.is_weight and s.birth.counts.pos_inf_count
            if s.masked_at is None or s.masked_at.has(Trait.LOOKUP)
        ]
        records = self._timeline.records(origins, harmful)
        return Tracked(origins, primary, records, failure, tuple(warnings), gave_values)

    def _next_address(self, address: Address, place: Place) -> Address:
        """The address of this execution, which is counted."""
        occurrence = self._occurrences[address.identity]
        self._occurrences[address.identity] += 1
        return place.locate(address, occurrence, optimised=self._optimised)

    def _registrar(self, address: Address, node: Node | None) -> Registrar:
        tensor = node.outputs[0] if node and node.outputs else address.name
        axis_names = () if address.within else self._model.axis_names.get(tensor, ())
        return Registrar(self._ledger, address, node, axis_names)

    def _loaded(self, event: Loaded) -> None:
        address = event.address
        tag = self._weights.get(address.identity)
        if tag is None:
            address = self._next_address(address, event.place)
            tag = self._stored(address, None, as_tensor(event.held.value))
            if event.place.within and tag.taint is None:  # a loop reads it again and again
                self._weights[address.identity] = tag
        _TAG[event.held] = tag

    def _stored(self, address: Address, node: Node | None, x: Array) -> _Tag:
        found, taint, known = Survey.of([x]), None, len(self._ledger.each())
        if found.counts.has_issues:
            taint = Taint.of(self._registrar(address, node).stored(x))
        is_origin = len(self._ledger.each()) > known
        record = self._timeline.add(address, found, taints=[taint], is_origin=is_origin)
        return self._tag((record,), taint)

    def _stepped(self, step: Step) -> None:
        node, address = step.node, self._next_address(step.node.address, step.place)
        if node.op_type == "Constant":
            tensor = as_tensor(step.outputs[0].value)
            _TAG[step.outputs[0]] = self._stored(address, node, tensor)
            return
        incoming = [_TAG[held].taint for held in step.inputs]
        # A sequence only holds tensors that were surveyed when they were made.
        passes_on = node.op_type in CONTAINER_OPERATORS and isinstance(step.outputs[0].value, list)
        outputs = [held.value for held in step.outputs if held.value is not None and not passes_on]
        found = Survey.of([as_tensor(value) for value in outputs])
        inputs = [held.value for held in step.inputs]
        zero_scale = has_zero_scale(node, inputs)
        taints: list[Taint | None] = [None] * len(step.outputs)
        known = len(self._ledger.each())
        if any(incoming) or found.counts.has_issues or zero_scale:
            results = [held.value for held in step.outputs]
            result = propagate(Computation(node, inputs, results, self._backend), incoming)
            registrar = self._registrar(address, node)
            registrar.computed(result)
            if zero_scale:
                registrar.zero_scale(result)
            taints = list(result.taints())
            self._note_ends(node, result, incoming, taints)
        sources = (record for held in step.inputs for record in _TAG[held].records)
        is_origin = len(self._ledger.each()) > known
        record = self._timeline.add(address, found, sources, taints, is_origin=is_origin)
        for held, taint in zip(step.outputs, taints, strict=True):
            _TAG[held] = self._tag((record,), taint)

    def _note_ends(
        self,
        node: Node,
        result: Propagation,
        incoming: list[Taint | None],
        outgoing: list[Taint | None],
    ) -> None:
        for strand in self._ledger.each(result.absorbed | result.steering):
            strand.absorbed_at = strand.absorbed_at or node
        for strand in self._ledger.each(result.steering):
            strand.did_harm = True
        for strand in self._ledger.each(result.left_unread):
            strand.left_unread = True
        if node.has(Trait.SHAPE_ONLY):
            return
        came, went = (
            frozenset().union(*(taint.strands() for taint in taints if taint))
            for taints in (incoming, outgoing)
        )
        for strand in self._ledger.each(came - went):
            # A test such as IsNaN only prepares for the node that drops the value.
            if strand.masked_at is None or strand.masked_at.has(Trait.PREPARES_CHOICE):
                strand.masked_at = node

    def _moved(self, event: Moved) -> None:
        sources = event.sources
        taints = [_TAG[held].taint or Taint({}) for held in sources]
        tensors = (
            [as_tensor(held.value) for held in sources] if any(t.flows for t in taints) else []
        )

        def move(parts: list[Array]) -> Array:
            pairs = zip(parts, sources, strict=True)
            return as_tensor(event.move([shaped_like(part, held.value) for part, held in pairs]))

        pairs = list(zip(taints, tensors, strict=False))
        flows = [
            (flow, move([taint.flows.get(flow, np.zeros(x.shape, bool)) for taint, x in pairs]))
            for flow in {flow for taint in taints for flow in taint.flows}
        ]
        wide = None
        if any(taint.wide is not None for taint in taints):
            wide = move([x.astype(np.float64) if t.wide is None else t.wide for t, x in pairs])
        records = {record: None for held in sources for record in _TAG[held].records}
        _TAG[event.result] = self._tag(tuple(records), Taint.of(flows, wide))

    def _deliver(self, name: str, held: Held) -> None:
        if (taint := _TAG[held].taint) and name in self._model.graph.outputs:
            for strand in self._ledger.each(taint.strands(State.LIVE, State.COVERED)):
                strand.spoilt[name] = None
            for strand in self._ledger.each(taint.strands(State.WRONG)):
                strand.skewed[name] = None

    def _tag(self, records: tuple[int, ...], taint: Taint | None) -> _Tag:
        if taint is not None:
            self._alive.add(taint)
        return _Tag(records, taint)
