import ml_dtypes
import numpy as np
import pytest

import nanscope as ns
from support.models import parse, save

MASKED = """g (int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask)
    => (int64[batch, sequence] y) {y = Mul(input_ids, attention_mask)}"""
IDS = np.arange(16).reshape(2, 8)


@pytest.fixture(scope="module")
def masked():
    return ns.Session(parse(MASKED))


def test_a_session_runs_a_model_from_a_path(tmp_path):
    session = ns.Session(save(MASKED, tmp_path / "m.onnx"))
    assert session.input_names == ["input_ids", "attention_mask"]
    assert (session.output_names, session.provider) == (["y"], "cpu")
    result = session.run({"attention_mask": IDS, "input_ids": IDS})
    np.testing.assert_array_equal(result["y"], IDS**2)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"attention_mask": IDS[:, :7], "input_ids": IDS},
            "input 'attention_mask': axis 1 ('sequence') is 7, but 'input_ids' made it 8",
        ),
        ({"input_ids": IDS, "attention_mask": IDS[:1, :1]}, "axis 0 ('batch') is 1"),
        ({"input_ids": IDS, "atention_mask": IDS}, "did you mean 'attention_mask'?"),
        ({"zzz": IDS}, "its inputs are 'input_ids', 'attention_mask'"),
        ({"input_ids": IDS}, "input 'attention_mask' is missing: int64 (batch, sequence)"),
        ({"input_ids": IDS.astype(np.int32)}, "is int32, but the model takes int64"),
        ({"input_ids": IDS[0]}, "it has rank 1 (8), but rank 2 (batch, sequence) is expected"),
        ({"input_ids": [[1.5]]}, "1.5 does not fit int64"),
        ({"input_ids": [[1], [2, 3]]}, "input 'input_ids'"),
        ({"input_ids": None}, "is None"),
    ],
)
def test_a_wrong_input_is_refused_by_name(masked, inputs, message):
    with pytest.raises(ns.ShapeError) as caught:
        masked.run(inputs)
    assert message in str(caught.value)


def test_fixed_sizes_and_scalars_are_checked():
    session = ns.Session(parse("g (float[n, 3] x, float k) => (float[n, 3] y) {y = Mul(x, k)}"))
    x = np.ones((2, 3), np.float32)
    assert session.run({"x": x, "k": 2})["y"].tolist() == [[2] * 3] * 2
    with pytest.raises(ns.ShapeError, match="axis 1 is 2, but 3 is expected"):
        session.run({"x": x[:, :2], "k": 2})
    with pytest.raises(ns.ShapeError, match=r"input 'k': it has rank 1"):
        session.run({"x": x, "k": x[0]})


def test_loose_dims_turns_only_a_named_conflict_into_a_warning():
    session = ns.Session(parse(MASKED), loose_dims=True)
    with pytest.warns(UserWarning, match="'input_ids' made it 2"):
        result = session.run({"input_ids": IDS, "attention_mask": np.ones((1, 8), np.int64)})
    np.testing.assert_array_equal(result["y"], IDS)
    with pytest.raises(ns.ShapeError, match="rank"):
        session.run({"input_ids": IDS, "attention_mask": IDS[0]})


def test_an_output_that_contradicts_its_declaration_is_a_warning():
    session = ns.Session(parse("g (float[n] x) => (float[n] y) {y = Concat<axis=0>(x, x)}"))
    with pytest.warns(UserWarning, match=r"output 'y'.*axis 0 \('n'\) is 4, but 'x' made it 2"):
        assert session.run({"x": np.ones(2, np.float32)})["y"].shape == (4,)


def test_question_marks_are_not_one_named_dimension():
    model = parse("g (float[a, b] x) => (float[] y) {y = Neg(x)}")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert ns.Session(model).run({"x": np.ones((2, 3), ">f4")})["y"].sum() == -6


def test_a_stored_default_may_be_overridden():
    session = ns.Session(
        parse("g (float[1] x, float[1] k) => (float[1] y) <float[1] k = {2}> {y = Mul(x, k)}")
    )
    assert session.input_names == ["x"]
    assert session.run({"x": [3]})["y"] == 6
    assert session.run({"x": [3], "k": [5]})["y"] == 15


def test_bfloat16_goes_in_and_int4_comes_out():
    model = parse(
        """g (bfloat16[n] x) => (int4[n] y) <float one = {1}>
        {wide = Cast<to=1>(x)  y = QuantizeLinear<output_dtype=22>(wide, one)}""",
        opset=21,
    )
    y = ns.Session(model).run({"x": np.array([-3, 0, 7], ml_dtypes.bfloat16)})["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.int4, [-3, 0, 7])


def test_a_model_that_onnxruntime_refuses_is_named(tmp_path):
    path = save("g (float[1] x) => (float[1] y) {y = Nonsense(x)}", tmp_path / "odd.onnx")
    with pytest.raises(ns.ModelError, match=r"odd\.onnx.*Nonsense"):
        ns.Session(path)
