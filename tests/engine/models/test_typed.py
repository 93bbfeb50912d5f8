import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.models.axes import parse_dims
from support.models import parse

ROOT = Path(__file__).parents[3]
POOL = """g (float[n, 3, h, w] pixels, float k) => (float[n, 3] colours) <int64[2] axes = {2, 3}>
    {mean = ReduceMean<keepdims=0>(pixels, axes)  colours = Mul(mean, k)}"""


def shape(*dims):
    return type("Custom", (ns.Shape,), {"dims": dims})


class Colours(ns.Shape):
    dims = ("batch", 3)


@pytest.mark.parametrize(
    ("preset", "fits", "misfits"),
    [
        (ns.Scalar, [(), (1,)], [(2,), (1, 1), (0,)]),
        (ns.Dynamic1D, [(0,), (5,)], [(), (1, 1), (-1,)]),
        (ns.Dynamic2D, [(2, 3)], [(2,)]),
        (ns.ImageNet224, [(8, 3, 224, 224)], [(8, 224, 224, 3), (3, 224, 224)]),
        (ns.BertInput, [(2, 9)], [(2, 9, 1)]),
        (shape("n", "n", None), [(2, 2, 7)], [(2, 3, 7)]),
    ],
)
def test_a_shape_matches_only_what_fits(preset, fits, misfits):
    assert all(map(preset.matches, fits))
    assert all(preset.matches(np.empty(sizes)) for sizes in fits)
    assert not any(map(preset.matches, misfits))


def test_zero_is_refused_in_favour_of_none():
    with pytest.raises(ns.NanscopeError, match=r"axis 0 is 0.*None"):
        shape(0, 3)


@pytest.mark.parametrize("dim", [-1, 2.5, True, "", ...])
def test_what_is_no_dimension_is_refused_when_the_class_is_made(dim):
    with pytest.raises(ns.NanscopeError, match="axis 1"):
        shape(2, dim)


def test_of_wraps_without_a_copy_and_names_each_wrong_axis():
    x = np.zeros((1, 3, 224, 224), np.float32)
    assert ns.ImageNet224.of(x).array is x
    with pytest.raises(ns.ShapeError, match=r"axis 1 is 224, but 3 is expected; axis 3 is 3"):
        ns.ImageNet224.of(x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("text", "dims"),
    [("batch, 3, ?", ("batch", 3, None)), ("2x3", (2, 3)), ("(5,)", (5,)), ("()", ())],
)
def test_typed_shapes_are_read(text, dims):
    assert parse_dims(text) == dims


def test_a_typed_session_runs_with_further_inputs():
    session = ns.Session(parse(POOL))
    typed = ns.TypedSession(session, input=("pixels", ns.ImageNet224), output=("colours", Colours))
    pixels = ns.ImageNet224.of(np.ones((2, 3, 224, 224), np.float32))
    assert typed.run(pixels, others={"k": 4.0}).array.tolist() == [[4] * 3] * 2
    with pytest.raises(ns.NanscopeError, match="dict"):
        typed.run(pixels, others=[4.0])
    assert typed.inner is session
    with pytest.raises(ns.ShapeError, match="input 'pixels' does not fit ImageNet224"):
        typed.run(ns.BertInput.of(np.ones((2, 8), np.float32)), others={"k": 4.0})
    with pytest.raises(ns.ShapeError, match=r"ImageNet224\.of"):
        typed.run(pixels.array)


@pytest.mark.parametrize(
    ("input", "output", "message"),
    [
        (("pixel", ns.ImageNet224), ("colours", Colours), "did you mean 'pixels'"),
        (("pixels", ns.ImageNet224), ("colors", Colours), "did you mean 'colours'"),
        (("pixels", ns.BertInput), ("colours", Colours), "rank 4"),
        (("pixels", ns.ImageNet224), ("colours", shape(None, 10)), "axis 1 is 3, but 10"),
    ],
)
def test_names_and_shapes_are_checked_when_it_is_made(input, output, message):
    with pytest.raises(ns.ShapeError, match=message):
        ns.TypedSession(ns.Session(parse(POOL)), input=input, output=output)


def test_a_name_shared_by_input_and_output_has_one_size():
    session = ns.Session(parse("g (float[a] x) => (float[b] y) {y = Concat<axis=0>(x, x)}"))
    vector = shape("n")
    typed = ns.TypedSession(session, input=("x", vector), output=("y", vector))
    with pytest.raises(ns.ShapeError, match=r"axis 0 \('n'\) is 4, but input 'x' made it 2"):
        typed.run(vector.of(np.ones(2, np.float32)))


@pytest.mark.parametrize("declared", ["float", "float[1]"])
@pytest.mark.parametrize("given", [(), (1,)])
def test_either_form_of_scalar_suits_either_declaration(declared, given):
    session = ns.Session(parse(f"g ({declared} x) => ({declared} y) {{y = Neg(x)}}"))
    typed = ns.TypedSession(session, input=("x", ns.Scalar), output=("y", ns.Scalar))
    assert typed.run(ns.Scalar.of(np.full(given, 2, np.float32))).array.item() == -2


PROGRAM = """\
import numpy as np
import nanscope as ns

class Logits(ns.Shape):
    dims = ("batch", 1000)

typed = ns.TypedSession(ns.Session("m"), input=("x", ns.ImageNet224), output=("y", Logits))
right: ns.Tensor[Logits] = typed.run(ns.ImageNet224.of(np.zeros(1)))
typed.run(ns.BertInput.of(np.zeros(1)))
wrong: ns.Tensor[ns.Dynamic2D] = typed.run(ns.ImageNet224.of(right.array))
typed.run(np.zeros(1))
"""


def test_mypy_refuses_a_tensor_of_another_shape(tmp_path):
    pytest.importorskip("mypy")
    # Only the typed modules are laid out, so that mypy need not read Panel or onnx.
    models = tmp_path / "nanscope" / "engine" / "models"
    models.mkdir(parents=True)
    (tmp_path / "nanscope" / "__init__.py").write_text((ROOT / "inspector/__init__.py").read_text())
    for name in ("axes", "shapes", "typed"):
        (models / f"{name}.py").write_text((ROOT / f"engine/models/{name}.py").read_text())
    (tmp_path / "program.py").write_text(PROGRAM)
    flags = ["--strict", "--follow-imports=silent", "--ignore-missing-imports"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, f"--cache-dir={os.devnull}", "program.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"program\.py:(\d+): error: .*\[([\w-]+)\]", checked.stdout)
    assert errors == [("9", "arg-type"), ("10", "assignment"), ("11", "arg-type")], checked.stdout
