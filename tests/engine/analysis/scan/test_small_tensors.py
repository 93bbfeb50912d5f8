import numpy as np
import pytest
from safetensors.numpy import save_file

import nanscope as ns


@pytest.mark.parametrize("seed", range(4))
def test_many_small_tensors_each_get_their_own_counts_and_largest(tmp_path, seed):
    random = np.random.default_rng(seed)
    tensors = {}
    for number in range(300):
        size = random.choice([0, 1, 7, 64, 5000, 9000])
        x = (random.normal(size=size) * 100).astype(random.choice(["f2", "f4", "f8", "i4"]))
        if size and x.dtype.kind == "f" and random.random() < 0.2:
            x[random.choice([0, -1])] = random.choice([np.nan, np.inf, -np.inf])
        tensors[f"t{number}"] = x
    save_file(tensors, tmp_path / "many.safetensors")
    scans = ns.scan_files(tmp_path / "many.safetensors").tensors
    assert sorted(scan.name for scan in scans) == sorted(tensors)
    for scan in scans:
        x = tensors[scan.name]
        assert scan.counts.total_elements == x.size
        assert [one.flat_index for one in scan.locations] == [*np.flatnonzero(~np.isfinite(x))]
        assert scan.largest == np.abs(x[np.isfinite(x)]).max(initial=0)
