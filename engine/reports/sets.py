"""The result for one input set, and the report over all of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from ..onnx.address import Addressed
from ..wording import counted, first_lines, some
from .base import Report, Verdict, json_of
from .outline import Outline
from .steps import Steps, TopChoice, summed
from .tensors import TensorSource

EMPTY_INPUTS = "the inputs are empty, so this says nothing of what the model does with data"
FEW_SETS = 8  # so many always keep every detail
_DETAIL_BYTES = 32 << 20  # and further ones do, until all take this much
ROW_BYTES = 500  # roughly, of the statistics of one tensor
_SETS_NAMED, _SETS_LISTED = 3, 10


@dataclass(frozen=True, slots=True)
class NodeFinding(Addressed):
    """A node that diverges, was not checked or ran elsewhere, with the reason."""

    reason: str

    def json(self) -> dict[str, Any]:
        return json_of(self, "name op_type module reason")


@dataclass(frozen=True, kw_only=True)
class SetResult(ABC):
    """What a command found on one input set."""

    label: str = ""
    generated_inputs: tuple[str, ...] = ()
    has_empty_inputs: bool = False
    warnings: tuple[str, ...] = ()
    steps: Steps | None = None
    top_choice: TopChoice | None = None
    state: frozenset[str] = frozenset()  # the outputs that are only carried, and do not lead

    @property
    def step(self) -> int | None:
        """The first step with the worst verdict; None without `--steps`."""
        return self.steps.first if self.steps else None

    @property
    def tokens(self) -> list[list[int]] | None:
        """For each sequence of a decoder's batch, the likeliest token of each step."""
        return [*map(list, self.steps.tokens)] if self.steps and self.steps.tokens else None

    @property
    def leading_error(self) -> float:
        """Where two runs are compared, the largest relative error of the outputs that lead."""
        return 0.0

    @property
    def detail_bytes(self) -> int:
        """About how much `summarised` would free."""
        return 0

    def summarised(self) -> Self:
        """The same findings, without what only a closer look at this set needs."""
        return self

    @property
    @abstractmethod
    def finding(self) -> Verdict:
        """The verdict on whatever was checked, even if that was nothing."""

    @property
    @abstractmethod
    def has_values(self) -> bool:
        """Whether the tensors that the command judges hold any value."""

    @property
    @abstractmethod
    def closeness(self) -> tuple[float, ...]:
        """Of two sets with one verdict, the one for which this is larger is the worse."""

    @property
    def verdict(self) -> Verdict:
        """A good verdict is earned: where no value was checked, it is `incomplete`."""
        checked_nothing = self.has_empty_inputs or not self.has_values
        return Verdict.INCOMPLETE if checked_nothing and self.finding.is_good else self.finding


S = TypeVar("S", bound=SetResult)


class SetResults(list[S]):
    """The results of many sets, of which only the first few and the worst keep their details."""

    def __init__(self) -> None:
        super().__init__()
        self.worst_index = 0
        self._bytes, self._detailed = 0, 0

    def add(self, result: S) -> bool:
        """Append a result, and tell whether it is the worst so far."""
        index = len(self)
        self.append(result)
        self._bytes += result.detail_bytes
        if index < FEW_SETS or self._bytes <= _DETAIL_BYTES:
            self._detailed = len(self)
        loser = index
        if worst_of([self[self.worst_index], result]) is result:
            loser, self.worst_index = self.worst_index, index
        if loser >= self._detailed:
            self[loser] = self[loser].summarised()
        return self.worst_index == index


def shown_steps(results: Iterable[SetResult]) -> tuple[int, ...]:
    """The step that each result describes; nothing without `--steps`."""
    return tuple(one.steps.shown for one in results if one.steps)


@dataclass(frozen=True, kw_only=True, repr=False)
class SetsReport(Report, Generic[S]):
    """A report whose attributes describe the worst input set; `sets` holds them all."""

    sets: tuple[S, ...]
    source: TensorSource | None = None
    outline: Outline = Outline()  # noqa: RUF009 (frozen)
    cpu_nodes: tuple[NodeFinding, ...] = ()  # those that the provider left to the CPU
    unfinished: str | None = None  # why the work ended early
    sets_left: int = 0  # that it did not come to

    @cached_property
    def worst(self) -> S:
        return worst_of(self.sets)

    @property
    def verdict(self) -> Verdict:
        verdict = self.worst.verdict
        return Verdict.INCOMPLETE if self.unfinished and verdict.is_good else verdict

    @property
    def step(self) -> int | None:
        return self.worst.step if self.sets else None

    @property
    def tokens(self) -> list[list[int]] | None:
        return self.worst.tokens if self.sets else None

    @property
    def top_choice(self) -> TopChoice | None:
        """Over all sets and steps."""
        return summed(one.top_choice for one in self.sets)

    def cut_short(self, reason: str) -> Self:
        """This report on the work so far, as the last word."""
        return replace(self, unfinished=reason)

    @property
    def headline(self) -> str:
        worst = self.worst
        is_vacuous = worst.has_empty_inputs and worst.has_values and worst.finding.is_good
        text = EMPTY_INPUTS if is_vacuous else self._answer()
        if EMPTY_INPUTS in text and self.sets[1:]:
            text = f"{worst.label}: {text}"
        if self.unfinished and worst.verdict.is_good:
            text = f"time ran out; so far, {text}"
        text += self._steps_note() + self._sets_note()
        others = [one for one in self.sets if one is not worst and one.generated_inputs]
        elsewhere = (name for one in others for name in one.generated_inputs)
        where = f" in {some([one.label for one in others], 2)}"
        return text + generated_note(worst.generated_inputs) + generated_note(elsewhere, where)

    def _steps_note(self) -> str:
        if not self.sets or (steps := self.worst.steps) is None:
            return ""
        if self.worst.verdict.is_good:
            is_uneven = self.unfinished and self.sets[1:]  # the last set may have had fewer
            return "" if is_uneven else f", over {counted(steps.run, 'step')}"
        return f", at step {steps.first}"

    def _sets_note(self) -> str:
        total = len(self.sets) + self.sets_left
        if total < 2 or not self.sets:
            return ""
        if failing := [one.label for one in self._failing]:
            left = f" ({self.sets_left:,} not reached)" * bool(self.sets_left)
            return f"; in {len(failing):,} of {total:,} sets{left}: {some(failing, _SETS_NAMED)}"
        if self.sets_left:
            return f"; of {total:,} sets, it did not reach {self.sets_left:,}"
        if self.unfinished:
            return f"; of {total:,} sets, it did not finish the last"
        return f"; in all {total:,} sets"

    @property
    def _failing(self) -> list[S]:
        """The sets without a good verdict: the worst, and then by verdict and in order."""
        failing = (one for one in self.sets if not one.verdict.is_good)
        return sorted(failing, key=lambda one: (one is not self.worst, -one.verdict.severity))

    @abstractmethod
    def _answer(self) -> str:
        """The headline, without its notes on the inputs."""

    @abstractmethod
    def _set_fields(self, result: S) -> dict[str, Any]:
        """This command's JSON keys for one set."""

    def _set_remark(self, result: S) -> str:
        """What follows a set's verdict in the list of sets."""
        return ""

    def _set_lines(self) -> list[str]:
        """The end of every text report: the steps, the top choice, and the sets."""
        lines = [*self.worst.steps.lines()] if self.sets and self.worst.steps else []
        lines += [str(self.top_choice)] if self.top_choice else []
        if len(self.sets) > 1:
            lines += first_lines([*map(self._set_line, self._failing)], _SETS_LISTED)
            good = [one for one in self.sets if one.verdict.is_good]
            if len(good) == len(self.sets):
                remark = self._set_remark(self.worst)
                lines.append(f"Of {len(good):,} sets, this report is of {self.worst.label}{remark}")
            elif good:
                lines.append(f"{counted(len(good), 'other set')}: {worst_of(good).verdict}")
        lines += [f"Unfinished: {self.unfinished}"] if self.unfinished else []
        return ["", *lines] if lines else []

    def _provider_lines(self) -> list[str]:
        """Where the model ran, unless that is the default."""
        provider = self.provenance.provider
        return [] if provider in (None, "cpu") else [f"Ran on {provider}."]

    def _set_line(self, one: S) -> str:
        step = "" if one.step is None else f" at step {one.step}"
        return (
            f"{one.label}: {one.verdict}{step}{self._set_remark(one)}"
            f"{generated_note(one.generated_inputs)}{' (shown above)' * (one is self.worst)}"
        )

    def _set_json(self, result: S) -> dict[str, Any]:
        return {
            "generated_inputs": result.generated_inputs,
            **_steps_json(result),
            **self._set_fields(result),
        }

    def _sets_json(self) -> list[dict[str, Any]]:
        return [{"label": s.label, "verdict": s.verdict, **self._set_json(s)} for s in self.sets]

    def _json_fields(self) -> dict[str, Any]:
        return {
            "provider": self.provenance.provider,
            **self._top_json(),
            **_steps_json(self.worst if self.sets else None),
            "step": self.step,
            "top_choice_agreement": self.top_choice and self.top_choice.share,
            "unfinished": self.unfinished,
            "cpu_nodes": [node.json() for node in self.cpu_nodes],
            "sets": self._sets_json(),
        }

    def _top_json(self) -> dict[str, Any]:
        return self._set_json(self.worst)


def _steps_json(result: SetResult | None) -> dict[str, Any]:
    return {
        "step": result and result.step,
        "steps": result and result.steps and result.steps.run,
        "tokens": result and result.tokens,
        "top_choice_agreement": result and result.top_choice and result.top_choice.share,
    }


def worst_of(sets: Iterable[S]) -> S:
    """The set with the worst verdict; among equals the closest, and then the first."""
    return max(sets, key=lambda one: (one.verdict.severity, one.closeness))


def generated_note(names: Iterable[str], where: str = "") -> str:
    """' (generated inputs: x, mask)', or nothing."""
    listed = some(list(dict.fromkeys(names)), 4)
    return listed and f" (generated inputs{where}: {listed})"
