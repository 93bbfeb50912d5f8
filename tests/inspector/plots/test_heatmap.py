import holoviews as hv
import numpy as np
import pytest
from bokeh.models import ColorBar

from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.statistics import statistics
from nanscope.markup.symbols import SYMBOLS
from nanscope.plots.heatmap import heatmap
from nanscope.plots.histogram import magnitude_histogram, value_histogram

LARGEST = np.finfo(np.float64).max


def layer(figure, name):
    return figure.select(name=name)[0].data


def test_a_lone_nan_gets_a_ring_of_its_colour():
    x = np.zeros((2000, 3000), np.float16)
    x[1999, 40] = np.nan
    rings = layer(hv.render(heatmap(pool(x))), "rings")
    assert [np.isfinite(rings[kind]).sum() for kind in SYMBOLS] == [1, 0, 0]
    assert (rings["y"][0], rings["x"][0]) == pytest.approx((1999, 40), abs=8)


def test_large_cells_show_their_values_and_glyphs():
    figure = hv.render(heatmap(pool([[0.125, np.nan], [-np.inf, 65504]])))
    labels = layer(figure, "values")
    assert labels["light"] == ["0.125", "", "", ""]
    assert labels["dark"] == ["", "✕ NaN", "▼ −Inf", "65504"]
    assert figure.select_one(ColorBar).formatter.args["labels"].data["text"][-1] == "65504"
    assert (figure.y_range.start, figure.y_range.end) == (1.5, -0.5)


def test_a_tensor_that_is_all_nan_is_drawn_in_that_colour_with_no_ring():
    figure = hv.render(heatmap(pool(np.full((300, 300), np.nan))))
    image = figure.renderers[0]
    assert np.isnan(image.data_source.data["image"][0]).all()
    assert image.glyph.color_mapper.nan_color == SYMBOLS["nan"].colour
    assert len(layer(figure, "rings")["x"]) == 0


def test_axis_names_are_neither_formats_nor_tex():
    figure = hv.render(heatmap(pool(np.ones((2, 2)), axis_names=["a{b}", "$$x$$"])))
    assert not set("{$") & set(figure.xaxis[0].axis_label + figure.yaxis[0].axis_label)


@pytest.mark.parametrize(
    "x",
    [3.0, [0.0], [1e-320, 0], [[1], [2]], [True, False], [1j, 2], [-LARGEST, LARGEST], [LARGEST]],
    ids=str,
)
def test_awkward_tensors_are_drawn_on_finite_axes(x):
    found = statistics(x)
    for element in (heatmap(pool(x)), value_histogram(found), magnitude_histogram(found)):
        figure = hv.render(element)
        for axis in (figure.x_range, figure.y_range):
            assert 0 < abs(axis.end - axis.start) < np.inf


def test_the_magnitude_histogram_marks_the_limits_of_the_narrow_types():
    segments = magnitude_histogram(statistics([1.0, 300.0])).Segments.I
    marked = 10 ** segments.dimension_values("x1")
    for limit in (448, 57344, 65504, 3.3895e38, 2**-24):
        assert np.isclose(marked, limit, rtol=1e-4, atol=0).any()
