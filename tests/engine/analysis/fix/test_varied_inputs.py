"""A fix is tried on inputs varied from the given ones, and steadied where rounding is magnified."""

import numpy as np
import onnx
import pytest

from nanscope.engine.analysis.fix.variation import varied_sets
from nanscope.engine.convert.converter import Converter
from nanscope.engine.convert.exact_rows import with_exact_rows
from nanscope.engine.execution.prepared import prepare
from nanscope.engine.models.job import Job
from support.fixing import fixed, reasons, warned
from support.mixed import distance, noise, norm_inputs, norm_model, plainly, stepped, with_weights

TEXT = """g (int64[B, {length}] ids, int64[B, {length}] mask) => (float[B, {length}, 64] y) {{
    [lookup] e = Gather(table, ids)  [first] h = MatMul(e, w1)  y = Tanh(h) }}"""
TOKENS = {
    "ids": np.int64([[5, 9, 8, 2, 7, 7], [5, 3, 4, 6, 9, 2]]),
    "mask": np.int64([[1, 1, 1, 1, 0, 0], [1] * 6]),
}


def text_model(length="T"):
    return with_weights(TEXT.format(length=length), table=noise(50, 64), w1=noise(64, 64, seed=1))


def variations(model, inputs):
    job = prepare(Job(model, (inputs,)))
    return [one.values for one in varied_sets(job.model, job.sets)]


@pytest.mark.parametrize(("length", "width"), [("T", 96), (6, 6)])
def test_varied_texts_are_in_the_table_and_padded_as_the_given_ones(length, width):
    varied = variations(text_model(length), TOKENS)
    assert len({one["ids"].tobytes() for one in varied}) == 4
    for one, again in zip(varied, variations(text_model(length), TOKENS), strict=True):
        ids, mask = one["ids"], one["mask"]
        assert np.array_equal(ids, again["ids"])
        assert ids.shape == mask.shape == (2, width)
        assert 0 <= ids.min() <= ids.max() < 50
        assert mask[:, 0].all()
        assert (np.diff(mask) <= 0).all()
        assert (ids[mask == 0] == 7).all()


def test_varied_floats_stay_in_their_range_and_a_mask_stays_as_it_is():
    model = with_weights("g (float[4, 8] x, float[4, 8] on) => (float[4, 8] y) { y = Mul(x, on) }")
    x, on = np.abs(noise(4, 8)), np.float32(noise(4, 8, seed=1) > 0)
    varied = variations(model, {"x": x, "on": on})
    assert len(varied) == 4
    for one in varied:
        assert x.min() <= one["x"].min() <= one["x"].max() <= x.max()
        assert not np.array_equal(one["x"], x)
        assert np.array_equal(one["on"], on)


def test_the_report_says_what_was_tried():
    assert "Also tried on 4 varied input sets" in str(fixed(norm_model(), norm_inputs()))
    lone = fixed("g (float[1] x) => (float[1] y) { y = Neg(x) }", {"x": np.float32([2])})
    assert "Not tried on varied inputs" in str(lone)


def test_an_error_that_only_varied_inputs_show_keeps_more_nodes():
    text = """g (float[N, 64] x) => (float[N, 64] y) <float big = {512}> {
        [up] u = Add(x, big)  [down] d = Sub(u, big)  y = MatMul(d, w) }"""
    model = with_weights(text, w=noise(64, 64))
    halves = np.round(noise(4, 64) * 2) / 2  # float16 holds 512 + these exactly
    report = fixed(model, {"x": halves})
    assert "on varied inputs" in reasons(report)["up"]
    assert report.size_ratio < 0.55
    other = {"x": noise(4, 64, seed=3)}
    assert distance(stepped(report.content, other)[0]["y"], other["x"] @ noise(64, 64)) < 0.01


def test_a_variation_that_breaks_float32_is_dropped():
    text = "g (float[2, 32] x, float[2, 32] z) => (float[2, 32] y) { d = Sub(x, z) y = Sqrt(d) }"
    report = fixed(text, {"x": noise(2, 32), "z": noise(2, 32)})
    assert report.verdict == "verified"
    assert "float32 itself broke on each" in str(report)


def test_a_variation_that_no_mix_holds_on_is_a_warning():
    text = (
        "g (float[4, 64] x) => (float[4, 64] y) <float k = {512}> { u = Add(x, k) y = Sub(u, k) }"
    )
    report = fixed(text, {"x": np.round(noise(4, 64) * 2) / 2})
    assert report.verdict == "verified"
    assert warned(report, "no mix that was tried holds on variation")


def test_a_model_that_magnifies_the_rounding_of_one_token_is_steadied():
    table = noise(2000, 64)
    table[7] += 60  # the padding token: its offset is taken off again, but its rounding is not
    layers = "  ".join(f"[layer{i}] h{i + 1} = MatMul(h{i}, w{i})" for i in range(16))
    text = f"""g (int64[2, 6] ids, int64[2, 6] mask) => (float[2, 6, 64] y) {{
        [lookup] e = Gather(table, ids)  o = Gather(offsets, ids)  h0 = Sub(e, o)
        {layers}  y = Neg(h16) }}"""
    turns = {f"w{i}": np.linalg.qr(noise(64, 64, seed=i))[0] for i in range(16)}
    offsets = np.float32(np.arange(2000) == 7)[:, None] * 60
    model = with_weights(text, table=table, offsets=offsets, **turns)
    # Larger texts, so that the padding is a small part of each whole output.
    model.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(np.where(offsets > 0, table, 3 * table), "table")
    )
    report = fixed(model, TOKENS, tolerance=0.008)
    assert "magnifies rounding" in reasons(report)["layer0"]
    assert "layer15" not in reasons(report)
    assert report.size_ratio <= 0.61
    padding = {"ids": np.full((2, 6), 7), "mask": TOKENS["mask"]}
    assert distance(stepped(report.content, padding)[0]["y"], plainly(model, padding)) < 0.002


def test_an_exact_row_is_the_float32_one_and_the_others_are_rounded():
    text = "g (int32[3] ids) => (float[3, 64] y) { e = Gather(table, ids)  y = Neg(e) }"
    table, inputs = noise(50, 64), {"ids": np.int32([4, 7, 9])}
    source = prepare(Job(with_weights(text, table=table), (inputs,))).model
    lookup, negation = (node.key for node in source.graph.nodes)
    converted = Converter(source).convert("float16", [negation]).model
    model, done = with_exact_rows(converted, source, {lookup: 7})
    expected = np.float32([np.float16(table[4]), table[7], np.float16(table[9])])
    assert done == [lookup]
    assert np.array_equal(stepped(model, inputs)[0]["y"], -expected)


@pytest.mark.parametrize(("scale", "stored"), [(1, np.float16), (1e6, np.float32)])
def test_a_float32_node_reads_a_halved_weight_if_it_fits(scale, stored):
    w, inputs = noise(64, 64, scale=scale), {"x": np.eye(64, dtype=np.float32)}
    text = "g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }"
    source = prepare(Job(with_weights(text, w=w), (inputs,))).model
    keys = [node.key for node in source.graph.nodes]
    model = Converter(source).convert("float16", keys, keys).model
    assert np.array_equal(stepped(model, inputs)[0]["y"], w.astype(stored))
