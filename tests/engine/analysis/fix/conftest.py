import onnx
import pytest

from support.mixed import norm_model


@pytest.fixture
def norm_file(tmp_path):
    onnx.save(norm_model(), tmp_path / "norm.onnx")
    return tmp_path / "norm.onnx"
