import holoviews as hv
import pytest

from nanscope import init
from nanscope.engine.init.results import Direction
from nanscope.plots.propagation import depth_plot


def plot_of(direction, *deviations):
    results = [init.propagate("normal", std=s, width=16, batch=8, depth=8) for s in deviations]
    return depth_plot(dict(zip(("red", "blue"), results, strict=False)), direction)


@pytest.mark.parametrize("direction", Direction)
def test_an_all_zero_signal_is_marked_below_every_tick_and_line(direction):
    overlay = plot_of(direction, 0, 0.1)
    *_, measured, points = overlay
    (height,) = points["rms"]
    assert height == measured.range("rms", dimension_range=False)[0]
    assert height < min(hv.render(overlay).yaxis[0].ticker.ticks)
    assert "all 0" in overlay.Labels.I["text"]


def test_a_live_plot_always_has_a_tick_at_one():
    pipe = hv.streams.Pipe(plot_of(Direction.FORWARD, 0.39))
    plot = hv.renderer("bokeh").get_plot(hv.DynamicMap(lambda data: data, streams=[pipe]))
    assert 1 in plot.state.yaxis[0].ticker.ticks
    pipe.send(plot_of(Direction.FORWARD, 100))
    ticks = plot.state.yaxis[0].ticker.ticks
    assert 1 in ticks
    assert max(ticks) > 1e12
