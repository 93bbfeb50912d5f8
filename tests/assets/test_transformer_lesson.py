"""What lesson 6 says and draws is true at every loudness, by a float32 run in onnx.reference."""

import re
from functools import cache

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from pytest import approx

from nanscope.assets.lessons.float16_transformer import FLOAT32, inputs
from support.lessons import drawn, every_setting, figures_in

LIMIT = 65504
MODEL = onnx.load(FLOAT32)


@cache
def outputs(loudness):
    """Each node's output, by the node's name, without the batch axis."""
    names = [node.output[0] for node in MODEL.graph.node]
    values = ReferenceEvaluator(MODEL).run(names, inputs(loudness))
    return {node.name: value[0] for node, value in zip(MODEL.graph.node, values, strict=True)}


def overflowing(loudness):
    return outputs(loudness)["/final_norm/Pow"] > LIMIT


def lost(loudness):
    """Every value of a token that holds an overflow."""
    return np.repeat(overflowing(loudness).any(axis=1, keepdims=True), 48, axis=1)


def cells(finding, tone):
    paths = "".join(re.findall(rf'<path class="ns-tone-{tone}"[^>]*', drawn(finding)))
    return [[int(row), int(column)] for column, row in re.findall(r"M(\d+) (\d+)", paths)]


def test_the_output_differs_where_a_square_overflows():
    for given, finding in every_setting(6, 1):
        verdict = "differs" if lost(given.loudness).any() else "agrees"
        assert re.findall("“(.*?)”", finding.sentence) == ["clean", verdict]
        assert cells(finding, "warn") == np.argwhere(lost(given.loudness)).tolist()


def test_each_origin_is_drawn_in_its_places():
    for given, finding in every_setting(6, 2):
        over = overflowing(given.loudness)
        assert cells(finding, "neg-inf") == np.argwhere(np.triu(np.ones((24, 24)), 1)).tolist()
        assert cells(finding, "pos-inf") == np.argwhere(over).tolist()
        assert cells(finding, "warn") == np.argwhere(lost(given.loudness)).tolist()
        assert finding.sentence.startswith("/final_norm/Pow is to blame") == over.any()
        if over.any():
            first = outputs(given.loudness)["/Add_1"][over][0]
            assert figures_in(finding.sentence) == approx([first, LIMIT], rel=0.005)


def test_the_square_is_that_of_the_number_shown():
    for given, finding in every_setting(6, 3):
        value, square = figures_in(finding.sentence)
        exact = outputs(given.loudness)
        assert value == approx(abs(exact["/Add_1"]).max(), rel=0.005, abs=0.05)
        assert square == approx(value**2, abs=0.5 if square >= 100 else 0.05)
        assert ("past" in finding.sentence) == overflowing(given.loudness).any()
        for name, size in re.findall(r'title="(\S+): ([^"]+)"', drawn(finding)):
            is_squared = name.startswith("/final_norm") and overflowing(given.loudness).any()
            if not (is_squared and name.endswith("Div")):
                expected = np.inf if is_squared else abs(exact[name]).max()
                assert figures_in(size) == approx([expected], rel=0.01)


def test_a_square_within_the_margin_stays_in_float32():
    for given, finding in every_setting(6, 4):
        kept = re.findall(r'title="(\S+): [^>]*><i class="ns-tone-info"', drawn(finding))
        counts = figures_in(finding.sentence.replace("No nodes", "0 nodes"))
        assert counts == [len(kept), len(MODEL.graph.node) - len(kept)]
        assert 'data-verdict="verified"' in drawn(finding)
        for name, value in outputs(given.loudness).items():
            if name.endswith("/Pow") and value.max() * given.margin**2 > LIMIT:
                assert name in kept
        if (given.loudness, given.margin) == (-1, 1):
            assert not kept
