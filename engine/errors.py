"""Every error that nanscope raises. A message says what, where, and what to do."""

from typing import Any


class NanscopeError(Exception):
    """The base of every error that nanscope raises."""

    lines: tuple[str, ...] = ()  # of code, to show under the message

    def __str__(self) -> str:
        return "\n    ".join((super().__str__(), *self.lines))


class VerdictError(NanscopeError):
    """A report's verdict is not a good one. The message is the report's text."""

    def __init__(self, report: object) -> None:
        super().__init__(report)
        self.report = report


class UsageError(NanscopeError, ValueError):
    """An argument or option makes no sense."""


class NonFiniteError(NanscopeError, ValueError):
    """A tensor holds NaN or Inf."""

    report: Any = None  # of the watch or guard that raised it


class ShapeError(NanscopeError, ValueError):
    """A tensor's name, dtype or shape is not what was declared."""


class FileError(NanscopeError):
    """A file cannot be read or written."""


class FileChangedError(FileError):
    """A file was rewritten, replaced or deleted after it was opened: open it again."""


class ProviderError(NanscopeError):
    """The execution provider that was asked for cannot be used."""


class ModelError(NanscopeError):
    """A model is malformed, or its run failed, crashed or took too long."""


class CancelledError(NanscopeError):
    """The user stopped the work."""


def broken_install(error: ImportError) -> str:
    """The message for a library that does not load."""
    reason = str(error).strip().partition("\n")[0]
    return f"a library does not load ({reason}): `nanscope doctor` says what to install"
