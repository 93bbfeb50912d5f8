import re

import nbformat
import pytest
from nbclient import NotebookClient

import nanscope
from nanscope.assets.lessons import LESSONS
from nanscope.engine.errors import FileError
from nanscope.lessons.notebooks import write_notebooks


def test_every_notebook_runs_and_finds_what_the_dashboard_does(tmp_path):
    notebooks = [nbformat.read(path, 4) for path in write_notebooks(tmp_path / "new" / "folder")]
    assert len(notebooks) == 6
    # One kernel for all, since each takes seconds to start; the names are wiped in between.
    joined = nbformat.v4.new_notebook(metadata=notebooks[0].metadata)
    for notebook in notebooks:
        nbformat.validate(notebook)
        sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        joined.cells += map(nbformat.v4.new_code_cell, ["%reset -f", *sources])
    NotebookClient(joined, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in joined.cells for output in cell.outputs]
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    steps = [step for lesson in LESSONS.values() for step in lesson.steps]
    assert [result["text/plain"] for result in results] == [
        step.run({}, nanscope).sentence for step in steps
    ]
    assert all("ns-finding" in result["text/html"] for result in results)
    pictured = [result["text/html"] for result in results[4:8] + results[20:]]  # lessons 2 and 6
    assert all(re.search(r"class=.{1,12}ns-picture", shown) for shown in pictured)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


def test_an_edited_notebook_is_never_overwritten(tmp_path):
    first = write_notebooks(tmp_path)
    assert write_notebooks(tmp_path) == first
    original = first[3].read_bytes()
    first[3].write_text("the teacher's own")

    again = write_notebooks(tmp_path)
    assert first[3].read_text() == "the teacher's own"
    assert again[3].name == "4_he_initialisation_new1.ipynb"
    assert again[3].read_bytes() == original
    assert write_notebooks(tmp_path) == again
    assert len(list(tmp_path.iterdir())) == 7


@pytest.mark.parametrize("target", ["notes", "notes/inside"])
def test_a_file_is_no_folder(tmp_path, target):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(FileError, match="notes"):
        write_notebooks(tmp_path / target)
    assert (tmp_path / "notes").read_text() == "mine"
