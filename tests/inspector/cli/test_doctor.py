import json
import platform
from importlib import metadata

import numpy as np
import pytest

from nanscope.cli import main


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages that comes before the real ones."""
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def install(site, name, version, package):
    record = site / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (record / "top_level.txt").write_text(package)


def doctor(capsys):
    code = main(["doctor", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert code == bool(found["problems"])
    return found


def test_it_reports_versions_the_architecture_and_the_providers(capsys):
    found = doctor(capsys)
    assert found["versions"]["numpy"] == np.__version__
    assert found["versions"]["onnx"] == metadata.version("onnx")
    assert found["architecture"] == platform.machine()
    assert {"cpu", "reference"} <= found["providers"].keys()


def test_it_names_every_fault_of_an_install(site, capsys):
    install(site, "onnxruntime-vendor", "1.10.0", "onnxruntime")
    (site / "panel.py").write_text("import os; os.abort()")
    (site / "holoviews.py").write_text("raise ValueError('numpy.dtype size changed')")
    problems = "\n".join(doctor(capsys)["problems"])
    assert "and onnxruntime-vendor are installed together" in problems
    assert "onnxruntime-vendor 1.10.0 is not a version that nanscope supports" in problems
    assert "panel does not load: the run crashed: SIGABRT" in problems
    assert "holoviews does not load: numpy.dtype size changed" in problems


def test_the_text_leads_with_the_answer(site, capsys):
    (site / "onnxruntime.py").write_text("raise ImportError('libfoo.so is missing')")
    assert main(["doctor"]) == 1
    text = capsys.readouterr().out
    assert text.startswith("PROBLEMS")
    assert "onnxruntime does not load: libfoo.so is missing" in text
    assert "pip install --force-reinstall --no-deps onnxruntime" in text
