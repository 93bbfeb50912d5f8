"""Describing an origin: its cause, its place in the program and the batch, and its tensors."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ...analysis.trace.results import Cause, Diagnosis
from ...onnx import address
from ...onnx.address import Address
from ...reports.tensors import Fetched
from ...tensors.arrays import as_array
from ...tensors.detection import count_nan_inf
from ...tensors.dtypes import Array
from ...tensors.pattern import describe_pattern
from ...tensors.results import Kind
from ..results import Phase, WatchOrigin
from . import advice
from .causes import diagnose
from .ledger import Kept, Moment, Place, Result, one_of_each
from .names import Names
from .reading import Spot, spots_in
from .tensors import Tensor, dtype_name, real

_FROM_INFINITY = (Cause.INF_MINUS_INF, Cause.ZERO_TIMES_INF, Cause.INF_OVER_INF, Cause.MASKED_ROW)
_UNNAMED = re.compile(r"^input\b")
_MOST_ROWS = 1024


@dataclass(slots=True)
class Step:
    """What a report needs of one step, besides its origins."""

    number: int
    results: list[Result]
    inputs: dict[str, Kept] = field(default_factory=dict)
    batch_shape: tuple[int, ...] = ()  # of the first input of the last outermost module
    activations: list[Result] = field(default_factory=list)  # the outputs of modules
    gradients: list[Result] = field(default_factory=list)  # of the parameters
    is_scaled: bool = False  # whether GradScaler scaled its loss
    copied_inputs: dict[str, Array] | None = None

    def input_arrays(self) -> dict[str, Array]:
        if self.copied_inputs is None:
            kept = {name: one.tensor for name, one in self.inputs.items()}
            return {name: copied(x) for name, x in kept.items() if x is not None}
        return self.copied_inputs


@dataclass(slots=True, eq=False)
class Finding:
    """An origin, with what ranks it and the evidence for it."""

    origin: WatchOrigin
    key: object
    order: float  # when it was made
    is_filler: bool = False  # an Inf that the program put there on purpose
    is_mask: bool = False  # the same, for -Inf
    looks_like_mask: bool = False  # a tensor of 0 and -Inf, however it was made
    is_elementwise: bool = False
    tensors: list[tuple[str, Tensor, bool]] = field(default_factory=list)  # name, value, is input
    step: Step | None = None

    @property
    def precedence(self) -> tuple[int, float]:
        """The earliest is primary. A mask yields to the operator that misuses it."""
        if self.is_mask or self.origin.is_remote:
            return 2, self.order
        if self.origin.cause not in _FROM_INFINITY:
            return 0, self.order
        return 1 if self.is_elementwise or self.origin.cause is Cause.MASKED_ROW else 3, self.order

    def fetched(self) -> list[Fetched]:
        return [Fetched(name, copied(x), is_input=is_input) for name, x, is_input in self.tensors]


def copied(x: Tensor) -> Array:
    return np.array(as_array(x))


def address_of(result: Result) -> Address:
    moment, operator = result.moment, result.operator
    op_type = moment.node or operator.name
    name = f"{type(moment.optimiser).__name__}'s {op_type}" if moment.optimiser else op_type
    return Address(address.Kind.NODE, str(result.serial), name, op_type, moment.site.module)


class Findings:
    """Makes findings. With `masks`, a mask that every step makes again is described only once."""

    def __init__(
        self,
        names: Names,
        step: Step,
        now: Moment,
        saw_compiled: bool,
        masks: dict[object, Finding] | None = None,
        late_start: int = 0,
    ) -> None:
        self._late_start = late_start
        self._names, self._step, self._now = names, step, now
        self._saw_compiled, self._masks = saw_compiled, masks

    def born(
        self, result: Result, place: Place | None, kind: Kind, infinities: Sequence[Spot]
    ) -> Finding:
        """The origin at an operator."""
        own, moment, stem = result.kept, result.moment, result.operator.stem
        assert own is not None
        site = result.operator, moment.site
        if self._masks and kind is Kind.NEG_INF and site in self._masks:
            return self._masks[site]
        if place is None:
            place = next((spot.place for spot in spots_in(own) if spot.kind is kind), None)
        diagnosis = diagnose(result, place, kind, infinities)
        if moment.phase is Phase.BACKWARD and diagnosis.cause is Cause.ZERO_OVER_ZERO:
            # An infinite slope gives 0 ÷ 0 wherever the gradient that comes in is 0.
            for spot in (one for one in spots_in(own) if one.kind is not Kind.NAN):
                other = diagnose(result, spot.place, spot.kind, ())
                if other.cause is Cause.DIVISION_BY_ZERO:
                    diagnosis, place, kind = other, spot.place, spot.kind
                    break
        where = address_of(result)
        cure = advice.advice(diagnosis.cause, moment, stem, result.dtype)
        if stem.startswith("lift_fresh"):
            where = where._replace(name="a constant")
        if stem.startswith("lift_fresh") and math.prod(own.shape) > 1:
            where = where._replace(kind=address.Kind.INPUT, name=self._input_name(own) or "data")
            cure = ""
        if moment.phase is Phase.OPTIMISER and (stored := self._names.stored_at(own.storage)):
            where = where._replace(module=stored[0].rpartition(".")[0] or None)
        origin = self._origin(where, moment, own, Spot(own, kind, place), diagnosis, cure)
        rows = () if self._may_be_of_a_weight(result) else origin.rows
        origin = replace(origin, operator=result.operator.full_name, rows=rows)
        tensors = [("result", own.tensor, False)]
        tensors += [(name, kept.tensor, True) for name, kept in result.operands()]
        finding = self._finding(origin, result.serial, result.serial, tensors)
        finding.is_elementwise = result.operator.is_elementwise
        if origin.cause is Cause.STORED and kind is not Kind.NAN:
            finding.is_filler = where.kind is address.Kind.NODE or finding.looks_like_mask
            finding.is_mask = finding.is_filler and kind is Kind.NEG_INF
        return self._shared(site, finding)

    def outside(self, spot: Spot, reader: Result | None, writer: Result | None) -> Finding:
        """The origin of values that no operator was seen to write.

        `writer` is the collective that filled their tensor, or the `empty` that did not.
        """
        kept, moment = spot.kept, reader.moment if reader else self._now
        site = "outside", moment.site, kept.shape
        if self._masks and spot.kind is Kind.NEG_INF and site in self._masks:
            return self._masks[site]
        stored, given = self._names.stored_at(kept.storage), self._input_name(kept)
        where = Address(address.Kind.INPUT, f"outside {kept.storage}", given or "tensor")
        cause, detail, cure = Cause.STORED, "they were there when the watch first saw it", ""
        if writer is not None:
            where, moment = address_of(writer), writer.moment
            detail, cure = "this memory was never written", "Use torch.zeros, or fill all of it."
            if writer.operator.is_collective:
                where = where._replace(name=writer.operator.name, op_type=writer.operator.name)
                detail, cure = "they came from another process", "Read the other ranks' reports."
        elif stored:
            module = stored[0].rpartition(".")[0] or None
            where = where._replace(kind=address.Kind.INITIALIZER, name=stored[0], module=module)
        elif moment.phase is Phase.OPTIMISER and moment.optimiser and reader:
            name = f"{type(moment.optimiser).__name__}'s state"
            where = where._replace(kind=address.Kind.INITIALIZER, name=name)
        elif not given and (self._saw_compiled or moment.phase is not Phase.FORWARD):
            where = where._replace(kind=address.Kind.NODE, name="unseen code")
            cause, cure = Cause.UNKNOWN, advice.UNSEEN
            detail = "they were made inside torch.compile or an extension, or before the watch"
        is_old = self._late_start and moment.step < self._late_start + bool(stored)
        if is_old and writer is None and not given:
            if not stored and where.kind is not address.Kind.INITIALIZER:
                name = f"a tensor from before step {self._late_start}"
                where = where._replace(kind=address.Kind.INITIALIZER, name=name)
            if moment.phase is Phase.BACKWARD:  # a gradient, which was found in the update
                moment = moment._replace(phase=Phase.OPTIMISER)
            cause, cure = Cause.STORED, advice.EARLIER
            detail = f"they were bad already when watching began, at step {self._late_start}"
        if spot.place is None:
            spot = next((one for one in spots_in(kept) if one.kind is spot.kind), spot)
        origin = self._origin(where, moment, kept, spot, Diagnosis(cause, detail), cure)
        origin = replace(origin, is_remote=writer is not None and writer.operator.is_collective)
        order = writer.serial if writer else -1
        finding = self._finding(origin, where.key, order, [(where.name, kept.tensor, False)])
        is_buffer = stored is not None and not stored[1]
        is_constant = is_buffer or finding.looks_like_mask or math.prod(kept.shape) == 1
        finding.is_filler = is_constant and not origin.nan_count and not (stored and stored[1])
        finding.is_mask = finding.is_filler and not origin.pos_inf_count
        return self._shared(site, finding)

    def _shared(self, site: object, finding: Finding) -> Finding:
        if self._masks is not None and finding.is_mask:
            finding.tensors, finding.step = [], None
            self._masks[site] = finding
        return finding

    def _finding(self, origin: WatchOrigin, key: object, order: int, tensors: list[Any]) -> Finding:
        own = tensors[0][1]
        kept = [one for one in tensors if one[1] is not None and one[1].numel()]
        finding = Finding(origin, key, order, tensors=kept, step=self._step)
        if own is not None and origin.neg_inf_count == origin.counts.total_issues:
            zeros = int((real(own) == 0).sum())
            finding.looks_like_mask = 0 < zeros == own.numel() - origin.neg_inf_count
        return finding

    def _input_name(self, kept: Kept) -> str | None:
        inputs = self._step.inputs.items()
        name = next((name for name, one in inputs if one.storage == kept.storage), None)
        return name and _UNNAMED.sub("batch", name)  # sentences put "input" before it

    def _origin(
        self, where: Address, moment: Moment, kept: Kept, spot: Spot, why: Diagnosis, cure: str
    ) -> WatchOrigin:
        total = math.prod(kept.shape)
        counts = one_of_each([spot.kind], total)
        pattern, detail, first = "", why.detail, spot.place or ()
        rows: tuple[int, ...] = ()
        if kept.tensor is None:
            detail += " (its tensors were not kept)"
        else:
            counts = count_nan_inf(kept.tensor)
            mask = (~torch.isfinite(real(kept.tensor))).cpu().numpy()
            pattern = describe_pattern(mask)
            alike = (one.place for one in spots_in(kept) if one.kind is spot.kind and one.place)
            first = (0,) * mask.ndim if mask.all() else next(alike, first)
            if where.kind is not address.Kind.INITIALIZER:
                rows = self._rows(mask, moment.phase)
        return WatchOrigin(
            where,
            id=where.name,
            cause=why.cause,
            counts=counts,
            dtype=dtype_name(kept.dtype),
            shape=kept.shape,
            first_place=first,
            detail=detail,
            operands=why.operands,
            pattern=pattern,
            source=moment.site.source,
            cure=cure,
            phase=moment.phase,
            step=moment.step,
            code=moment.site.code,
            via=moment.site.via,
            rows=rows,
        )

    def _rows(self, mask: Array, phase: Phase) -> tuple[int, ...]:
        """Known where the first axis is the batch's, or the batch's and its tokens' together."""
        batch = self._step.batch_shape or mask.shape[:1]
        if phase is Phase.OPTIMISER or not mask.ndim or mask.shape[0] not in np.cumprod(batch[:2]):
            return ()
        return tuple(np.flatnonzero(mask.reshape(batch[0], -1).any(axis=1))[:_MOST_ROWS].tolist())

    def _may_be_of_a_weight(self, result: Result) -> bool:
        """A weight's gradient has no rows of the batch, though its first axis may be as long."""
        if result.moment.phase is not Phase.BACKWARD or result.operator.is_elementwise:
            return False
        return any(x.shape in (result.shape, result.shape[::-1]) for x in self._names.parameters)
