"""Watches a strict run, and follows every bad value from its origin to its end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakSet

import numpy as np

from nanscope.engine.analysis.trace.damage import State, Taint, as_tensor, shaped_like
from nanscope.engine.analysis.trace.dependence import Computation
from nanscope.engine.analysis.trace.detection import Registrar, has_zero_scale
from nanscope.engine.analysis.trace.fates import Ledger
from nanscope.engine.analysis.trace.propagation import Propagation
from nanscope.engine.analysis.trace.results import Fate, Kind, Origin, Record, Site
from nanscope.engine.analysis.trace.timeline import Survey, Timeline
from nanscope.engine.analysis.trace.unvisited import Coverage
from nanscope.engine.execution.backend import Backend
from nanscope.engine.execution.containers import CONTAINER_OPERATORS
from nanscope.engine.execution.events import (
    Decided,
    Entered,
    Event,
    Held,
    Loaded,
    Moved,
    Place,
    Returned,
    Step,
)
from nanscope.engine.execution.stepper import NodeError, Stepper
from nanscope.engine.onnx.graph import Node
from nanscope.engine.onnx.model import Model
from nanscope.engine.onnx.traits import Trait
from nanscope.engine.tensors.dtypes import Array
from nanscope.engine.tensors.values import Value


@dataclass(frozen=True, slots=True)
class Tracked:
    origins: tuple[Origin, ...]
    primary: Origin | None
    timeline: tuple[Record, ...]
    failure: str | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Tag:
    records: tuple[int, ...]  # in the timeline, of what made the value
    taint: Taint | None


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
        return tracker.conclude(failure)


def site_of(event: Loaded | Step) -> tuple[Kind, str]:
    if isinstance(event, Step):
        return Kind.NODE, event.node.key
    return Kind.INITIALIZER if event.is_weight else Kind.INPUT, event.graph.key + event.name


class _Tracker:
    def __init__(self, model: Model, backend: Backend, optimised: bool) -> None:
        self._model = model
        self._backend = backend
        self._optimised = optimised
        self._ledger = Ledger()
        self._timeline = Timeline()
        self._coverage = Coverage(model)
        self._occurrences = Counter[tuple[Kind, str]]()
        self._alive = WeakSet[Taint]()
        self._weights: dict[tuple[Kind, str], _Tag] = {}
        self._axis_names = model.axis_names

    def watch(self, event: Event) -> None:
        match event:
            case Loaded():
                self._loaded(event)
            case Step():
                self._stepped(event)
            case Moved():
                self._moved(event)
            case Entered():
                self._coverage.enter(event.graph)
            case Decided() if taint := _taint(event.held):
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

    def conclude(self, failure: str | None) -> Tracked:
        ran = len(self._ledger.each())
        nan_makers = {
            (s.birth.site.kind, s.birth.site.key) for s in self._ledger.each() if s.is_nan
        }
        for weight in self._coverage.weights():
            seen = nan_makers if weight.is_attribute else self._occurrences
            if (weight.kind, weight.key) not in seen:
                site = self._site((weight.kind, weight.key))
                known = len(self._ledger.each())
                self._stored(site, weight.name, weight.node, weight.place, weight.read())
                if site.occurrence and weight.node and weight.node.has(Trait.DENSE_MODEL):
                    for strand in self._ledger.each()[known:]:  # read, and yet nothing came out
                        strand.did_harm, strand.absorbed_at = True, weight.node
        for strand in self._ledger.each()[ran:] if failure else ():
            strand.undecided = True
        origins, primary = self._ledger.conclude()
        strands = self._ledger.each()
        harmful = {number for number, s in enumerate(strands) if s.fate is not Fate.MASKED}
        warnings = [] if failure else self._coverage.warnings()
        warnings += [
            f"{s.birth.name} holds +Inf, which these inputs did not read"
            for s in strands
            if s.fate is Fate.MASKED and s.birth.is_weight and s.birth.counts.pos_inf_count
            if s.masked_at is None or s.masked_at.has(Trait.LOOKUP)
        ]
        records = self._timeline.records(origins, harmful)
        return Tracked(origins, primary, records, failure, tuple(warnings))

    def _site(self, key: tuple[Kind, str]) -> Site:
        self._occurrences[key] += 1
        return Site(*key, self._occurrences[key] - 1, self._optimised)

    def _registrar(self, site: Site, name: str, node: Node | None, place: Place) -> Registrar:
        tensor = node.outputs[0] if node and node.outputs else name
        axis_names = () if place.within else self._axis_names.get(tensor, ())
        return Registrar(self._ledger, site, name, node, place, axis_names)

    def _loaded(self, event: Loaded) -> None:
        key = site_of(event)
        tag = self._weights.get(key)
        if tag is None:
            tensor = as_tensor(event.held.value)
            tag = self._stored(self._site(key), event.name, None, event.place, tensor)
            if event.place.within and tag.taint is None:  # a loop reads it again and again
                self._weights[key] = tag
        event.held.tag = tag

    def _stored(self, site: Site, name: str, node: Node | None, place: Place, x: Array) -> _Tag:
        found, taint, known = Survey.of([x]), None, len(self._ledger.each())
        if found.counts.has_issues:
            taint = Taint.of(self._registrar(site, name, node, place).stored(x))
        is_origin = len(self._ledger.each()) > known
        op_type = node.op_type if node else None
        record = self._timeline.add(
            name, op_type, site, place.iteration, found, taints=[taint], is_origin=is_origin
        )
        return self._tag((record,), taint)

    def _stepped(self, step: Step) -> None:
        node, site = step.node, self._site(site_of(step))
        if node.op_type == "Constant":
            tensor = as_tensor(step.outputs[0].value)
            step.outputs[0].tag = self._stored(site, node.name, node, step.place, tensor)
            return
        incoming = [_taint(held) for held in step.inputs]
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
            result = Propagation(Computation(node, inputs, results, self._backend), incoming)
            registrar = self._registrar(site, node.name, node, step.place)
            registrar.computed(result)
            if zero_scale:
                registrar.zero_scale(result)
            taints = list(result.taints())
            self._note_ends(node, result, incoming, taints)
        sources = (record for held in step.inputs if held.tag for record in held.tag.records)
        record = self._timeline.add(
            node.name,
            node.op_type,
            site,
            step.place.iteration,
            found,
            sources,
            taints,
            is_origin=len(self._ledger.each()) > known,
        )
        for held, taint in zip(step.outputs, taints, strict=True):
            held.tag = self._tag((record,), taint)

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
        taints = [_taint(held) or Taint({}) for held in sources]
        tensors = [as_tensor(held.value) for held in sources] if any(map(_taint, sources)) else []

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
        records = {record: None for held in sources if held.tag for record in held.tag.records}
        event.result.tag = self._tag(tuple(records), Taint.of(flows, wide))

    def _deliver(self, name: str, held: Held) -> None:
        if (taint := _taint(held)) and name in self._model.graph.outputs:
            for strand in self._ledger.each(taint.strands(State.LIVE, State.COVERED)):
                strand.spoilt[name] = None
            for strand in self._ledger.each(taint.strands(State.WRONG)):
                strand.skewed[name] = None

    def _tag(self, records: tuple[int, ...], taint: Taint | None) -> _Tag:
        if taint is not None:
            self._alive.add(taint)
        return _Tag(records, taint)


def _taint(held: Held) -> Taint | None:
    taint: Taint | None = held.tag and held.tag.taint
    return taint
