"""What every report has: a verdict, warnings, a record of how it was made, and strict JSON."""

from __future__ import annotations

import json
import math
import platform
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from itertools import dropwhile
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np

from ..errors import VerdictError
from ..version import VERSION
from ..wording import printable, without_repeats

JSON_FORMAT = 1
# These ask whether there is a report at all.
_OWN_CALLERS = ("nanscope", "param", "panel", "bokeh", "IPython")


class Verdict(StrEnum):
    """The answers that a report can give, worst first."""

    FAILED = "failed"
    NON_FINITE = "non_finite"
    SUSPECT = "suspect"
    DIFFERS = "differs"
    INCOMPLETE = "incomplete"
    CLEAN = "clean"
    AGREES = "agrees"
    VERIFIED = "verified"

    @property
    def severity(self) -> int:
        """Higher is worse."""
        return -list(Verdict).index(self)

    @property
    def is_good(self) -> bool:
        return self in (Verdict.CLEAN, Verdict.AGREES, Verdict.VERIFIED)


def _loaded_versions() -> dict[str, str]:
    loaded: dict[str, str] = {
        name: str(sys.modules[name].__version__)
        for name in ("numpy", "onnx", "onnxruntime")
        if name in sys.modules
    }
    return {"nanscope": VERSION, "python": platform.python_version(), **loaded}


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What lies behind a result. Make it after the work, so that it sees the libraries used."""

    files: tuple[str, ...] = ()
    input_files: tuple[str, ...] = ()
    provider: str | None = None
    seed: int | None = None
    architecture: str = field(default_factory=platform.machine)  # of the CPU
    gpu: str | None = None
    versions: Mapping[str, str] = field(default_factory=_loaded_versions)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(ABC):
    """The result of a command. Subclasses pass `repr=False` too."""

    command: ClassVar[str]

    provenance: Provenance
    warnings: tuple[str, ...] = ()

    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @property
    @abstractmethod
    def headline(self) -> str:
        """The answer in one sentence, without the verdict's word."""

    @abstractmethod
    def _details(self) -> list[str]:
        """The lines of the text report between the headline and the warnings."""

    @abstractmethod
    def _json_fields(self) -> dict[str, Any]:
        """The JSON keys of this command alone."""

    @property
    def ok(self) -> bool:
        """Whether the verdict is a good one, for which the exit code is 0."""
        return self.verdict.is_good

    def raise_for_verdict(self) -> None:
        """Unless the report is `ok`, raise a `NanscopeError` with its text and `.report`."""
        __tracebackhide__ = True
        if not self.ok:
            raise VerdictError(self)

    def __bool__(self) -> bool:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not self.ok and caller.partition(".")[0] not in _OWN_CALLERS:
            warnings.warn(
                f"a report is always true, though this one's verdict is {self.verdict}: "
                "test `report.ok`, or call `report.raise_for_verdict()`",
                stacklevel=2,
            )
        return True

    def to_json(self) -> str:
        """The report as strict JSON text."""
        document = {
            "format": JSON_FORMAT,
            "command": self.command,
            "verdict": self.verdict,
            "summary": self.headline,
            **self._json_fields(),
            "warnings": self.warnings,
            "provenance": asdict(self.provenance),
        }
        return json.dumps(_strict(document), indent=2, allow_nan=False)

    def _text(self, details: list[str]) -> str:
        body = [*details, *(f"warning: {warning}" for warning in without_repeats(self.warnings))]
        body = list(dropwhile(lambda line: not line, body))
        lines = [f"{self.verdict.upper()}  {self.headline}"]
        if body:
            lines += ["", *(f"  {line}".rstrip() for line in body)]
        return "\n".join(printable(line) for line in lines)

    def __str__(self) -> str:
        return self._text(self._details())

    def __repr__(self) -> str:
        return str(self)


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return "nan" if math.isnan(value) else f"{value:+}"
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value


def json_of(row: object, keys: str) -> dict[str, Any]:
    """The attributes of a report's row that `keys` names, separated by spaces."""
    return {key: getattr(row, key) for key in keys.split()}
