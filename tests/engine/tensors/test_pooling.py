import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanscope.engine.errors import CancelledError
from nanscope.engine.tensors.picture import Background
from nanscope.engine.tensors.pooling import pool
from nanscope.engine.tensors.results import Kind
from nanscope.engine.tensors.view import View, Window
from support.arrays import kinds_of, seeded, tensors, widened


def test_one_nan_survives_pooling():
    x = np.zeros((4096, 4096), np.float32)
    x[4001, 17] = np.nan
    picture = pickle.loads(pickle.dumps(pool(x, cells=(64, 64))))
    assert picture.nan.nonzero() == ([62], [0])
    assert picture.lone_cells(Kind.NAN, (3, 3)) == [(62, 0)]


@seeded
@given(tensors(min_side=1).filter(lambda x: x.ndim >= 2), st.data())
def test_each_cell_holds_the_counts_and_the_extreme_of_its_values(tiny_chunks, x, data):
    rows, columns, *others = data.draw(st.permutations(range(x.ndim)))
    fixed = {
        axis: data.draw(st.integers(0, x.shape[axis] - 1))
        for axis in others
        if data.draw(st.booleans())
    }
    spans = [range(data.draw(st.integers(0, x.shape[a] // 2)), x.shape[a]) for a in (rows, columns)]
    cells = data.draw(st.tuples(st.integers(1, 5), st.integers(1, 5)))
    picture = pool(x, view=View(rows, columns, tuple(fixed.items()), Window(*spans)), cells=cells)
    assert all(np.less_equal(picture.nan.shape, cells))
    masks, wide = kinds_of(x), widened(x)
    for row, column in np.ndindex(picture.nan.shape):
        index = [fixed.get(axis, slice(None)) for axis in range(x.ndim)]
        top = spans[0].start + row * picture.row_step
        left = spans[1].start + column * picture.column_step
        index[rows] = slice(top, top + picture.row_step)
        index[columns] = slice(left, left + picture.column_step)
        found = [grid[row, column] for grid in picture.by_kind.values()]
        assert found == [mask[tuple(index)].sum() for mask in masks]
        finite = wide[tuple(index)][np.isfinite(wide[tuple(index)])]
        finite = np.abs(finite) if x.dtype.kind == "c" else finite
        extreme = float(picture.extreme[row, column])
        if finite.size:
            assert abs(extreme) == np.abs(finite).max()
            assert extreme in finite
        else:
            assert np.isnan(extreme)


@seeded
@given(tensors())
def test_the_default_view_of_any_tensor_hides_nothing(tiny_chunks, x):
    picture = pool(x, cells=(3, 4))
    assert picture.counts.total_issues == (~np.isfinite(widened(x))).sum()
    assert picture.counts.total_elements == x.size
    for background in Background:
        shades = picture.shades(background)
        assert ((shades.levels >= 0) & (shades.levels <= 1)).all()
        assert np.isfinite(shades.scale).all()


def test_edge_counts_add_up_each_row_and_column():
    x = np.zeros((3, 4))
    x[1], x[2, 3] = np.nan, -np.inf
    picture = pool(x)
    assert picture.edge_counts(0).tolist() == [[0, 4, 0], [0, 0, 0], [0, 0, 1]]
    assert picture.edge_counts(1).tolist() == [[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 0, 1]]


def test_a_lone_nan_is_ringed_beside_a_bad_row_and_inside_a_mask():
    x = np.triu(np.full((100, 100), -np.inf), 1)
    x[60], x[10, 80] = np.nan, np.nan
    picture = pool(x)
    assert picture.lone_cells(Kind.NAN, (3, 3)) == [(10, 80)]
    assert picture.lone_cells(Kind.NEG_INF, (3, 3)) == []


def test_shades_follow_the_value_or_its_log_magnitude():
    picture = pool(np.array([[-100.0, 1.0, 10.0]]))
    np.testing.assert_allclose(picture.shades(Background.VALUE).levels, [[0, 101 / 110, 1]])
    logarithmic = picture.shades(Background.LOG_MAGNITUDE, marks=3)
    np.testing.assert_allclose(logarithmic.levels, [[1, 0, 0.5]])
    assert logarithmic.scale == pytest.approx((1, 10, 100))


def test_a_close_up_at_the_edge_stays_inside_the_tensor():
    shape = (3, 100, 5)
    view = View.default(shape).around((2, 99, 0), 10, 10)
    assert view.fixed == ((0, 2),)
    assert view.visible(shape) == Window(range(90, 100), range(5))


def test_pooling_can_be_abandoned(tiny_chunks):
    def give_up():
        raise CancelledError

    with pytest.raises(CancelledError):
        pool(np.zeros((100, 100)), checkpoint=give_up)
