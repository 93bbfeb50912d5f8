import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import nanscope as ns
from nanscope.assets.examples import CHECKPOINT, TRANSFORMER_FP16, TRANSFORMER_FP32
from support import public_reports
from support.decoders import decoder, prompt
from support.models import parse

SCHEMA = json.loads(files("nanscope.assets").joinpath("report.schema.json").read_text())
HALF, SINGLE, INPUTS = TRANSFORMER_FP16.path, TRANSFORMER_FP32.path, TRANSFORMER_FP16.inputs
UNKNOWN = parse("g (float x) => (float y) { h = Log(x) \n y = a.B(h) }", imports='"a": 1')
LOG = parse("g (float x) => (float y) { y = Log(x) }")
ZERO = {"x": np.array(0, np.float32)}
FUSED = public_reports.REPORTS / "qdq_fusion_is_off_by_one_step"
REPORTS = {
    "scan": lambda: ns.scan_files([CHECKPOINT.path, "missing.npy"]),
    "run": lambda: ns.run(HALF, [INPUTS, {}]),
    "run unchecked": lambda: ns.run(LOG, ZERO, no_check=True),
    "run with expected": lambda: ns.run(LOG, ZERO, expect={"y": 1.0, "z": 2.0}),
    "run with a fusion": lambda: ns.run(FUSED / "model.onnx", FUSED / "inputs.npz"),
    "trace": lambda: ns.trace(SINGLE, [INPUTS, {}], as_="float16"),
    "trace that failed": lambda: ns.trace(UNKNOWN, ZERO),
    "diff": lambda: ns.diff(SINGLE, HALF, INPUTS),
    "diff in steps": lambda: ns.diff(decoder(), decoder(keys=2), prompt([1, 2]), steps=2),
    "fix in steps": lambda: ns.fix(decoder(), prompt([1, 2]), steps=2),
    "diff of tensors": lambda: ns.diff({"a": [1.0], "b": [0.0]}, {"a": [1.0, 2.0], "b": [np.nan]}),
    "fix": lambda: ns.fix(SINGLE, INPUTS),
    "fix that failed": lambda: ns.fix(LOG, ZERO),
}


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.parametrize("name", REPORTS)
def test_every_report_is_strict_json_that_fits_the_schema(name):
    document = json.loads(REPORTS[name]().to_json(), parse_constant=refuse)
    own = {"$ref": f"#/$defs/{name.split()[0]}", "$defs": SCHEMA["$defs"]}
    jsonschema.validate(document, own)  # first, since its errors say more
    jsonschema.validate(document, SCHEMA)
    assert document["provenance"]["versions"]["numpy"] == np.__version__


def test_the_schema_refuses_a_verdict_of_another_command():
    document = json.loads(ns.scan_files(CHECKPOINT.path).to_json())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**document, "verdict": "agrees"}, SCHEMA)
