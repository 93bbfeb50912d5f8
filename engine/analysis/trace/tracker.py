"""Watching a strict run, to follow every bad value from its origin to its end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakSet

import numpy as np

from ...execution.backend import Backend, is_random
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
from ...tensors.values import Value
from . import wrapping
from .damage import Damage, State, as_tensor, faults_in, shaped_like
from .dependence import Computation
from .detection import OriginDetector, has_zero_scale
from .fates import Fault, FaultTable
from .inner_sums import InnerSums
from .pools import carry
from .propagation import NodeDamage
from .results import Fate, Origin, Record
from .timeline import Timeline, surveyed
from .weights import weights
from .wide_runs import Draw, shapes_of


@dataclass(frozen=True, slots=True)
class TrackedRun:
    """What one tracked run has found."""

    origins: tuple[Origin, ...]
    primary: Origin | None
    timeline: tuple[Record, ...]
    failure: str | None
    warnings: tuple[str, ...]
    outputs: Mapping[str, Value]  # none if it failed
    draws: Mapping[str, Sequence[Draw]]  # of each random node, by its key


@dataclass(frozen=True, slots=True)
class _Note:
    records: tuple[int, ...] = ()  # in the timeline, of what made the value
    damage: Damage | None = None


_NOTE = Tag(_Note())


def track(
    model: Model,
    values: Mapping[str, Value],
    backend: Backend,
    *,
    optimised: bool = False,
    unjudged: Container[str] = (),
    carried: Container[str] = (),
) -> TrackedRun:
    """Step a model on one input set, and find its origins and their fates.

    Reaching an `unjudged` output does no harm, but for wrong numbers in one that is `carried`:
    the next step could not tell them from right ones.
    """
    tracker = _Tracker(model, backend, optimised, unjudged, carried)
    stepper = Stepper(model, values, backend)
    failure = None
    with np.errstate(all="ignore"):
        try:
            for event in stepper:
                tracker.watch(event)
        except NodeError as error:
            failure = str(error)
            tracker.interrupt()  # the error's frames still hold the live values
        return tracker.conclude(failure, stepper.values)


class _Tracker:
    """Follows the damage of each live value, and notes on each fault what it reaches."""

    def __init__(
        self,
        model: Model,
        backend: Backend,
        optimised: bool,
        unjudged: Container[str],
        carried: Container[str],
    ) -> None:
        self._unjudged, self._carried = unjudged, carried
        self._model = model
        self._backend = backend
        self._optimised = optimised
        self._table = FaultTable()
        self._timeline = Timeline()
        self._inner_sums = InnerSums(backend)
        self._draws: dict[str, list[Draw]] = {}
        self._branches = Branches(model.graph)
        self._occurrences = Counter[tuple[Kind, str]]()
        self._alive = WeakSet[Damage]()
        self._weights: dict[tuple[Kind, str], _Note] = {}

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
            case Decided() if damage := _NOTE[event.held].damage:
                for fault in self._table.each(faults_in([damage])):
                    fault.harmed_the_run = True
        if isinstance(event, Step | Returned | Loaded) and not event.place.within:
            if isinstance(event, Loaded):
                self._deliver(event.name, event.held)
            else:
                for name, held in zip(event.node.outputs, event.outputs, strict=False):
                    self._deliver(name, held)

    def interrupt(self) -> None:
        """A node has failed: settle what can be said of the values that were still live."""
        for fault in self._table.each(faults_in(self._alive, State.NON_FINITE, State.UNDER_NAN)):
            fault.undecided = True
        for fault in self._table.each(faults_in(self._alive, State.WRONG)):
            fault.harmed_the_run = True

    def conclude(self, failure: str | None, outputs: Mapping[str, Value]) -> TrackedRun:
        """Check the weights that the run did not read, and then decide the fates."""
        ran = len(self._table.each())
        nan_makers = {one.origin.address.identity for one in self._table.each() if one.is_nan}
        for weight in weights(self._model):
            # A run may skip a learnt value, so check those unless their node has given NaN.
            seen = nan_makers if weight.is_learnt else self._occurrences
            if weight.address.identity not in seen:
                address = self._next_address(weight.address, weight.place)
                known = len(self._table.each())
                self._stored(address, weight.node, weight.read())
                if address.occurrence and weight.node and weight.node.has(Trait.DENSE_MODEL):
                    for fault in self._table.each()[known:]:  # read, and yet nothing came out
                        fault.harmed_the_run, fault.made_wrong_at = True, weight.node
                if any(node.hides_subgraphs for node in weight.place.within):
                    self._judge_hidden(self._table.each()[known:], weight.place.within[0])
        for fault in self._table.each()[ran:] if failure else ():
            fault.undecided = True
        origins, primary = self._table.conclude()
        faults = self._table.each()
        harmful = sum(1 << n for n, one in enumerate(faults) if one.fate is not Fate.MASKED)
        warnings = [] if failure else self._branches.warnings()
        warnings += [
            f"{one.origin.address.label} holds +Inf, which these inputs did not read"
            for one in faults
            if one.fate is Fate.MASKED and one.is_weight and one.origin.pos_inf_count
            if one.masked_at is None or one.masked_at.has(Trait.LOOKUP)
        ]
        warnings += self._inner_sums.warnings()
        records = self._timeline.records(origins, harmful)
        return TrackedRun(origins, primary, records, failure, tuple(warnings), outputs, self._draws)

    def _judge_hidden(self, faults: Sequence[Fault], owner: Node) -> None:
        """A NaN weight in a subgraph that a kernel has run whole must be taken as read."""
        for fault in faults if self._occurrences[owner.address.identity] else ():
            if fault.is_nan:
                fault.harmed_the_run, fault.made_wrong_at = True, owner

    def _next_address(self, address: Address, place: Place) -> Address:
        """The address of this execution, which is counted."""
        occurrence = self._occurrences[address.identity]
        self._occurrences[address.identity] += 1
        return place.locate(address, occurrence, optimised=self._optimised)

    def _detector(self, address: Address, node: Node | None) -> OriginDetector:
        tensor = node.outputs[0] if node and node.outputs else address.name
        axis_names = () if address.within else self._model.axis_names.get(tensor, ())
        return OriginDetector(self._table, address, node, axis_names)

    def _loaded(self, event: Loaded) -> None:
        address = event.address
        note = self._weights.get(address.identity)
        if note is None:
            address = self._next_address(address, event.place)
            note = self._stored(address, None, as_tensor(event.held.value))
            if event.place.within and note.damage is None:  # a loop reads it again and again
                self._weights[address.identity] = note
        _NOTE[event.held] = note

    def _stored(self, address: Address, node: Node | None, x: Array) -> _Note:
        found, damage, known = surveyed(address, [x]), None, len(self._table.each())
        if found.counts.has_issues:
            damage = Damage.of(self._detector(address, node).stored(x))
        is_origin = len(self._table.each()) > known
        record = self._timeline.add(found, (), [damage], is_origin)
        return self._note((record,), damage)

    def _stepped(self, step: Step) -> None:
        node, address = step.node, self._next_address(step.node.address, step.place)
        if node.op_type == "Constant":
            tensor = as_tensor(step.outputs[0].value)
            _NOTE[step.outputs[0]] = self._stored(address, node, tensor)
            return
        incoming = [_NOTE[held].damage for held in step.inputs]
        # A sequence only holds tensors that were surveyed when they were made.
        passes_on = node.op_type in CONTAINER_OPERATORS and isinstance(step.outputs[0].value, list)
        outputs = [held.value for held in step.outputs if held.value is not None and not passes_on]
        found = surveyed(address, [as_tensor(value) for value in outputs])
        inputs = [held.value for held in step.inputs]
        zero_scale = has_zero_scale(node, inputs)
        damages: list[Damage | None] = [None] * len(step.outputs)
        known = len(self._table.each())
        results = [held.value for held in step.outputs]
        may_wrap = wrapping.may_wrap(node, inputs, results)
        if is_random(node, inputs):
            self._draws.setdefault(node.key, []).append(Draw(shapes_of(inputs), results))
        self._inner_sums.check(node, address, inputs, found)
        if any(incoming) or found.counts.has_issues or zero_scale or may_wrap:
            computation = Computation(node, inputs, results, self._backend)
            result = carry(computation, incoming, self._table.unused)
            detector = self._detector(address, node)
            detector.computed(result)
            if zero_scale:
                detector.zero_scale(result)
            if (wrapped := wrapping.follow(result, incoming, may_wrap=may_wrap)) is not None:
                detector.wrapped(result, wrapped)
            damages = list(result.damages())
            self._note_ends(node, result, incoming, damages)
        sources = (record for held in step.inputs for record in _NOTE[held].records)
        is_origin = len(self._table.each()) > known
        record = self._timeline.add(found, sources, damages, is_origin)
        for held, damage in zip(step.outputs, damages, strict=True):
            _NOTE[held] = self._note((record,), damage)

    def _note_ends(
        self,
        node: Node,
        result: NodeDamage,
        incoming: list[Damage | None],
        outgoing: list[Damage | None],
    ) -> None:
        """Note the faults that this node has absorbed, masked or been steered by."""
        for fault in self._table.each(result.made_wrong | result.steering):
            fault.made_wrong_at = fault.made_wrong_at or node
        for fault in self._table.each(result.steering):
            fault.harmed_the_run = True
        for fault in self._table.each(result.left_unread):
            fault.left_unread = True
        if node.has(Trait.EXPECTS_BAD):
            for fault in self._table.each(faults_in(incoming)):
                fault.is_expected |= not fault.left_unread
        if node.has(Trait.SHAPE_ONLY):
            return
        for fault in self._table.each(faults_in(incoming) & ~faults_in(outgoing)):
            # A test such as IsNaN only prepares for the node that drops the value.
            if fault.masked_at is None or fault.masked_at.has(Trait.PREPARES_CHOICE):
                fault.masked_at = node

    def _moved(self, event: Moved) -> None:
        sources = event.sources
        damages = [(_NOTE[held].damage or Damage({})).apart() for held in sources]
        tensors = (
            [as_tensor(held.value) for held in sources] if any(d.effects for d in damages) else []
        )

        def move(parts: list[Array]) -> Array:
            pairs = zip(parts, sources, strict=True)
            return as_tensor(event.move([shaped_like(part, held.value) for part, held in pairs]))

        pairs = list(zip(damages, tensors, strict=False))
        effects = [
            (
                effect,
                move([damage.effects.get(effect, np.zeros(x.shape, bool)) for damage, x in pairs]),
            )
            for effect in {effect for damage in damages for effect in damage.effects}
        ]
        wide = None
        if any(damage.wide is not None for damage in damages):
            wide = move([x.astype(np.float64) if d.wide is None else d.wide for d, x in pairs])
        records = {record: None for held in sources for record in _NOTE[held].records}
        _NOTE[event.result] = self._note(tuple(records), Damage.of(effects, wide))

    def _deliver(self, name: str, held: Held) -> None:
        """Note the faults that reach a value, if it is an output of the model."""
        if (damage := _NOTE[held].damage) and name in self._model.graph.outputs:
            is_judged = name not in self._unjudged
            for fault in self._table.each(faults_in([damage], State.NON_FINITE, State.UNDER_NAN)):
                (fault.non_finite_outputs if is_judged else fault.unjudged_outputs)[name] = None
            is_judged |= name in self._carried
            for fault in self._table.each(faults_in([damage], State.WRONG)):
                (fault.wrong_outputs if is_judged else fault.unjudged_outputs)[name] = None

    def _note(self, records: tuple[int, ...], damage: Damage | None) -> _Note:
        if damage is not None:
            self._alive.add(damage)
        return _Note(records, damage)
