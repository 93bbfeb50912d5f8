import json
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import save_file

from nanscope.engine.errors import UsageError
from nanscope.engine.models.job import Job
from support.commands import diff
from support.layers import damaged, relative, weights


def run(a, b, **options):
    return diff(Job(a), b, **options)


def test_two_formats_are_compared_name_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", **weights())
    save_file(damaged("w2"), tmp_path / "b.safetensors")
    report = run(tmp_path / "a.npz", tmp_path / "b.safetensors")
    errors = {row.name: row.relative_error for row in report.tensors}
    expected = relative(damaged("w2")["w2"], weights()["w2"])
    assert report.verdict == "differs"
    assert errors == {"w1": 0, "w2": pytest.approx(expected), "w3": 0, "b1": 0}
    assert "'w2'" in report.headline
    assert run(tmp_path / "a.npz", tmp_path / "b.safetensors", tolerance=1).verdict == "agrees"


def test_what_only_one_has_is_listed_and_not_agreed_about():
    ones = np.ones(3)
    report = run({"both": ones, "left": ones}, {"both": ones, "right": ones})
    document = json.loads(report.to_json())
    assert report.verdict == "incomplete"
    assert (document["only_in_a"], document["only_in_b"]) == (["left"], ["right"])
    assert "only in B: right" in str(report)


@pytest.mark.parametrize(("a", "b"), [({}, {}), ({"p": [1.0]}, {"q": [1.0]})])
def test_nothing_in_common_is_not_agreement(a, b):
    assert run(a, b).verdict == "incomplete"


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([1.0, 2.0], [[1.0, 2.0]], "differs"),
        ([1.0, 2.0], [1.0, np.nan], "differs"),
        ([1.0, np.inf], [1.0, -np.inf], "differs"),
        ([1.0, np.nan], [1.0, np.nan], "agrees"),
        ([0.0, 0.0], [0.0, 1e-30], "differs"),
        ([10**9, 1], [10**9, 2], "differs"),
        ([1, 2], [1, 2], "agrees"),
        (["a", "b"], ["a", "c"], "differs"),
        (["a", "b"], [1.0, 2.0], "differs"),
        (np.float32([0.1, 0.2]), np.float16([0.1, 0.2]), "agrees"),
        (np.float32([0.1, 0.2]), np.float16([0.1, 0.2]).astype(np.float32), "differs"),
    ],
)
def test_the_rule_of_agreement(a, b, verdict):
    report = run({"t": np.array(a)}, {"t": np.array(b)})
    assert report.verdict == verdict
    assert str(report).startswith(verdict.upper())


def test_two_npy_files_are_paired_whatever_they_are_called(tmp_path):
    np.save(tmp_path / "before.npy", np.array([3.0, 4.0]))
    np.save(tmp_path / "after.npy", np.array([3.0, 5.0]))
    (row,) = run(tmp_path / "before.npy", tmp_path / "after.npy").tensors
    assert (row.relative_error, row.max_abs_error) == (pytest.approx(0.2), 1)


def test_a_damaged_file_in_a_folder_leaves_the_comparison_incomplete(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        save_file(weights(), tmp_path / side / "one.safetensors")
    whole = (tmp_path / "b" / "one.safetensors").read_bytes()
    (tmp_path / "b" / "two.safetensors").write_bytes(whole[:20])
    report = run(tmp_path / "a", tmp_path / "b")
    assert report.verdict == "incomplete"
    assert "two.safetensors" in str(report)


def test_memory_does_not_grow_with_the_number_of_tensors(tmp_path):
    tensor = np.ones((512, 512), np.float32)
    np.savez_compressed(tmp_path / "a.npz", **{f"t{i}": tensor for i in range(32)})
    run({"warm": tensor}, {"warm": tensor})
    tracemalloc.start()
    try:
        assert run(tmp_path / "a.npz", tmp_path / "a.npz").verdict == "agrees"
        assert tracemalloc.get_traced_memory()[1] < 16 * tensor.nbytes
    finally:
        tracemalloc.stop()


def test_tensors_take_no_inputs_and_no_negative_tolerance():
    with pytest.raises(UsageError, match="takes no inputs"):
        diff(Job(weights(), ({"x": 1},)), weights())
    with pytest.raises(UsageError, match="tolerance"):
        run(weights(), weights(), tolerance=-1)


def test_integers_compare_exactly_even_with_floats():
    ids = {"ids": np.int64([100_000])}
    assert diff(Job(ids), {"ids": np.float64([100_000])}).verdict == "agrees"
    assert diff(Job(ids), {"ids": np.float64([100_001])}).verdict == "differs"


def test_plain_numbers_that_differ_are_named_and_do_not_decide(tmp_path):
    torch = pytest.importorskip("torch")
    same = {"w": torch.ones(2), "betas": (0.9, 0.99), "best": float("inf"), "seed": 10**400}
    a = {"scale": np.float32(0.02), "mean": [0.4, 0.5], "run": {"step": 100, "ema": np.True_}}
    b = {"scale": np.float32(7), "mean": [0.4, 0.0], "run": {"step": 9000, "ema": np.False_}}
    torch.save(same | a, tmp_path / "a.pt")
    torch.save(same | b, tmp_path / "b.pt")
    report = run(tmp_path / "a.pt", tmp_path / "b.pt")
    assert report.verdict == "agrees"
    assert report.warnings[-1].endswith("decide: 'scale', 'mean', 'run.step', 'run.ema'")
    assert "numbers differ" not in str(run(tmp_path / "a.pt", tmp_path / "a.pt"))
