import numpy as np
import panel as pn
import pytest
from bokeh.document import Document
from bokeh.models import Plot

from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.view import Window
from nanscope.widgets.explorer import TensorExplorer
from nanscope.widgets.text import Text
from nanscope.workspace.state import Workspace


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened


@pytest.fixture
def explorer(workspace):
    return TensorExplorer(workspace, compact=True)


def words(explorer):
    return " ".join(str(text.object) for text in pn.panel(explorer).select(Text))


def planted(shape, *places):
    x = np.ones(shape, np.float32)
    for place in places:
        x[place] = np.nan
    return x


def test_zooming_pools_again_down_to_single_values(explorer):
    explorer.show(planted((2000, 2000), (1500, 7)))
    assert explorer.picture.values_per_cell > 1
    explorer.zoom(Window(range(1490, 1510), range(20)))
    assert explorer.picture.values_per_cell == 1
    assert np.argwhere(explorer.picture.nan).tolist() == [[10, 7]]


def test_no_zoom_into_a_large_tensor_loses_its_nan(explorer):
    explorer.show(planted((3000, 3000), (1500, 1507)))
    for reach in (1400, 900, 400, 100, 10):
        near = range(1500 - reach, 1500 + reach)
        explorer.zoom(Window(near, near))
        picture = explorer.picture
        ((row, column),) = np.argwhere(picture.nan)
        assert abs(picture.row_centres[row] - 1500) <= picture.row_step / 2
        assert abs(picture.column_centres[column] - 1507) <= picture.column_step / 2


def test_next_and_previous_visit_each_bad_value_and_move_the_axes(explorer):
    explorer.show(planted((3, 400, 500), (0, 5, 499), (2, 300, 100)))
    figure = pn.panel(explorer).get_root(Document()).select_one({"type": Plot})
    visited = []
    for backwards in (False, False, False, True):
        explorer.step(backwards=backwards)
        visited.append(explorer.focus.coordinates)
    assert visited == [(0, 5, 499), (2, 300, 100), (0, 5, 499), (2, 300, 100)]
    assert explorer.picture.view.fixed == ((0, 2),)
    assert 90 < figure.x_range.start < 100 < figure.x_range.end < 110
    assert "NaN at [2, 300, 100]" in words(explorer)
    explorer.show_whole()
    assert explorer.picture.counts.nan_count == 2
    assert (figure.x_range.start, figure.x_range.end) == (-0.5, 499.5)


def test_a_nan_can_be_reached_among_the_infinities_of_a_mask(explorer):
    x = np.triu(np.full((50, 50), -np.inf), 1)
    x[30, 4] = np.nan
    explorer.show(x)
    explorer.sought.value = explorer.sought.options["only NaN"]
    explorer.step()
    assert explorer.focus.coordinates == (30, 4)


def test_other_axes_are_pooled_or_stepped(explorer):
    explorer.show(planted((4, 6, 8), (3, 1, 2)), axis_names=("batch", "sequence", None))
    (batch,) = explorer.axes.others
    assert explorer.picture.counts.nan_count == 1
    batch.slider.value = 1
    assert (explorer.picture.counts.nan_count, batch.pooled.value) == (0, False)
    batch.pooled.value = True
    assert explorer.picture.counts.nan_count == 1
    explorer.axes.rows.value = explorer.axes.rows.options["axis 0 · batch (4)"]
    assert np.argwhere(explorer.picture.nan).tolist() == [[3, 2]]
    explorer.axes.columns.value = 0
    assert np.argwhere(explorer.picture.nan).tolist() == [[2, 3]]


def test_linked_explorers_zoom_together(workspace, explorer):
    twin, stranger = (TensorExplorer(workspace, compact=True) for _ in range(2))
    for each, side in ((explorer, 50), (twin, 50), (stranger, 60)):
        each.show(np.ones((side, side)))
    explorer.link(twin)
    explorer.link(stranger)
    window = Window(range(3, 9), range(20, 30))
    explorer.zoom(window)
    assert twin.picture.window == window
    assert stranger.picture.view.window is None


def test_the_pattern_and_the_statistics_are_shown(workspace):
    explorer = TensorExplorer(workspace)
    explorer.show(planted((700, 9), 611))
    assert "all of row 611" in words(explorer)
    assert "6,291" in words(explorer)
    explorer.show(np.full((5, 5), np.nan))
    assert "every value" in words(explorer)
    assert "no finite value" in words(explorer)


def test_what_cannot_be_shown_leaves_nothing_of_the_last_tensor(explorer):
    explorer.show(np.ones(3))
    assert "all finite" in words(explorer)
    explorer.show(np.array(["a"]))
    assert "all finite" not in words(explorer)
    assert "cannot read text" in words(explorer)
    explorer.show(np.ones((0, 3)))
    assert "empty" in words(explorer)


def test_a_picture_is_shown_without_its_tensor(explorer):
    picture = pool(planted((900, 900), (1, 1)))
    explorer.show_picture(picture)
    explorer.zoom(Window(range(5), range(5)))
    assert explorer.picture is picture
    assert "1 NaN" in words(explorer)
