import numpy as np
import pytest
from onnx import numpy_helper

from nanscope.engine.access import NO_FILE
from nanscope.engine.errors import FileError, ShapeError, UsageError
from nanscope.engine.models.inputs import input_sets
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.model import load_model
from support.models import parse

TEXT_MODEL = """g (int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask,
    int64[batch, sequence] token_type_ids, int64[batch, sequence] position_ids,
    int64[batch] input_lengths) => (float[] y) <float[5, 1] table = {1, 2, 3, 4, 5}>
    {flat = Flatten<axis=0>(input_ids)  y = Gather(table, flat)}"""
PAIR = "g (float[n] a, float[n] b) => (float[n] y) {y = Sub(a, b)}"
SINGLE = "g (float[n, 2] x) => (float[n, 2] y) {y = Neg(x)}"
ONES = np.ones(3, np.float32)


def sets(text, *inputs, **options):
    model = parse(text)
    return input_sets(load_model(model), Job(model, inputs, **options))


def write_data_set(folder, *tensors):
    folder.mkdir()
    for index, tensor in enumerate(tensors):
        (folder / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
    (folder / "output_0.pb").write_bytes(numpy_helper.from_array(ONES, "y").SerializeToString())
    return folder


def test_generated_inputs_make_sense():
    (made,) = sets(TEXT_MODEL, dims={"batch": 3, "sequence": 40})
    values = made.values
    assert made.generated == tuple(values)
    assert set(values["input_ids"].flat) == {0, 1, 2, 3, 4}
    np.testing.assert_array_equal(values["attention_mask"], np.ones((3, 40), np.int64), strict=True)
    assert not values["token_type_ids"].any()
    assert values["position_ids"].tolist() == [list(range(40))] * 3
    assert values["input_lengths"].tolist() == [40] * 3


def test_missing_inputs_take_their_sizes_from_the_given_ones():
    (made,) = sets(TEXT_MODEL, {"input_ids": np.zeros((2, 7), np.int64)})
    assert made.values["attention_mask"].shape == (2, 7)
    assert "input_ids" not in made.generated


def test_the_seed_alone_decides_an_inputs_values():
    first, again, other = (sets(PAIR, seed=seed)[0].values for seed in (1, 1, 2))
    beside_a = sets(PAIR, {"a": first["a"] * 0}, seed=1)[0].values
    assert first["b"].tolist() == again["b"].tolist() == beside_a["b"].tolist()
    assert first["b"].tolist() not in (other["b"].tolist(), first["a"].tolist())


def test_images_logarithms_and_other_types_get_fitting_values():
    (made,) = sets(
        """g (float16[n, 3, h, w] image, double[99] energy, bool flag, string[2] words,
        seq(int32[2]) items, optional(float[1]) maybe) => (double[99] y) {y = Log(energy)}"""
    )
    values = made.values
    assert (values["image"].shape, values["image"].dtype) == ((1, 3, 224, 224), np.float16)
    assert values["energy"].min() > 0
    assert (values["flag"].shape, values["flag"].dtype) == ((), bool)
    assert all(isinstance(word, str) for word in values["words"])
    assert [item.dtype for item in values["items"]] == [np.int32]
    assert values["maybe"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"n": 10**9}}, "limit of 2 GiB"),
        ({"dims": {"n": 10**30}}, "limit of 2 GiB"),
        ({"dims": {"N": 4}}, "did you mean 'n'"),
        ({"dims": {"n": -1}}, "whole number"),
        ({"dims": {"n": 0}}, "every input empty"),
        ({"seed": -1}, "seed"),
    ],
)
def test_senseless_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        sets(PAIR, **options)


def test_a_model_that_declares_a_huge_input_is_refused_before_anything_is_allocated():
    with pytest.raises(UsageError, match=r"'x' at \(1000000, 1000000\)"):
        sets("g (float[1000000, 1000000] x) => (float[] y) {y = Neg(x)}")


def test_a_dimension_may_not_contradict_a_given_input():
    with pytest.raises(ShapeError, match="--dim makes 'n' 4, but 'a' made it 3"):
        sets(PAIR, {"a": ONES}, dims={"n": 4})


def test_each_file_is_a_set_and_a_feed_joins_them_all(tmp_path):
    np.savez(tmp_path / "1.npz", a=ONES)
    np.savez(tmp_path / "2.npz", a=ONES * 2, b=ONES)
    np.save(tmp_path / "fed.npy", ONES * 7)
    found = sets(PAIR, tmp_path / "1.npz", tmp_path / "2.npz", feeds={"b": tmp_path / "fed.npy"})
    assert [(one.values["a"][0], one.values["b"][0]) for one in found] == [(1, 7), (2, 7)]
    assert found[0].files == (str(tmp_path / "1.npz"), str(tmp_path / "fed.npy"))
    assert not found[0].generated


def test_a_misspelt_name_in_a_file_is_not_papered_over_by_generating(tmp_path):
    np.savez(tmp_path / "in.npz", input_id=np.zeros((1, 2), np.int64))
    with pytest.raises(ShapeError, match=r"in\.npz: .*did you mean 'input_ids'"):
        sets(TEXT_MODEL, tmp_path / "in.npz")


def test_an_unnamed_array_goes_to_the_only_input(tmp_path):
    np.save(tmp_path / "batch.npy", np.ones((4, 2), np.float32))
    assert sets(SINGLE, tmp_path / "batch.npy")[0].values["x"].shape == (4, 2)
    with pytest.raises(ShapeError, match="--feed NAME="):
        sets(PAIR, tmp_path / "batch.npy")


def test_a_text_table_takes_the_inputs_dtype(tmp_path):
    (tmp_path / "rows.csv").write_text("1.5,2\n3,4\n")
    x = sets(SINGLE, feeds={"x": tmp_path / "rows.csv"})[0].values["x"]
    np.testing.assert_array_equal(x, np.array([[1.5, 2], [3, 4]], np.float32), strict=True)


def test_onnx_test_data_is_read_by_name_or_else_by_number(tmp_path):
    low, high = numpy_helper.from_array(ONES), numpy_helper.from_array(ONES * 2)
    first = write_data_set(tmp_path / "test_data_set_2", low, high)
    low.name, high.name = "b", "a"
    write_data_set(tmp_path / "test_data_set_10", low, high)
    assert [(s.values["a"][0], s.values["b"][0]) for s in sets(PAIR, tmp_path)] == [(1, 2), (2, 1)]
    assert [one.label for one in sets(PAIR, first)] == [str(first)]


def test_onnx_test_data_may_hold_a_sequence(tmp_path):
    folder = write_data_set(tmp_path / "test_data_set_0", numpy_helper.from_list([ONES, ONES]))
    (made,) = sets("g (seq(float[]) s) => (int64 n) {n = SequenceLength(s)}", folder)
    assert [item.tolist() for item in made.values["s"]] == [[1, 1, 1]] * 2


def test_inputs_pass_the_access_policy(tmp_path):
    (tmp_path / "open").mkdir()
    hidden = write_data_set(tmp_path / "hidden", numpy_helper.from_array(ONES))
    (tmp_path / "open" / "test_data_set_0").symlink_to(hidden)
    policy = NO_FILE.also(tmp_path / "open")
    for path in (hidden, tmp_path / "open"):
        with pytest.raises(FileError, match="outside"):
            sets(PAIR, path, policy=policy)


@pytest.mark.parametrize(
    ("tokens", "total", "dims", "expected"),
    [
        ("seq", "past_seq + seq", {}, 16),
        ("seq", "past_seq + seq", {"seq": 5, "past_seq": 7}, 12),
        ("seq", "total_sequence_length", {"seq": 5}, 5),
        ("seq", "past_seq + 1", {"seq": 5}, 5),
        ("1", "past_seq + 1", {"past_seq": 7}, 8),
        ("s0", "2*s0 - 1", {"s0": 5}, 9),
        ("s0", "2*s0", {"2*s0": 3}, 3),
    ],
)
def test_a_dimension_named_after_others_follows_them(tokens, total, dims, expected):
    model = parse(
        f"""g (float[1, total] mask, float[1, {tokens}] x, float[1, past_seq] cache)
        => (y) {{y = Neg(x)}}"""
    )
    # An older parser takes no quoted names.
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = total
    (made,) = input_sets(load_model(model), Job(model, (), dims=dims))
    assert made.values["mask"].shape == (1, expected)
