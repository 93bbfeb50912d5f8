import numpy as np
import pytest

from nanscope.engine.models.providers import runtime
from support.public_reports import REPORTS, answer, expectation
from support.runtime_faults import loads_by_default, products_saturate, sigmoid_gives_zero

NEEDS = {
    "matmulnbits_int8_activations_lose_small_channels": ["`accuracy_level=0`"],
    "optimiser_makes_a_valid_model_unloadable": ["runs with optimisation off", "FuseReluClip"],
    "qdq_fusion_is_off_by_one_step": [
        "QDQSelectorActionTransformer",
        "QLinearAdd replaces /block/Add, /left/DequantizeLinear",
        "none by more than one quantisation step",
    ],
    "sigmoid_kernel_gives_zero_then_log": ["(Sigmoid) is at fault, not the model"],
    "u8s8_products_saturate_without_vnni": ["known saturation", "reduce_range", "uint8 weights"],
}
IS_PRESENT = {
    "optimiser_makes_a_valid_model_unloadable": lambda model: not loads_by_default(str(model)),
    "sigmoid_kernel_gives_zero_then_log": lambda _: sigmoid_gives_zero(),
    "u8s8_products_saturate_without_vnni": lambda _: products_saturate(),
}
CASES = [path.parent.name for path in sorted(REPORTS.glob("*/expected.json"))]


@pytest.mark.parametrize("case", [c for c in CASES if expectation(c)["command"][0] == "run"])
def test_a_public_report_is_answered(case, capsys):
    if case in IS_PRESENT and not IS_PRESENT[case](REPORTS / case / "model.onnx"):
        pytest.skip("this onnxruntime, on this CPU, does not have the fault")
    found, text = answer(case, capsys)
    primary = expectation(case)["primary"]
    assert found["primary"] == primary
    if primary:
        assert primary in found["summary"]
        assert found["divergences"][0]["name"] == primary
    assert [words for words in NEEDS[case] if words not in text] == []


def test_the_line_that_turns_a_fusion_off_does_so(capsys):
    folder = REPORTS / "qdq_fusion_is_off_by_one_step"
    fault = answer(folder.name, capsys)[0]["optimisation"]
    ort, path, inputs = runtime(), str(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    (plain,) = ort.InferenceSession(path, options).run(None, inputs)
    (cured,) = eval(fault["remedy"], {"ort": ort, "path": path}).run(None, inputs)
    np.testing.assert_array_equal(cured, plain)
    assert (fault["level"], fault["steps"]) == ("ORT_ENABLE_EXTENDED", 1)
