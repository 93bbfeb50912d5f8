import numpy as np
import pytest

from nanscope.engine.tensors.pooling import coarsen, pool
from nanscope.engine.tensors.view import View, Window


@pytest.mark.parametrize("seed", range(20))
def test_a_coarsened_picture_holds_what_the_tensor_does_in_each_cell(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(203, 317)).astype(np.float32)
    x.flat[random.integers(x.size, size=60)] = [np.nan, np.inf, -np.inf] * 20
    x[100:140, 100:160] = np.nan
    top, left = random.integers(100, size=2).tolist()
    wanted = Window(range(top, top + 90), range(left, left + 170))
    picture = coarsen(pool(x, cells=(40, 60)), View(0, 1, window=wanted), (7, 9))
    rows, columns = picture.window.rows, picture.window.columns
    assert set(wanted.rows) <= set(rows)
    assert set(wanted.columns) <= set(columns)
    seen = x[rows.start : rows.stop, columns.start : columns.stop]
    height, width = picture.row_step, picture.column_step
    assert picture.nan.shape == (-(-len(rows) // height), -(-len(columns) // width))
    for (row, column), extreme in np.ndenumerate(picture.extreme):
        cell = seen[row * height :, column * width :][:height, :width]
        counts = [test(cell).sum() for test in (np.isnan, np.isposinf, np.isneginf)]
        assert [grid[row, column] for grid in picture.by_kind.values()] == counts
        np.testing.assert_equal(extreme, max(cell[np.isfinite(cell)], key=abs, default=np.nan))


@pytest.mark.parametrize("view", [View(1, 0), View(0, 1, window=Window(range(20), range(200)))])
def test_another_plane_or_a_closer_look_needs_the_tensor(view):
    assert coarsen(pool(np.ones((200, 200)), cells=(40, 40)), view, (10, 10)) is None
