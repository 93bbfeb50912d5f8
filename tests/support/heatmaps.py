"""Reading and pointing at the heatmap that a page shows."""

from support.browser import PATIENCE

# The first heatmap in sight: its axes' ends, its frame on the page, the rows that its
# image spans, its rings, its labels, its colour scale, the ranges of its edge counts, and what
# is drawn beside its first two rows.
_READ = """() => {
  for (const view of Bokeh.index.all_views()) {
    const sources = view.model.type === "Figure" ? view.model.renderers : [];
    const layer = (name) => sources.find((r) => r.data_source?.name === name)?.data_source.data;
    if (!layer("rings") || !view.el.checkVisibility() || !view.frame.bbox.width) continue;
    const box = view.el.getBoundingClientRect(), frame = view.frame.bbox;
    const { x_range: x, y_range: y } = view.model, rings = layer("rings");
    const cells = sources.find((r) => r.glyph?.type === "Image").data_source.data;
    const bar = view.model.right.find((model) => model.type === "ColorBar");
    const drawn = (axis) =>
      Bokeh.index.get_one(axis).compute_labels([0, 1]).items.map((x) => x.text);
    return {
      edges: [view.model.extra_x_ranges, view.model.extra_y_ranges]
        .map((ranges) => ranges.edge ?? ranges.get("edge")).flatMap((r) => [r.start, r.end]),
      scale: bar.formatter.doFormat?.(bar.ticker.ticks),  // a benchmark reads older pages too
      ticks: drawn(view.model.left[0]),
      rows: cells.dh[0],
      x: [x.start, x.end], y: [y.start, y.end],
      frame: [box.left + frame.left, box.top + frame.top, frame.width, frame.height],
      rings: [...rings.x].map((column, i) => [rings.y[i], column]),
      labels: layer("values").dark.map((text, i) => text || layer("values").light[i]),
    };
  }
}"""


def heatmap_when(page, condition="true"):
    """Wait until a JavaScript `condition` on `map` holds, and return that heatmap's state."""
    script = f"() => {{ const map = ({_READ})(); return map && ({condition}) && map; }}"
    return page.wait_for_function(script, polling=20, timeout=PATIENCE * 1000).json_value()


def point_of(heatmap, row, column):
    """Where on the page an element lies."""
    left, top, width, height = heatmap["frame"]
    (first, last), (lowest, highest) = heatmap["x"], heatmap["y"]
    return (
        left + width * (column - first) / (last - first),
        top + height * (row - highest) / (lowest - highest),
    )


def hover_over(page, row, column):
    """Point at an element, and return the tooltip."""
    x, y = point_of(heatmap_when(page), row, column)
    page.mouse.move(x + 1, y)
    page.mouse.move(x, y)
    return page.locator(".ns-hover").filter(visible=True)
