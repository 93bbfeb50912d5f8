import holoviews as hv

from nanscope.plots.magnitudes import magnitudes
from support.tracing import traced


def test_zeros_lie_on_a_tick_of_their_own_below_the_smallest_speck():
    report = traced("g (float[1] x) => (float[1] y) { y = Sub(x, x) }", x=[1e-30])
    plot = magnitudes(report.sets[0].timeline)
    (points,) = plot.traverse(lambda element: element, [hv.Points])
    speck, zeros = points["level"]
    assert zeros < speck
    assert dict(plot.opts.get(backend="bokeh").kwargs["yticks"])[zeros] == "0"
