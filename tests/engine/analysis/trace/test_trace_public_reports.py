import pytest

from support.public_reports import REPORTS, answer, expectation
from support.versions import OLD_RUNTIME

CASES = [path.parent.name for path in sorted(REPORTS.glob("*/expected.json"))]
NEEDS = {
    "fused_rms_norm_would_square_in_half": [
        "warning: /layers.9/SkipSimplifiedLayerNormalization",
        "mean square is 19 times",
    ],
    "uint8_subtraction_wraps": ["25 of 48 values"],
}


@pytest.mark.parametrize("case", [c for c in CASES if expectation(c)["command"][0] == "trace"])
def test_a_reported_fault_is_answered(case, capsys):
    if OLD_RUNTIME and case.startswith("fused_rms_norm"):
        pytest.skip("an older onnxruntime's own float16 kernel is wrong here")
    expected, (found, text) = expectation(case), answer(case, capsys)
    causes = [one["cause"] for one in found["origins"] if one["id"] == found["primary_id"]]
    assert (found["primary"], next(iter(causes), None)) == (expected["primary"], expected["cause"])
    assert all(words in text for words in NEEDS.get(case, ()))
