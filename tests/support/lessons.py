"""Going through every setting of a lesson's step, and reading what it says."""

import itertools
import re
from types import SimpleNamespace

import nanscope
from nanscope.assets.lessons import LESSONS
from nanscope.lessons.source import Choice

_FIGURE = re.compile(r"(?<![\w/])−?\d(?:[\d,]*\d)?(?:\.\d+)?(?:e−?\d+)?|(?<=✕.)NaN|[+−]Inf")


def every_setting(lesson, place, **only):
    """Each setting of the step's controls, with its finding. `only` narrows some of them."""
    step = LESSONS[lesson].steps[place - 1]
    ranges = {
        c.name: c.options if isinstance(c, Choice) else range(c.start, c.end + 1, c.step)
        for c in step.controls
        if c.name not in only
    } | only
    for values in itertools.product(*ranges.values()):
        settings = dict(zip(ranges, values, strict=True))
        yield SimpleNamespace(**settings), step.run(settings, nanscope)


def figures_in(text):
    """The numbers that a reader sees."""
    return [float(f.replace("−", "-").replace(",", "")) for f in _FIGURE.findall(text)]


def drawn(finding):
    return "".join(figure for figure in finding.figures if isinstance(figure, str))
