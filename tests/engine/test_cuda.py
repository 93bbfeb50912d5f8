"""The acceptance cases on a real GPU. They are skipped, with the cause, where there is none."""

import json

import ml_dtypes
import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.models.choosing import resolve_provider
from support.models import CASES, parse

pytestmark = pytest.mark.cuda

EXPECTED = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(CASES.glob("*/expected.json"))
}
# These `differs` come from the CPU provider computing float16 in float32, which CUDA does not.
TRUE_FLOAT16 = {
    "fp16_attention_scores_overflow": "non_finite",
    "fp16_layernorm_square_overflow_zeroes_row": "agrees",
    "fp16_overflow_beside_harmless_mask": "non_finite",
}
# These rest on what a kernel makes of NaN or Inf, which the specification leaves to the provider.
OPEN_TO_THE_PROVIDER = {"argmax_hides_nan_logits", "reducemax_drops_nan_only_in_onnxruntime"}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        resolve_provider("cuda")
    except ns.ProviderError as error:
        pytest.skip(str(error))


def on_cuda(command, name):
    report = command(CASES / name / "model.onnx", CASES / name / "inputs.npz", provider="cuda")
    document = json.loads(report.to_json())
    assert document["provider"] == "cuda:0"
    return document


@pytest.mark.parametrize(
    "name", [name for name, e in EXPECTED.items() if e["run"] and name not in OPEN_TO_THE_PROVIDER]
)
def test_run_gives_each_cases_verdict(name):
    expected = TRUE_FLOAT16.get(name, EXPECTED[name]["run"]["verdict"])
    assert on_cuda(ns.run, name)["verdict"] == expected


@pytest.mark.parametrize(
    "name", [name for name, e in EXPECTED.items() if e["trace"]["provider"] == "cpu"]
)
def test_trace_finds_each_cases_origins(name):
    document, expected = on_cuda(ns.trace, name), EXPECTED[name]["trace"]
    assert (document["verdict"], document["primary"]) == (expected["verdict"], expected["primary"])
    found, wanted = (
        [(origin["name"], origin["cause"], origin["fate"]) for origin in side["origins"]]
        for side in (document, expected)
    )
    assert found == wanted


def test_tf32_costs_accuracy_only_when_asked_for():
    model = parse("g (float[512, 512] x) => (float[512, 512] y) {y = MatMul(x, x)}")
    exact, fast = (ns.run(model, provider="cuda", tf32=tf32) for tf32 in (False, True))
    assert exact.verdict == "agrees"
    assert exact.outputs[0].relative_error <= min(1e-5, fast.outputs[0].relative_error)


def test_a_node_without_a_cuda_kernel_is_reported():
    model = parse("g (float[3, 3] x) => (float y) {e = Exp(x)  [det] y = Det(e)}")
    document = json.loads(ns.run(model, provider="cuda").to_json())
    assert [node["name"] for node in document["cpu_nodes"]] == ["det"]


def test_bfloat16_is_computed_on_the_device():
    model = parse("g (bfloat16[2] x) => (bfloat16[2] y) {y = Add(x, x)}")
    y = ns.Session(model, provider="cuda").run({"x": np.array([1.5, 2], ml_dtypes.bfloat16)})["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [3, 4])
