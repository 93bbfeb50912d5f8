import json

import pytest

from nanscope.engine.errors import ModelError
from nanscope.engine.models.job import Job
from nanscope.engine.tensors.values import leaves
from support.commands import check
from support.models import CASES
from support.node_cases import SHARDS, cases_in, each_shard, mismatch, node_cases
from support.versions import OLD_ONNX, OLD_RUNTIME, root_of_inf_is_nan

EXPECTED = {
    path.parent.name: expected
    for path in sorted(CASES.glob("*/expected.json"))
    if (expected := json.loads(path.read_text())["run"])
}
# A case that onnxruntime gets wrong, which shows that the check can fail.
KNOWN_FLAW = "averagepool_1d_dilations_same_upper"


@pytest.mark.parametrize("name", EXPECTED)
def test_each_acceptance_case_gets_its_verdict(name):
    report = check(Job(CASES / name / "model.onnx", (CASES / name / "inputs.npz",)))
    document = json.loads(report.to_json())
    assert document["verdict"] == EXPECTED[name]["verdict"]
    first = next((divergence["name"] for divergence in document["divergences"]), None)
    if name == "fp16_layernorm_square_overflow_zeroes_row" and root_of_inf_is_nan():
        assert first == "/norm/Sqrt"
    else:
        assert first == EXPECTED[name].get("first_divergence")
    assert document["unchecked"] == []


def departs(report, case, *, rtol, atol):
    stored = dict(leaf for name, value in case.outputs.items() for leaf in leaves(name, value))
    found = {output.name: output.value for output in report.outputs}
    return any(mismatch(found.get(name), x, rtol=rtol, atol=atol) for name, x in stored.items())


@each_shard
def test_on_onnxs_node_cases_the_check_sides_with_the_stored_outputs(shard):
    false_alarms, misses, caught, loaded = [], [], [], 0
    for case in cases_in(shard).values():
        try:
            report = check(Job(case.model, (case.inputs,)))
        except ModelError:
            continue
        loaded += 1
        # `non_finite` comes before `differs`, so look behind the verdict.
        differs = report.divergences or any(output.reason for output in report.outputs)
        if not departs(report, case, rtol=case.rtol, atol=case.atol):
            false_alarms += [case.name] if differs else []
        elif departs(report, case, rtol=1e-2, atol=1e-3) and "training_dropout" not in case.name:
            (caught if differs else misses).append(case.name)
    assert (false_alarms, misses) == ([], [])
    assert loaded > (800 if OLD_ONNX or OLD_RUNTIME else 1700) / SHARDS
    assert OLD_ONNX or KNOWN_FLAW in node_cases()
    if KNOWN_FLAW in cases_in(shard) and not OLD_RUNTIME:
        assert KNOWN_FLAW in caught
