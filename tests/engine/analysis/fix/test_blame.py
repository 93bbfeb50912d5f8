import math

from nanscope.engine.analysis.fix.blame import blame

KEYS = [str(number) for number in range(256)]


def search(errors, *, runs, cost=lambda key: 1):
    measured = []

    def measure(keys):
        measured.append(keys)
        return math.hypot(*(errors.get(key, 0.01) for key in keys))

    stretches = blame(KEYS, measure, cost, target=0.7, runs=runs)
    assert len(measured) <= runs
    return {key for stretch in stretches for key in stretch.keys}


def test_two_culprits_among_many_are_found_exactly():
    assert search({"17": 5, "200": math.inf}, runs=32) == {"17", "200"}


def test_with_few_runs_the_stretches_are_longer_but_hold_the_culprits():
    assert {"17", "200"} < search({"17": 5, "200": 3}, runs=8) < set(KEYS)


def test_of_two_equal_errors_the_cheaper_is_kept():
    heavy_first = {"3": 1e6}
    kept = search({"3": 0.6, "250": 0.6}, runs=64, cost=lambda key: heavy_first.get(key, 1))
    assert kept == {"250"}
