import numpy as np
import pytest
from numpy import s_

from nanscope.engine.tensors.pattern import describe_bad_values, describe_pattern

TEXT = ("batch", "sequence", "hidden")


@pytest.mark.parametrize(
    ("shape", "where", "names", "sentence"),
    [
        ((700, 9), s_[611], (), "all of row 611"),
        ((9, 30), s_[:, [3, 20]], (), "all of columns 3 and 20"),
        ((30, 9), s_[10:20], (), "all of rows 10 to 19"),
        ((9, 9), s_[2, 5], (), "one value, at [2, 5]"),
        ((9, 9), s_[:0], (), "nowhere"),
        ((9, 9), s_[:], (), "every value"),
        ((), s_[...], (), "its only value"),
        ((50,), s_[5:9], (), "positions 5 to 8"),
        ((50,), s_[::7], (), "scattered"),
        ((1, 8, 64), s_[0, 1:5:3, 3:60:10], TEXT, "6 channels of tokens 1 and 4"),
        ((2, 8, 16), s_[1, 4], TEXT, "all of token 4 of sample 1"),
        ((2, 8, 16), s_[:, 4], (), "every value at position 4 of axis 1"),
        ((2, 8, 16), s_[:, 4], (None, "bins", None), "every value at position 4 of bins"),
        ((2, 6, 8, 9), s_[1, 3, 7], (), "all of row [1, 3, 7, :]"),
        (
            (1, 21, 64),
            s_[0, [18] * 6 + [20] * 6, [1, 5, 9, 20, 30, 41] * 2],
            (),
            "every value at 2 positions of axis 1 (18 and 20) and 6 of axis 2",
        ),
        ((40, 40), s_[[1, 9, 22, 35], [30, 2, 17, 8]], (), "scattered"),
        ((40, 40), s_[[1, 1, 1, 9, 9], [3, 8, 20, 5, 30]], (), "within rows 1 and 9"),
        ((2, 9, 9), s_[:, *np.triu_indices(9, 1)], (), "everything above the diagonal"),
        ((9, 9), np.tril_indices(9, -1), (), "everything below the diagonal"),
        ((9, 9), np.diag_indices(9), (), "the whole diagonal"),
    ],
)
def test_the_sentence_names_the_pattern(tiny_chunks, shape, where, names, sentence):
    mask = np.zeros(shape, bool)
    mask[where] = True
    assert describe_pattern(mask, names) == sentence
    x = np.where(mask, np.inf, 1).astype(np.float16, order="F")
    assert describe_bad_values(x, names) == sentence


@pytest.mark.parametrize(
    ("shape", "whole", "strays", "sentence"),
    [
        ((2, 6, 40, 50), s_[1, 3, 7], [(0, 0, 5, 9), (1, 5, 30, 2)], "all of row [1, 3, 7, :]"),
        ((30, 20), s_[[4, 9]], [(0, 3), (1, 3), (20, 3)], "all of rows 4 and 9"),
        ((30, 20), s_[:, 6], [(2, 0)], "all of column 6"),
    ],
)
def test_a_few_strays_do_not_hide_whole_lines(tiny_chunks, shape, whole, strays, sentence):
    x = np.zeros(shape, np.float32)
    x[whole] = np.nan
    x[*np.transpose(strays)] = np.inf
    assert describe_bad_values(x) == f"{sentence}, and {len(strays)} more"


def test_a_row_with_a_gap_is_not_called_whole(tiny_chunks):
    mask = np.zeros((3, 30, 20), bool)
    mask[1, 4, 1:] = mask[1, 9, :2] = True
    assert (
        describe_pattern(mask) == "within position 1 of axis 0 and 2 positions of axis 1 (4 and 9)"
    )


def test_a_fault_is_told_apart_from_the_mask_that_it_lies_in(tiny_chunks):
    x = np.triu(np.full((50, 50), -np.inf), 1)
    x[30] = np.nan
    assert (
        describe_bad_values(x) == "NaN: all of row 30; -Inf: nearly everything above the diagonal"
    )


def test_a_few_indices_of_one_axis_are_counted_against_all():
    mask = np.zeros((64, 256), bool)
    mask[np.arange(64), np.arange(64) % 24 * 10] = True
    assert describe_pattern(mask, ["batch", "unit"]) == "within 24 of 256 units"
