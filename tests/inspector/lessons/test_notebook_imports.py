"""Notebooks that were written out must run in every later release: add to PINNED, never edit it."""

import ast
import inspect
import json
from importlib import import_module

import pytest

from nanscope.assets.lessons import LESSONS
from nanscope.lessons.notebooks import notebook

# Each name's parameters, or for data the attributes that hold a file's path.
PINNED = {
    ("nanscope.lessons.figures", "Finding"): "(sentence, *figures)",
    ("nanscope.lessons.figures", "by_depth"): "(results, *, gradient=False)",
    ("nanscope.lessons.figures", "matrix"): "(title, values, *, rows=(), columns=())",
    ("nanscope.lessons.figures", "number"): "(value)",
    ("nanscope.lessons.figures", "ranges"): "(dtypes, value)",
    ("nanscope.lessons.figures", "side_by_side"): "(*parts)",
    ("nanscope.lessons.figures", "table"): "(columns, rows)",
    ("nanscope.lessons.figures", "verdict"): "(report)",
    ("nanscope.lessons.figures", "bars"): "(nodes, limits, meanings)",
    ("nanscope.lessons.figures", "curves"): "(lines, at, x, y)",
    ("nanscope.lessons.figures", "lanes"): "(rows, within, headings)",
    ("nanscope.lessons.figures", "output_of"): "(report, name)",
    ("nanscope.lessons.figures", "places"): "(title, values, *, wrong=False, largest=0)",
    ("nanscope.assets.examples", "TRANSFORMER_FP16"): ("path", "inputs"),
    ("nanscope.assets.examples", "TRANSFORMER_FP32"): ("path", "inputs"),
}


@pytest.mark.parametrize(("module", "name"), PINNED)
def test_what_old_notebooks_import_is_still_there(module, name):
    found, pinned = getattr(import_module(module), name), PINNED[module, name]
    if isinstance(pinned, tuple):
        assert all(getattr(found, attribute).is_file() for attribute in pinned)
    else:
        parameters = inspect.signature(found).parameters.values()
        assert str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])) == pinned


def test_notebooks_import_only_the_top_level_api_and_what_is_pinned():
    cells = [cell for item in LESSONS.items() for cell in json.loads(notebook(*item))["cells"]]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    imported = {
        (getattr(node, "module", alias.name), alias.name)
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    below_the_top = {pair for pair in imported if pair[0].startswith("nanscope.")}
    assert below_the_top
    assert below_the_top <= PINNED.keys()
