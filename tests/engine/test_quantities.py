import json
from fractions import Fraction

import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.errors import UsageError
from support.models import parse

MODEL = parse("g (float[2] x) => (float[2] y) { y = Tanh(x) }")
OTHER = parse("g (float[2] x) => (float[2] y) { y = Sin(x) }")


@pytest.mark.parametrize("half", [Fraction(1, 2), np.float32(0.5)])
def test_any_real_number_is_taken_as_a_float(half):
    options = {"tolerance": half, "timeout": half * 1000}
    run = json.loads(ns.run(MODEL, **options).to_json())
    diff = ns.diff(MODEL, OTHER, **options)
    fix = json.loads(ns.fix(MODEL, margin=half * 5, **options).to_json())
    assert run["outputs"][0]["tolerance"] == fix["tolerance"] == 0.5
    assert "within 0.5" in json.loads(diff.to_json())["summary"]
    assert fix["margin"] == 2.5


@pytest.mark.parametrize("digits", [400, 5000])
@pytest.mark.parametrize("option", ["tolerance", "margin", "timeout"])
def test_a_number_past_every_float_is_a_usage_error(option, digits):
    with pytest.raises(UsageError, match=option):
        ns.fix(MODEL, **{option: 10**digits})
