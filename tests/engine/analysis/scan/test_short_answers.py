import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanscope import FileError, scan_files
from nanscope.engine.analysis.scan.grouping import group_names
from nanscope.engine.analysis.scan.memory import scan_arrays
from nanscope.engine.files.reading import open_tensors
from support.models import parse
from support.public_reports import answer

DECODER = [
    "model.embed.weight",
    *(
        f"model.layers.{layer}.{part}.{kind}"
        for layer in range(16)
        for part in ("attn.q_proj", "attn.k_proj", "mlp.fc1", "mlp.fc2")
        for kind in ("weight", "bias")
    ),
    "lm_head.weight",
]


def spoilt(pattern):
    return {name: np.array([np.nan if re.search(pattern, name) else 1]) for name in DECODER}


def test_a_lora_with_nan_in_most_layers_is_told_in_a_few_lines(capsys):
    found, text = answer("lora_with_nan_in_most_layers", capsys)
    assert "80 of 138 tensors: all 80 `lora_unet_*.weight` tensors" in found["summary"]
    assert "`lora_te_*` are clean" in found["summary"]
    assert len(text.splitlines()) < 10
    assert sum(tensor["nan_count"] > 0 for tensor in found["tensors"]) == 80


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (r"\.(9|1\d)\.", "all 56 `model.layers.{9..15}.*` tensors"),
        (r"\.(9|1\d)\.|head", "all 56 `model.layers.{9..15}.*` tensors and `lm_head.weight`"),
        (r"\.(2|3|7)\.", "all 24 `model.layers.{2..3,7}.*` tensors"),
        ("bias", "all 64 `*.bias` tensors; `*.weight` is clean"),
        ("mlp", "all 64 `model.layers.{0..15}.mlp.*` tensors"),
        ("layers", "all 128 `model.layers.*` tensors"),
        (".", "all 130 tensors: 130 NaN"),
    ],
)
def test_many_bad_tensors_are_named_by_their_pattern(bad, said):
    assert said in str(scan_arrays(spoilt(bad)))


def test_a_few_bad_tensors_are_listed_one_by_one():
    report = scan_arrays(spoilt(r"\.3\.mlp"))
    assert report.headline == "4 NaN in 4 of 130 tensors"
    assert str(report).count("NaN at [0]") == 4


def fits(pattern, name):
    def numbers(found):
        runs = [[*map(int, run.split(".."))] for run in found[1].split(",")]
        return "(" + "|".join(str(n) for run in runs for n in range(run[0], run[-1] + 1)) + ")"

    expanded = re.sub(r"\{(.*?)\}", numbers, pattern)
    return re.fullmatch(expanded.replace(".", r"\.").replace("*", ".*"), name)


PIECES = st.sampled_from(["a", "ab", "1.", "2.", "12_", "3/", "01.", ".", "_", "w"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.lists(PIECES, max_size=4).map("".join), st.booleans(), min_size=1))
def test_a_pattern_fits_its_own_names_and_no_other(is_bad):
    groups = group_names(is_bad.items())
    assert sorted(name for group in groups for name in group.names) == sorted(is_bad)
    for group in groups:
        assert {name for name in is_bad if fits(group.pattern, name)} == set(group.names)
        assert {is_bad[name] for name in group.names} == {group.is_bad}


def test_shards_are_grouped_together_and_checkpoints_apart(tmp_path):
    arrays = list(spoilt("bias").items())
    np.savez(tmp_path / "a.npz", **dict(arrays[:60]))
    np.savez(tmp_path / "b.npz", **dict(arrays[60:]))
    assert "all 64 `*.bias`" in scan_files(tmp_path).headline
    np.savez(tmp_path / "a.npz", **dict(arrays))
    np.savez(tmp_path / "b.npz", **spoilt("nothing"))
    report = scan_files(tmp_path)
    assert "bias" not in report.headline
    assert "a.npz\n    all 64 `*.bias`" in str(report)


def test_nothing_is_called_clean_beside_a_file_that_was_not_read(tmp_path):
    np.savez(tmp_path / "a.npz", **spoilt("bias"))
    text = str(scan_files([tmp_path / "a.npz", tmp_path / "lost.npz"]))
    assert "`*.bias`" in text
    assert not re.search(r"\bclean\b", text)


def test_a_model_with_no_weights_says_just_that(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float x) => (float y) { y = Log(x) }"), "m.onnx")
    assert str(scan_files("m.onnx")) == "INCOMPLETE  m.onnx is a model with no weights"
    with pytest.raises(FileError, match="is a model with no weights"):
        open_tensors("m.onnx")
    np.save("x.npy", np.ones(1))
    assert scan_files(["m.onnx", "x.npy"]).warnings == ("m.onnx is a model with no weights",)
    Path("m.onnx").rename("m.bin")
    assert scan_files("m.bin", dtype="uint8").tensors == ()
