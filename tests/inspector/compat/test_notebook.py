import nbformat
from nbclient import NotebookClient

from support.patches import assert_still_needed

ASK = "from nanscope.compat.notebook import extension_is_loaded\nextension_is_loaded()"
SHOW = "import panel as pn\npn.Column('text')"


def test_panel_displays_nothing_until_its_extension_is_loaded():
    sources = [ASK, SHOW, "pn.extension()", ASK, SHOW]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    NotebookClient(notebook, kernel_name="python3").execute()
    before, unloaded, _, after, loaded = (
        {kind: data for output in cell.outputs for kind, data in output.get("data", {}).items()}
        for cell in notebook.cells
    )
    assert "text/html" in loaded
    assert_still_needed("notebook.extension_is_loaded", faulty="text/html" not in unloaded)
    assert (before["text/plain"], after["text/plain"]) == ("False", "True")
