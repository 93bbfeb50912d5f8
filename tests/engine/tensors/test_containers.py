import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.tensors.results import Counts

CHECKS = [ns.has_nan_inf, ns.has_nan, ns.has_inf, ns.count_nan_inf, ns.assert_finite]
STATE = {
    "run": "third",
    "fine": np.ones(3),
    "layers": [{"w": np.array([[1, np.nan]], np.float16)}, {"w": np.array([-np.inf])}],
}


def test_a_dict_is_checked_whole_and_its_bad_tensors_are_named():
    assert ns.has_nan_inf(STATE) is ns.has_nan(STATE) is ns.has_inf(STATE) is True
    counts = ns.count_nan_inf(STATE)
    assert counts == Counts(1, 0, 1, 6)
    assert counts.bad_tensors == ("layers.0.w", "layers.1.w")
    assert "'layers.0.w', 'layers.1.w'" in str(counts)


def test_assert_finite_describes_the_first_and_names_the_others():
    message = r"(?s)^'layers.0.w' in state holds 1 NaN .*NaN at \[0, 1\].*also in 'layers.1.w'$"
    with pytest.raises(ns.NonFiniteError, match=message):
        ns.assert_finite(STATE, name="state")


def test_each_check_looks_for_its_own_kind():
    assert not ns.has_nan({"a": [1.0], "b": [np.inf]})
    assert not ns.has_inf({"a": [1.0], "b": [np.nan]})
    assert not ns.has_nan_inf({"a": [1.0], "b": [2]})


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    ("container", "message"),
    [
        ({}, "nothing to check"),
        ({"a": None, "b": "text", "c": []}, "nothing to check"),
        ({"a": [1.0], "b": {"c": object()}}, "'b.c': cannot read"),
    ],
)
def test_what_was_not_checked_never_passes(check, container, message):
    with pytest.raises(ns.NanscopeError, match=message):
        check(container)


def test_a_module_is_checked_with_every_buffer():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).bfloat16()
    ns.assert_finite(model)
    model[1].register_buffer("frequencies", torch.tensor([np.inf]), persistent=False)
    assert ns.count_nan_inf(model).bad_tensors == ("1.frequencies",)
    model[0].weight.data[2, 1] = np.nan
    with pytest.raises(ns.NonFiniteError, match=r"(?s)^'0.weight' holds .*\[2, 1\]"):
        ns.assert_finite(model)
