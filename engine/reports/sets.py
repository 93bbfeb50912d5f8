"""The result for one input set, and the report over all of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from ..onnx.address import Addressed
from ..wording import some
from .base import Report, Verdict, json_of
from .outline import Outline
from .tensors import TensorSource

EMPTY_INPUTS = "the inputs are empty, so this says nothing of what the model does with data"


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


@dataclass(frozen=True, kw_only=True, repr=False)
class SetsReport(Report, Generic[S]):
    """A report whose attributes describe the worst input set; `sets` holds them all."""

    sets: tuple[S, ...]
    source: TensorSource | None = None
    outline: Outline = Outline()  # noqa: RUF009 (frozen)
    cpu_nodes: tuple[NodeFinding, ...] = ()  # those that the provider left to the CPU

    @cached_property
    def worst(self) -> S:
        return worst_of(self.sets)

    @property
    def verdict(self) -> Verdict:
        return self.worst.verdict

    @property
    def headline(self) -> str:
        worst = self.worst
        is_vacuous = worst.has_empty_inputs and worst.has_values and worst.finding.is_good
        text = EMPTY_INPUTS if is_vacuous else self._answer()
        if EMPTY_INPUTS in text and self.sets[1:]:
            text = f"{worst.label}: {text}"
        others = [one for one in self.sets if one is not worst and one.generated_inputs]
        elsewhere = (name for one in others for name in one.generated_inputs)
        where = f" in {some([one.label for one in others], 2)}"
        return text + generated_note(worst.generated_inputs) + generated_note(elsewhere, where)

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
        lines = [
            f"{one.label}: {one.verdict}{self._set_remark(one)}"
            f"{generated_note(one.generated_inputs)}{' (shown above)' * (one is self.worst)}"
            for one in self.sets
        ]
        return ["", *lines] if len(lines) > 1 else []

    def _set_json(self, result: S) -> dict[str, Any]:
        return {"generated_inputs": result.generated_inputs, **self._set_fields(result)}

    def _sets_json(self) -> list[dict[str, Any]]:
        return [{"label": s.label, "verdict": s.verdict, **self._set_json(s)} for s in self.sets]

    def _json_fields(self) -> dict[str, Any]:
        return {
            "provider": self.provenance.provider,
            **self._top_json(),
            "cpu_nodes": [node.json() for node in self.cpu_nodes],
            "sets": self._sets_json(),
        }

    def _top_json(self) -> dict[str, Any]:
        return self._set_json(self.worst)


def worst_of(sets: Iterable[S]) -> S:
    """The set with the worst verdict; among equals the closest, and then the first."""
    return max(sets, key=lambda one: (one.verdict.severity, one.closeness))


def generated_note(names: Iterable[str], where: str = "") -> str:
    """' (generated inputs: x, mask)', or nothing."""
    listed = some(list(dict.fromkeys(names)))
    return listed and f" (generated inputs{where}: {listed})"
