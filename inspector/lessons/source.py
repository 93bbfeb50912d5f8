"""What a lesson is: steps, each with an explanation, something to change, code and a question."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .figures import Finding

Setting: TypeAlias = str | float

# A step that runs models takes this parameter. In a notebook the name is nanscope itself.
COMMANDS = "ns"


@dataclass(frozen=True, slots=True)
class Choice:
    """A setting with a few options."""

    name: str  # the step's parameter, the notebook's variable and the key in the URL
    label: str
    options: tuple[Setting, ...]  # the first is the default

    @property
    def default(self) -> Setting:
        return self.options[0]

    @property
    def hint(self) -> str:
        return ", ".join(f'"{o}"' if isinstance(o, str) else str(o) for o in self.options)

    def read(self, text: str) -> Setting | None:
        return next((option for option in self.options if str(option) == text), None)


@dataclass(frozen=True, slots=True)
class Slider:
    """A setting that is a number within a range."""

    name: str
    label: str
    start: float
    end: float
    default: float
    step: float = 1  # an int makes every value an int

    @property
    def hint(self) -> str:
        return f"from {self.start} to {self.end}"

    def read(self, text: str) -> Setting | None:
        try:
            value = type(self.step)(text)
        except ValueError:
            return None
        return value if math.isfinite(value) and self.start <= value <= self.end else None


Control: TypeAlias = Choice | Slider


@dataclass(frozen=True, slots=True, kw_only=True)
class LessonStep:
    """One step. `compute` ends in its only `return`, so that its body can be a notebook's cell."""

    title: str
    explanation: str  # Markdown, as are the question and its answer
    controls: tuple[Control, ...]
    compute: Callable[..., Finding]
    question: str
    answer: str

    def run(self, settings: Mapping[str, Setting], commands: object) -> Finding:
        arguments: dict[str, Any] = {c.name: settings.get(c.name, c.default) for c in self.controls}
        if COMMANDS in inspect.signature(self.compute).parameters:
            arguments[COMMANDS] = commands
        return self.compute(**arguments)


@dataclass(frozen=True, slots=True)
class Lesson:
    title: str
    steps: tuple[LessonStep, ...]

    @property
    def controls(self) -> dict[str, Control]:
        """Every step's controls, by name. One that steps share keeps its value between them."""
        return {control.name: control for step in self.steps for control in step.controls}
