"""The command line that a report suggests next."""

import os
import shlex
import subprocess
import sys
from itertools import chain, count
from pathlib import Path

from .job import Job


def fix_command(job: Job, *flags: str) -> str:
    """The line that suggests a fix of this job; empty if no command line can repeat the job."""
    if (words := job.arguments()) is None:
        return ""
    words += flags
    stem = Path(words[0]).stem.lstrip("-")
    names = (f"{stem}_mixed{number or ''}.onnx" for number in chain([0], count(2)))
    output = next(name for name in names if not os.path.lexists(name))
    if not all(word.isprintable() for word in words):  # it would be shown with escapes
        return ""
    quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"Next: {quoted(['nanscope', 'fix', *words, '-o', output])}"
