import re
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from nanscope.engine.analysis.trace.results import Health, Record
from nanscope.engine.onnx.address import Address, Kind
from nanscope.engine.reports.outline import Mark, Outline, OutlineNode, State, module_path
from nanscope.plots.graph.drawing import Drawing
from nanscope.plots.graph.groups import Grouping
from nanscope.plots.graph.layout import lay_out
from nanscope.present.outlines import traced
from nanscope.present.search import Match, Search


def chain(*modules, marks=()):
    """A node in each of these modules, which reads the one before."""
    nodes = (
        OutlineNode(
            Address(Kind.NODE, str(i), f"n{i}", "Add", module),
            module_path(module),
            (i - 1,) if i else (),
            (f"t{i}",),
            mark=dict(marks).get(i, Mark(State.CLEAN)),
        )
        for i, module in enumerate(modules)
    )
    return Outline(tuple(nodes))


def boxes(grouping, opened, chosen=None):
    return re.findall(r'aria-label="([^"]*)"', Drawing(grouping).svg(opened, chosen))


LAYERS = [f"m.net.layers.{i}.{part}" for i in (1, 10) for part in ("attn", "attn", "mlp", "mlp")]


def test_only_the_groups_around_a_node_are_opened_and_drawn():
    grouping = Grouping(chain(*LAYERS))
    assert boxes(grouping, grouping.around(None)) == ["m.net"]
    drawn = boxes(grouping, grouping.around(6), 6)
    assert drawn == ["m.net", "layers.1", "layers.10", "attn", "mlp", "n6", "n7"]


def test_a_group_takes_the_worst_state_and_the_largest_error_inside_it():
    marks = {
        1: Mark(State.COMPARED, error=0.5),
        2: Mark(State.WRONG, error=0.1),
        6: Mark(State.ORIGIN),
    }
    groups = Grouping(chain(*LAYERS, marks=marks)).groups
    found = {group.title: (group.state, group.error) for group in groups}
    assert found["layers.1"] == (State.WRONG, 0.5)
    assert found["m.net"] == (State.ORIGIN, 0.5)


def test_a_group_with_a_node_that_was_not_measured_does_not_say_clean():
    grouping = Grouping(chain("a", "a", "b", "b", marks={0: Mark()}))
    notes = re.findall(r"2 nodes · ([^<]*)", Drawing(grouping).svg((), None))
    assert notes == ["1 not measured", "clean"]


def test_a_model_without_modules_is_never_laid_out_whole():
    grouping = Grouping(chain(*[None] * 12_000))
    drawn = boxes(grouping, grouping.around(7777), 7777)
    assert "n7777" in drawn
    assert len(drawn) < 200


def test_names_stay_text():
    grouping = Grouping(chain('<i>"x', '<i>"x', "<b>"))
    drawing = Drawing(grouping).svg(grouping.around(0), 0)
    assert not re.search("<[ib]>", drawing)
    assert "&lt;i&gt;&#34;x" in drawing


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data())
def test_boxes_never_overlap_and_every_edge_joins_its_two(data):
    side = st.integers(20, 600)
    sizes = data.draw(st.lists(st.tuples(side, side), min_size=1, max_size=14))
    box = st.integers(0, len(sizes) - 1)
    edges = {
        edge for edge in data.draw(st.sets(st.tuples(box, box), max_size=40)) if len({*edge}) > 1
    }
    layout = lay_out(sizes, edges)
    spans = [
        [(at, at + n) for at, n in zip(layout.corners[i], size, strict=True)]
        for i, size in enumerate(sizes)
    ]
    for one, other in combinations(spans, 2):
        assert any(a[1] <= b[0] or b[1] <= a[0] for a, b in zip(one, other, strict=True))
    assert all(span[axis][1] <= layout.size[axis] + 1e-6 for span in spans for axis in (0, 1))

    def ends(*points):
        return tuple(round(x, 3) for point in points for x in point)

    wanted = [
        ends((sum(spans[a][0]) / 2, spans[a][1][1]), (sum(spans[b][0]) / 2, spans[b][1][0]))
        for a, b in edges
    ]
    assert sorted(ends(route[0], route[-1]) for route in layout.routes) == sorted(wanted)
    assert all(spans[a][1][1] < spans[b][1][0] for a, b in edges if a < b)


def test_a_timeline_alone_gives_an_outline_with_each_nodes_worst_execution():
    first, second = (Address(Kind.NODE, key, key, "mul", "net.fc") for key in "ab")
    again = second._replace(occurrence=1)
    timeline = [Record(first), Record(second, sources=(0,)), Record(again, health=Health.ORIGIN)]
    one, other = traced(Outline(), timeline).nodes
    assert (one.path, one.mark.state) == (("net", "fc"), State.CLEAN)
    assert (other.sources, other.mark.state, other.shown_address) == ((0,), State.ORIGIN, again)


def test_a_search_finds_names_operators_modules_and_tensors_with_the_exact_one_first():
    search = Search(chain(*reversed(LAYERS), None, None, None, marks={5: Mark(State.ORIGIN)}))
    assert search.find("n1") == [Match(1), Match(10)]
    assert search.find(" t3 ") == [Match(3, "t3")]
    assert search.find("ADD")[0] == Match(5)
    assert [one.position for one in search.find("layers.1 attn")] == [6, 7, 2, 3]
    assert search.find("absent") == search.find(" ") == []
