import ml_dtypes
import numpy as np
import pytest

import nanscope as ns


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 200_001, 200_002, 200_003, 2**18 - 1])
@pytest.mark.parametrize("writeable", [True, False])
def test_one_bad_value_is_found_among_small_weights(dtype, bad, place, writeable):
    x = np.full(2**18, 0.01, dtype)
    assert not ns.count_nan_inf(x).has_issues
    x[place] = bad
    x.flags.writeable = writeable
    assert ns.count_nan_inf(x).total_issues == 1
