import json

import pytest

from nanscope.engine.models.job import Job
from support.commands import trace
from support.models import CASES

FOLDERS = sorted(path.parent for path in CASES.glob("*/expected.json"))
each_case = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def expectation_and_job(folder):
    expected = json.loads((folder / "expected.json").read_text())["trace"]
    job = Job(folder / "model.onnx", (folder / "inputs.npz",), provider=expected["provider"])
    return expected, job


@each_case
def test_the_trace_says_what_the_case_expects(folder):
    expected, job = expectation_and_job(folder)
    found = json.loads(trace(job).to_json())
    origins = expected.pop("origins")
    assert {key: found[key] for key in expected} == expected
    assert len(found["origins"]) == len(origins)
    for got, wanted in zip(found["origins"], origins, strict=True):
        assert {key: got[key] for key in wanted} == wanted


@each_case
def test_tracing_a_repro_gives_the_same_origin(folder, tmp_path):
    expected, job = expectation_and_job(folder)
    first = trace(job, repro=tmp_path / "repro")
    if expected["primary"] is None:
        assert not (tmp_path / "repro").exists()
        assert any("no repro" in warning for warning in first.warnings)
        return
    inputs = (tmp_path / "repro" / "test_data_set_0",)
    again = trace(Job(tmp_path / "repro" / "model.onnx", inputs, provider=job.provider))
    for attribute in ("name", "kind", "cause", "counts", "first_place"):
        assert getattr(again.primary, attribute) == getattr(first.primary, attribute)
