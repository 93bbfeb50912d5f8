import ast
from pathlib import Path

import nanscope.plots


def test_every_plot_names_its_backend():
    """HoloViews drops the options, with a warning, in a notebook that draws with matplotlib."""
    calls = [
        (file.name, node)
        for file in Path(nanscope.plots.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "opts"
    ]
    assert calls
    unnamed = [
        f"{name}:{call.lineno}"
        for name, call in calls
        if "backend" not in [keyword.arg for keyword in call.keywords]
    ]
    assert unnamed == []
