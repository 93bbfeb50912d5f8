"""Default exports of scikit-learn estimators, as `tests/sklearn_exports/build.py` writes them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import nanscope as ns
from support.versions import newest_opset

FOLDER = Path(__file__).parents[2] / "sklearn_exports"
ANSWERS = dict(np.load(FOLDER / "answers.npz"))
IMPUTED = dict(np.load(FOLDER / "imputed.npz"))
INPUTS = {"X": ANSWERS.pop("X")}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_default_export_agrees_and_is_clean(name):
    if max(one.version for one in onnx.load(FOLDER / f"{name}.onnx").opset_import) > newest_opset():
        pytest.skip("this onnxruntime does not read the model's opset")
    assert ns.run(FOLDER / f"{name}.onnx", inputs=INPUTS).verdict == "agrees"
    assert ns.trace(FOLDER / f"{name}.onnx", inputs=INPUTS).verdict == "clean"


@pytest.mark.parametrize("name", ANSWERS)
def test_the_reference_predicts_what_scikit_learn_does(name):
    report = ns.run(FOLDER / f"{name}.onnx", inputs=INPUTS, provider="reference")
    predicted = report.outputs[0].value.ravel()
    assert predicted.tolist() == pytest.approx(ANSWERS[name].tolist(), abs=1e-5)


def test_nan_in_an_imputers_data_and_inputs_is_harmless():
    model, stored = FOLDER / "imputer.onnx", IMPUTED
    if max(one.version for one in onnx.load(model).opset_import) > newest_opset():
        pytest.skip("this onnxruntime does not read the model's opset")
    assert np.isnan(stored["X"]).any()
    (output,) = ns.run(model, {"X": stored["X"]}).outputs
    np.testing.assert_allclose(output.value, stored["filled"], atol=1e-5)
    report = ns.trace(model, {"X": stored["X"]})
    assert report.verdict == "clean"
    assert {"input", "initializer"} <= {origin.kind for origin in report.origins}
