"""What users stored with a release must open in every later one, and reports keep their keys."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import jsonschema
import nbformat
import numpy as np
import onnx
import pytest
from nbclient import NotebookClient

import nanscope as ns
from nanscope.assets.examples import FOLDER
from nanscope.cli import main

RELEASE = Path(__file__).with_name("format_1")
COMMANDS = dict(line.split(": ") for line in (RELEASE / "commands.txt").read_text().splitlines())
SCHEMA = json.loads(files("nanscope.assets").joinpath("report.schema.json").read_text())


def stored(name):
    return json.loads((RELEASE / name).read_text())


def keys_of(value, path=""):
    """Every key at any depth, with the JSON type of each value that it holds."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in keys_of(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, "list")}.union(*(keys_of(item, f"{path}[]") for item in value))
    return {(path, "float" if type(value) is int else type(value).__name__)}


@pytest.mark.parametrize("name", COMMANDS)
def test_todays_report_keeps_every_key_and_the_verdict(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "examples"))
    main([*COMMANDS[name].split(), "--json"])
    today, released = json.loads(capsys.readouterr().out), stored(name)
    assert keys_of(released) - keys_of(today) == set()
    for key in ("format", "command", "verdict"):
        assert today[key] == released[key]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_report_fits_todays_schema(name):
    jsonschema.validate(stored(name), SCHEMA)


def test_a_stored_repro_traces_to_its_origin_and_gives_its_stored_output():
    model, data = RELEASE / "repro/model.onnx", RELEASE / "repro/test_data_set_0"
    primary = ns.trace(model, data).primary
    assert (primary.name, primary.cause) == (stored("trace.json")["primary"], "overflow")
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    report = ns.run(model, data)
    np.testing.assert_allclose(report.outputs[0].value, expected, rtol=1e-3)
    assert (report.verdict, report.outputs[0].expected.agreement.agrees) == ("non_finite", True)
    assert ns.scan_files(data).verdict == "non_finite"


def test_the_stored_notebooks_run(tmp_path):
    notebooks = [nbformat.read(path, 4) for path in sorted(RELEASE.glob("lessons/*.ipynb"))]
    assert len(notebooks) == 6
    # One kernel for all, since each takes seconds to start; the names are wiped in between.
    joined = nbformat.v4.new_notebook(metadata=notebooks[0].metadata)
    for notebook in notebooks:
        sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        joined.cells += map(nbformat.v4.new_code_cell, ["%reset -f", *sources])
    NotebookClient(joined, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in joined.cells for output in cell.outputs]
    findings = [output for output in outputs if output.output_type == "execute_result"]
    questions = [c for book in notebooks for c in book.cells if c.source.startswith("**Question")]
    assert len(findings) == len(questions) > 0
    assert all("ns-finding" in finding.data["text/html"] for finding in findings)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
