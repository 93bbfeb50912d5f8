"""Running an input set step after step, and keeping only the step that a report needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from ..models.carrying import Carrier
from ..models.inputs import InputSet
from ..reports.base import Verdict
from ..reports.sets import SetResult
from ..reports.steps import Steps, TopChoice, summed
from ..tensors.values import Value

S = TypeVar("S", bound=SetResult)
T = TypeVar("T")


class Checked(NamedTuple, Generic[S, T]):
    """What a command makes of one step."""

    result: S
    outputs: Mapping[str, Value]  # to carry on; none if the run stopped
    evidence: T  # what the command needs again, if this step is the one to show


class StepLog(Generic[S, T]):
    """The steps of one input set so far, of which it holds only the one to show."""

    def __init__(self, asked: int, favoured: int | None) -> None:
        """Of steps that are all good, it shows the closest call, or else the `favoured` one."""
        self.asked, self._favoured, self._count = asked, favoured, 0
        self._first = self._shown = 0
        self._worst: tuple[S, T] | None = None
        self._choices: list[list[int]] = []
        self._peak: tuple[int, float] | None = None
        self._top_choice: TopChoice | None = None
        self._warnings: dict[str, dict[int, str]] = {}  # by their words, less the figures

    def add(self, result: S, evidence: T, tokens: list[int] | None) -> None:
        worst = self._worst and self._worst[0]
        if worst is not None and worst.verdict.is_good and result.verdict.is_good:
            is_closer = self._favoured is None and result.closeness >= worst.closeness
            if is_closer or self._count == self._favoured:
                self._worst, self._shown = (result, evidence), self._count
        elif worst is None or result.verdict.severity > worst.verdict.severity:
            self._worst, self._first, self._shown = (result, evidence), self._count, self._count
        if result.leading_error > (self._peak[1] if self._peak else 0):
            self._peak = (self._count, result.leading_error)
        self._choices += [] if tokens is None else [tokens]
        self._top_choice = summed([self._top_choice, result.top_choice])
        for warning in result.warnings:
            kind = re.sub(r"(?<= )[-+]?\d[\d,.e+-]*", "", warning)
            self._warnings.setdefault(kind, {})[self._count] = warning
        self._count += 1

    @property
    def outcome(self) -> tuple[S, T]:
        """The result that stands for all the steps, and its evidence."""
        assert self._worst is not None
        result, evidence = self._worst
        steps = Steps(
            asked=self.asked,
            run=self._count,
            first=self._first,
            shown=self._shown,
            tokens=tuple(zip(*self._choices, strict=False)) or None,
            peak=self._peak,
        )
        warnings = []
        for by_step in self._warnings.values():
            first = min(by_step)
            warning = by_step.get(self._shown, by_step[first])
            step = first if warning == by_step[first] else self._shown
            when = "first at" if step == first and len(by_step) > 1 else "at"
            warnings.append(f"{when} step {step}, " * (len(by_step) < self._count) + warning)
        whole = replace(result, steps=steps, top_choice=self._top_choice, warnings=tuple(warnings))
        return whole, evidence


def run_steps(
    carrier: Carrier,
    log: StepLog[S, T],
    inputs: InputSet,
    check: Callable[[InputSet], Checked[S, T]],
    on_step: Callable[[], None],
) -> tuple[S, T]:
    """Check each step in turn. Nothing follows a run that stopped, or that gave NaN or Inf."""
    while True:
        result, outputs, evidence = check(inputs)
        goes_on = outputs and result.verdict is not Verdict.NON_FINITE and not inputs.is_empty
        choice = carrier.choice(inputs, outputs) if goes_on else None
        log.add(result, evidence, None if choice is None else choice.tolist())
        if not goes_on or inputs.step + 1 == log.asked:
            return log.outcome
        on_step()
        inputs = carrier.following(inputs, outputs)
