"""Writing to standard output and error, which may be closed, or be pipes that nobody reads."""

import errno
import os
import sys
from contextlib import suppress
from typing import TextIO


def say(text: str) -> None:
    """Print a report. If `| head` has seen enough, the exit code still tells the verdict."""
    _write(text, sys.stdout)


def complain(message: str) -> None:
    """Print an error, if there is anywhere to print it."""
    with suppress(OSError):
        _write(f"nanscope: {message}", sys.stderr)


def _write(text: str, stream: TextIO | None) -> None:
    if stream is None:  # `print` would fall back to standard output
        return
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        # Otherwise Python flushes again as it exits, and changes the exit code to 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # a closed pipe is EINVAL on Windows
            raise
