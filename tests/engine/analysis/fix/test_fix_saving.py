"""How `fix` writes its model."""

import io
import pickle

import onnx
import pytest

from nanscope.engine.analysis.fix import output as output_module
from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.onnx.model import load_model
from support.fixing import fixed, norm_in_numpy
from support.mixed import distance, norm_inputs, norm_model, plainly
from support.models import parse


def test_a_report_can_save_its_model_later(norm_file):
    report = pickle.loads(pickle.dumps(fixed(norm_file, norm_inputs())))
    assert list(norm_file.parent.iterdir()) == [norm_file]
    target = report.save(norm_file.with_name("later.onnx"))
    assert distance(plainly(target, norm_inputs()), norm_in_numpy(norm_inputs()["x"])) < 0.01
    with pytest.raises(FileError, match="already exists"):
        report.save(target)
    with pytest.raises(FileError, match="being read"):
        report.save(norm_file, force=True)


def test_nothing_is_overwritten_without_force_and_a_source_never(tmp_path):
    source, target = tmp_path / "m.onnx", tmp_path / "out.onnx"
    onnx.save(norm_model(), source, save_as_external_data=True, location="weights")
    target.write_text("mine")
    with pytest.raises(FileError, match="--force"):
        fixed(source, norm_inputs(), output=target)
    assert fixed(source, norm_inputs(), output=target, force=True, tolerance=0).verdict == "failed"
    assert target.read_text() == "mine"
    for own in (source, tmp_path / "weights"):
        with pytest.raises(FileError, match="being read"):
            fixed(source, norm_inputs(), output=own, force=True)
    assert 0.5 < fixed(source, norm_inputs(), output=target, force=True).size_ratio < 0.55
    assert onnx.load(target, load_external_data=False).ByteSize() > 2 * 64 * 64 * 2


def test_a_model_past_protobufs_limit_gets_a_data_file(norm_file, monkeypatch):
    monkeypatch.setattr(output_module, "MAX_INLINE_BYTES", 10_000)
    folder = norm_file.parent / "out"
    folder.mkdir()
    with pytest.raises(UsageError, match="name a file"):
        fixed(norm_file, norm_inputs())
    report = fixed(norm_file, norm_inputs(), output=folder / "m.onnx")
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    assert sizes.keys() == {"m.onnx", "m.onnx.data"}
    assert sizes["m.onnx"] < 2000
    assert report.size_ratio == sum(sizes.values()) / norm_file.stat().st_size
    expected = norm_in_numpy(norm_inputs()["x"])
    assert distance(plainly(folder / "m.onnx", norm_inputs()), expected) < 0.01


@pytest.mark.parametrize("target", [None, io.BytesIO(), b"m.onnx", 3])
def test_a_model_is_saved_only_to_a_path(target):
    with pytest.raises(UsageError, match="path"):
        fixed(norm_model(), norm_inputs()).save(target)


@pytest.mark.parametrize("folder", [".", "/", ".."])
def test_a_folder_is_refused_as_the_output(folder):
    with pytest.raises(FileError, match="is a folder"):
        fixed(norm_model(), norm_inputs(), output=folder)


def test_packed_weights_count_by_their_bits():
    weight = onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [1000], bytes(500), raw=True)
    model = parse("g (float x) => (float y) { y = Neg(x) }")
    model.graph.initializer.append(weight)
    assert output_module.weight_bytes(load_model(model)) == 500
