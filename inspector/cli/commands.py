"""The `nanscope` command: from arguments to a function, and from its verdict to an exit code."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from typing import Any

from nanscope.engine.errors import NanscopeError, broken_install
from nanscope.engine.execution.worker import shared_worker
from nanscope.engine.wording import printable

from ..streams import complain, say
from .arguments import parse

GOOD, FOUND, TROUBLE = 0, 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # reports use signs such as ²
    options = parse(arguments)
    command = options.pop("command") or "serve"
    if command == "serve" and arguments is None:  # only a process of our own may be restarted
        from ..server.memory import restart_on_malloc

        restart_on_malloc()
    lines: tuple[str, ...] = ()
    try:
        return _dispatch(command, options)
    except NanscopeError as error:
        message, lines = Exception.__str__(error), error.lines
    except ImportError as error:
        message = broken_install(error)
    except MemoryError:
        message = "ran out of memory"
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    complain("\n    ".join(map(printable, (message, *lines))))
    return TROUBLE


def _dispatch(command: str, options: dict[str, Any]) -> int:
    if command == "serve":
        from ..server.launcher import serve

        serve(options.pop("files", []), **options)
        return GOOD
    if command == "lessons":
        from ..lessons.notebooks import write_notebooks

        say("\n".join(map(str, write_notebooks(options["folder"]))))
        return GOOD
    if command == "doctor":
        from nanscope.engine.doctor import examine

        found = examine()
        say(found.to_json() if options.get("json") else str(found))
        return FOUND if found.problems else GOOD
    if command == "watch":
        from .watching import watch_program

        verdict = watch_program(**options)
    else:
        if command != "scan":  # before this process imports numpy, so the two start side by side
            shared_worker().warm_up(f"nanscope.engine.analysis.{command}.analysis")
        from .reporting import report_on

        verdict = report_on(command, options)
    if verdict == "incomplete":
        return TROUBLE
    return GOOD if verdict.is_good else FOUND
