import numpy as np
import pytest

from nanscope.engine.reports.tensors import Fetched
from nanscope.widgets.explorer import TensorExplorer
from nanscope.widgets.pair import PairPart, show_part
from nanscope.widgets.text import Text
from nanscope.workspace.state import Workspace

VALUE, REFERENCE = np.float32([[1, 2], [3, 4]]), np.float32([[1, 5], [2, 4]])


@pytest.fixture(scope="module")
def explorer():
    with Workspace() as workspace:
        yield TensorExplorer(workspace, compact=True)


@pytest.mark.parametrize(
    ("part", "expected"), [("Values", VALUE), ("Reference", REFERENCE), ("Error", [[0, 3], [1, 0]])]
)
def test_each_part_is_drawn_with_the_names_of_its_axes(explorer, part, expected):
    show_part(explorer, Fetched("y", VALUE, REFERENCE, axis_names=("n", None)), PairPart(part))
    np.testing.assert_array_equal(explorer.picture.extreme, expected)
    assert explorer.picture.axis_names == ("n", None)


@pytest.mark.parametrize(
    ("reference", "why"),
    [(None, "Only one"), (REFERENCE[0], "shapes differ"), (np.array(["a"]), "holds strings")],
)
def test_where_there_is_no_error_to_draw_the_values_still_are(explorer, reference, why):
    pair = Fetched("y", VALUE, reference)
    show_part(explorer, pair, PairPart.ERROR)
    assert explorer.picture is None
    assert any(why in pane.object for pane in explorer.__panel__().select(Text))
    show_part(explorer, pair, PairPart.VALUES)
    np.testing.assert_array_equal(explorer.picture.extreme, VALUE)
