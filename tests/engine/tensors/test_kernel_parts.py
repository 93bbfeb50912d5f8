import itertools

import ml_dtypes
import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.tensors import kernel
from nanscope.engine.tensors.cache import resident_bytes
from nanscope.engine.tensors.detection import survey
from nanscope.engine.tensors.results import Counts


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_part_is_counted_whatever_the_parts_before_it_held(monkeypatch, dtype):
    monkeypatch.setattr(kernel, "PART_BYTES", 2 * np.dtype(dtype).itemsize)
    for three in itertools.product([np.nan, -np.nan, np.inf, -np.inf, -7, 5], repeat=3):
        wide = np.array([three[0], 3, -3, three[1], three[2]])
        found = (np.isnan(wide).sum(), np.isposinf(wide).sum(), np.isneginf(wide).sum())
        largest = np.abs(wide[np.isfinite(wide)]).max()
        assert ns.count_nan_inf(wide.astype(dtype)) == Counts(*found, 5)
        assert survey(wide.astype(dtype)) == (Counts(*found, 5), largest)


@pytest.mark.parametrize(("l2", "kib"), [("2048K", 1024), ("1280K", 640), ("256K", 512), ("", 512)])
def test_a_part_is_half_of_the_second_level_cache(tmp_path, l2, kib):
    for index, (level, size) in enumerate([(1, "48K"), (2, l2), (3, "32768K")]):
        (cache := tmp_path / f"index{index}").mkdir()
        (cache / "level").write_text(f"{level}\n")
        (cache / "size").write_text(f"{size}\n")
    assert resident_bytes(tmp_path) == kib << 10
    assert resident_bytes(tmp_path / "not Linux") == 512 << 10
