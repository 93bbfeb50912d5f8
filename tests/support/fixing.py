"""Running `fix` on small models, and reading its report."""

import numpy as np

from nanscope.engine.models.job import Job
from support.commands import fix
from support.mixed import noise
from support.models import parse


def fixed(model, *sets, provider="cpu", **options):
    model = parse(model) if isinstance(model, str) else model
    return fix(Job(model, sets, provider=provider), **options)


def reasons(report):
    return {kept.name: kept.reason for kept in report.kept}


def warned(report, words):
    return any(words in warning for warning in report.warnings)


def norm_in_numpy(x):
    h = np.float64(x) @ noise(64, 64, scale=0.1)
    return h / np.sqrt((h**2).mean(-1, keepdims=True)) @ noise(64, 64, scale=0.1, seed=1)
