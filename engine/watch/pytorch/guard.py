"""`ns.guard`: a cheap check of each step, and a replay under the watch of one that fails it."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import torch

from ...errors import UsageError
from ...tensors.detection import count_nan_inf
from ...wording import first_line
from ..report import WatchReport, report_of
from ..results import Captured, Harm, StepPeaks, Watched
from ..sites import Site, site_of
from ..watching import Watch
from .archive import HISTORY_STEPS
from .arguments import Arguments
from .crashes import suspects_of
from .names import modules_of
from .reporting import with_timeline
from .snapshot import Snapshot
from .symptoms import Symptom, screen, spoilt_update, symptoms_of
from .tensors import Masks, Tensor, floats, is_surely_finite, tensors_in, unobserved
from .training import (
    COLLAPSED_SCALE,
    TrainingHooks,
    collapse_warning,
    parameters_of,
    rank_and_size,
    skip_flag,
)

P = ParamSpec("P")
R = TypeVar("R")

_NOT_REPEATED = (
    "a replay of the step under the watch was clean, so it depends on something that was not "
    "restored: data that the step fetches or changes itself, a counter, its own Generator, "
    "gradients of earlier calls, or a kernel that is not deterministic"
)
_CHANGED = (
    "the step changed an argument of shape {shape} in place, so it could not be replayed: "
    "change a clone of it, or run again under `nanscope watch --from-step {step}`"
)
_TOO_LATE = "the update had already spoilt the weights, so the step could not be replayed"


class _Halt(BaseException):
    """Unwinds the user's step, past any `except Exception` of theirs."""


class Guard(TrainingHooks):
    """Checks losses, gradients and buffers before an update, and the weights after it."""

    def __init__(self, model: Any, optimiser: Any) -> None:
        super().__init__()
        if optimiser is not None and not hasattr(optimiser, "param_groups"):
            raise UsageError(f"the optimiser must be torch's, not {type(optimiser).__name__}")
        self._model, self._optimiser = model, optimiser
        self._step, self._masks = 0, Masks()
        self._is_running = self._has_run = False
        self._has_optimiser = optimiser is not None
        self._history: deque[StepPeaks] = deque(maxlen=HISTORY_STEPS)

    def decorate(self, function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function):
            raise UsageError(f"guard decorates a function, not {type(function).__name__}")

        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            __tracebackhide__ = True
            if self._is_running:
                return function(*args, **kwargs)
            self._is_running = True
            try:
                return self._run(function, args, kwargs)
            finally:
                self._is_running = False
                self._forget()

        return guarded

    def _forget(self) -> None:
        self._losses: list[Tensor] = []
        self._symptoms: list[Symptom] = []
        self._warnings: list[str] = []
        self._updates: list[tuple[Any, Site]] = []  # that this call has made
        self._called: list[Any] = []  # optimisers
        self._has_gradients = False  # that no check has seen, and no scaler will
        self._snapshot: Snapshot | None = None
        self.scaler = None

    def _run(self, function: Callable[..., R], args: Any, kwargs: Any) -> R:
        __tracebackhide__ = True
        self._forget()
        start, given = self._step, Arguments(args, kwargs)
        crash = None
        self._modules = modules_of(self._model)
        own = (x for module in self._modules for x in module._parameters.values())
        others = parameters_of(self._optimiser) if self._optimiser else []
        self._parameters = list({id(x): x for x in (*own, *others) if x is not None}.values())
        with unobserved():
            self._snapshot = snapshot = Snapshot(
                self._modules, {x.device for x in self._parameters}
            )
        with suppress(_Halt), ExitStack() as stack:
            if not self._has_run:  # or else the first update would be blamed for a bad checkpoint
                self._has_run = True
                self._check(self._parameters, [])
            self.attach(stack)
            try:
                returned = function(*args, **kwargs)
            except Exception as error:
                if not (suspects := suspects_of(error)):
                    raise
                crash, role = error, f"an operand of the call that raised {type(error).__name__}"
                self._symptoms = [Symptom(role, None, suspects[0])]
                raise _Halt from None
            if self._step == start:
                self._losses += _losses_in(returned)
            updated = [x for optimiser, _ in self._updates for x in parameters_of(optimiser)]
            weights = updated or self._parameters * (self._step > start)
            self._check(weights, self._parameters if self._has_gradients else [])
            return returned
        report = self._explain(function, given, snapshot, start)
        if crash is not None and not (report.primary or self._symptoms[0].tensor.isnan().any()):
            raise crash  # an Inf with no origin may be a mask's
        raise report.error() from crash

    def _check(
        self, weights: list[Tensor], differentiated: list[Tensor], returned: Sequence[Tensor] = ()
    ) -> None:
        """`returned` are gradients from autograd.grad."""
        losses, self._losses = self._losses, []
        buffers = [x for module in self._modules for x in module._buffers.values()]
        buffers = [x for x in buffers if x not in self._masks]
        gradients = [x.grad for x in differentiated]
        with unobserved():
            is_finite, largest = screen([*losses, *buffers, *weights], [*gradients, *returned])
            if not is_finite:
                bad = [
                    *symptoms_of("the loss", [None] * len(losses), losses),
                    *symptoms_of("the buffer", buffers, buffers),
                    *symptoms_of("the parameter", weights, weights),
                    *symptoms_of("the gradient of", differentiated, gradients),
                    *symptoms_of("a gradient", [None] * len(returned), returned),
                ]
                self._symptoms = [one for one in bad if not self._is_meant(one)]
                for x in () if self._symptoms else filter(_overflows_a_sum, buffers):
                    self._masks.add(x)
        if self._symptoms:
            raise _Halt
        if largest is not None:
            self._history.append(StepPeaks(max(self._step - 1, 0), None, largest))

    def _is_meant(self, symptom: Symptom) -> bool:
        """Infinities that a buffer had before the step are a mask, or a starting value."""
        if symptom.role != "the buffer" or symptom.tensor.isnan().any():
            return False
        assert self._snapshot is not None
        before = (copy for _, _, x, copy in self._snapshot.buffers if x is symptom.tensor)
        return any(copy.isinf().sum() >= symptom.tensor.isinf().sum() for copy in before)

    def loss_known(self, loss: Tensor) -> None:
        self._losses.append(loss.detach())
        if self.scaler is not None and self._snapshot is not None:
            self._snapshot.add_scaler(self.scaler)

    def backward_ended(self, inputs: list[Tensor], returned: list[Tensor]) -> None:
        self._step += 1
        self._has_gradients = self.scaler is None
        if self.scaler is not None and (scale := self.scaler.get_scale()) < COLLAPSED_SCALE:
            self._warnings = [collapse_warning(scale)]
            self._check([], self._parameters)
        elif self._has_gradients and not self._has_optimiser:  # the update may be written by hand
            self._has_gradients = False
            self._check([], self._parameters, returned)

    def gradients_ready(self, optimiser: Any) -> None:
        self._has_gradients, self._has_optimiser = False, True
        self._called.append(optimiser)
        self._check([], [] if skip_flag(optimiser) else parameters_of(optimiser))

    def updated(self, optimiser: Any) -> None:
        if not skip_flag(optimiser):
            self._updates.append((optimiser, site_of(sys._getframe())))

    def _explain(
        self, function: Callable[..., object], given: Arguments, snapshot: Snapshot, start: int
    ) -> WatchReport:
        names = {id(x): name for name, x in self._model.named_parameters()}
        names |= {id(x): name for name, x in self._model.named_buffers()}

        def name(one: Symptom) -> str:
            return names.get(id(one.owner)) or f"a tensor of shape {list(one.tensor.shape)}"

        symptoms = self._symptoms
        victims = [x.role if x.owner is None else f"{x.role} {name(x)}" for x in symptoms]
        ranks, step = rank_and_size(), max(self._step - 1, start)
        known = Watched(
            harm=Harm(tuple(dict.fromkeys(victims)), step),
            backward_passes=self._step,
            history=tuple(self._history),
            rank=ranks[0] if ranks else None,
        )
        with unobserved():
            found = f"{victims[0]} holds {count_nan_inf(floats(symptoms[0].tensor))}"
            for optimiser, site in self._updates:
                own = set(map(id, parameters_of(optimiser)))
                for one in (x for x in symptoms if id(x.tensor) in own):
                    origin, tensors = spoilt_update(one.tensor, name(one), optimiser, site, step)
                    known = replace(known, origins=(origin,), primary=origin, warnings=(_TOO_LATE,))
                    captured = Captured({origin.address: tensors})
                    return report_of(with_timeline(known, [], ()), captured)
        if self._step > start and any(one.role == "the parameter" for one in symptoms):
            return report_of(replace(known, warnings=(found, _TOO_LATE)))
        own = set(map(id, self._parameters))
        if changed := [x for x in given.changed() if id(x) not in own]:
            self._rewind(snapshot)
            note = _CHANGED.format(shape=list(changed[0].shape), step=step)
            return report_of(replace(known, warnings=(found, note, *self._warnings)))
        report = self._replay(partial(function, *given.args, **given.kwargs), snapshot, start)
        seen = report.watched
        if seen.primary is not None and seen.harm is None:  # a NaN made PyTorch raise again
            seen = replace(seen, harm=Harm(seen.primary.outputs, step))
        if seen.harm is None:
            outcome = f"the replay failed. {seen.failure}" if seen.failure else _NOT_REPEATED
            return report_of(replace(known, warnings=(found, outcome, *self._warnings)))
        history = (*(one for one in self._history if one.step < start), *seen.history)
        return replace(report, sets=(replace(seen, history=history),))

    def _replay(self, call: Callable[[], object], snapshot: Snapshot, start: int) -> WatchReport:
        """Run the step again without its updates, and leave the model as it was before the step."""
        self._rewind(snapshot)
        watch = Watch(self._model, stop=lambda _: _Halt(), steps_before=start)
        failure = None
        try:
            with suppress(_Halt), watch, suppress(_Halt), ExitStack() as stack:
                _NoUpdates(len(self._updates)).attach(stack)
                call()
        except Exception as error:
            failure = f"It raised {type(error).__name__}: {first_line(error)}"
        self._rewind(snapshot)
        report = watch.report
        return replace(report, sets=(replace(report.watched, failure=failure),))

    def _rewind(self, snapshot: Snapshot) -> None:
        with unobserved():
            snapshot.restore()
        for parameter in self._parameters:
            parameter.grad = None
        for optimiser in self._called:  # GradScaler had no chance to take these back
            for name in ("grad_scale", "found_inf"):
                vars(optimiser).pop(name, None)


class _NoUpdates(TrainingHooks):
    """For a replay: updates that were already made are left out, and the next one ends it."""

    def __init__(self, made: int) -> None:
        super().__init__()
        self._made = made

    def gradients_ready(self, optimiser: Any) -> None:
        if skip_flag(optimiser):
            return
        self._made -= 1
        if self._made < 0:
            raise _Halt
        for parameter in parameters_of(optimiser):
            parameter.grad = None


def _overflows_a_sum(buffer: Tensor | None) -> bool:
    return buffer is not None and (x := floats(buffer)) is not None and not is_surely_finite(x)


def _losses_in(returned: object) -> list[Tensor]:
    """A step that ran no backward pass is judged by the single numbers that it returns."""
    if isinstance(returned, float):
        returned = torch.tensor(returned, dtype=torch.float64)
    return [x for _, x in tensors_in(returned) if x.numel() == 1]
