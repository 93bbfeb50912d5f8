import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import nanscope as ns
from nanscope.engine.access import ANY_FILE, NO_FILE
from nanscope.engine.analysis.scan.memory import scan_arrays
from nanscope.engine.analysis.scan.overview import MAX_LAYERS, layer_name, layers, worst_first
from nanscope.engine.analysis.scan.reopening import Reopener


@pytest.mark.parametrize(
    ("tensor", "layer"),
    [
        ("h.3.attn.c_attn.weight", "h.3"),
        ("model.layers.12.mlp.experts.7.weight", "model.layers.12"),
        ("encoder/layer_2/dense/kernel", "encoder/layer_2"),
        ("0.weight", "0"),
        ("lm_head.weight", "lm_head"),
        ("bias", "bias"),
    ],
)
def test_a_tensor_belongs_to_its_first_numbered_block(tensor, layer):
    assert layer_name(tensor) == layer


def test_layers_come_in_order_with_their_totals():
    report = scan_arrays(
        {"h.10.w": [1.0], "h.2.w": [np.nan, -7.0], "h.2.b": [3.0, 0.0], "h.2.steps": [10**9]}
    )
    found = [(x.name, x.counts.issue_percentage, x.largest) for x in layers(report.tensors)]
    assert found == [("h.2", 25, 7), ("h.10", 0, 1)]


def test_merging_many_layers_loses_no_nan():
    report = scan_arrays({f"h.{i}.w": [np.nan if i == 777 else 1.0] for i in range(1000)})
    merged = layers(report.tensors)
    assert len(merged) <= MAX_LAYERS
    assert [layer.name for layer in merged if layer.counts.has_issues] == ["h.775 … h.779"]


def test_one_nan_is_worse_than_a_mask_and_a_large_weight_worse_than_an_index():
    arrays = {
        "index": [2**60, 1],
        "small": [1.0, 1.0],
        "large": [1.0, 9.0],
        "mask": [-np.inf] * 9,
        "nan": [np.nan, 1.0],
    }
    order = [tensor.name for tensor in worst_first(scan_arrays(arrays).tensors)]
    assert order == ["nan", "mask", "large", "small", "index"]


def test_an_unreadable_array_makes_the_scan_incomplete():
    report = scan_arrays({"fine": [1.0], "words": ["a"]})
    assert report.verdict == "incomplete"
    assert "'words'" in report.errors[0].message


def test_a_shard_is_reopened_by_way_of_the_index_that_was_allowed(tmp_path):
    save_file({"w": np.float32([1, 2])}, tmp_path / "a.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"w": "a.safetensors"}}))
    report = ns.scan_files(index)
    assert Reopener(report, NO_FILE.also(index)).tensor(report.tensors[0]).read().tolist() == [1, 2]
    with pytest.raises(ns.FileError, match="outside the files"):
        Reopener(report, NO_FILE).tensor(report.tensors[0])


@pytest.mark.parametrize(
    ("now", "message"), [({"other": [1.0]}, "no longer holds 'w'"), ({"w": [1, 2]}, "now reads as")]
)
def test_a_tensor_that_has_changed_since_its_scan_is_an_error(tmp_path, now, message):
    np.savez(tmp_path / "x.npz", w=[1.0])
    report = ns.scan_files(tmp_path / "x.npz")
    np.savez(tmp_path / "x.npz", **now)
    with pytest.raises(ns.FileError, match=message):
        Reopener(report, ANY_FILE).tensor(report.tensors[0])


def test_a_raw_dump_is_reopened_as_it_was_scanned(tmp_path):
    np.float32([1, 2, 3, 4]).tofile(tmp_path / "x.bin")
    report = ns.scan_files(tmp_path / "x.bin", dtype="float32", shape="2,2")
    assert Reopener(report, ANY_FILE).tensor(report.tensors[0]).read().tolist() == [[1, 2], [3, 4]]
