"""A notebook for each lesson, whose cells are the very code that the dashboard runs."""

from __future__ import annotations

import ast
import inspect
import json
import os
import textwrap
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from nanscope.assets.lessons import LESSONS
from nanscope.engine.access import PathLike
from nanscope.engine.errors import FileError
from nanscope.engine.writing import atomic_write

from .source import Lesson, LessonStep

# These divide a lesson into steps, which in a notebook the cells do.
_SCAFFOLD_MODULES = {"__future__", "nanscope.lessons.source", "nanscope.lessons.commands"}
_SCAFFOLD_CALLS = {"Lesson", "Choice", "Slider"}

_HOW_TO = "Run every cell. Then change the settings at the top of a step's cell, and run it again."
_DRAWING = "import panel as pn\n\npn.extension(inline=True)  # so that the figures need no network"


def write_notebooks(folder: PathLike) -> list[Path]:
    """Write the six notebooks, and return their paths. An edited one gets the new beside it."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return [_write(folder, number, lesson) for number, lesson in LESSONS.items()]
    except FileExistsError as error:
        raise FileError(f"{folder} is a file: name a folder for the notebooks") from error
    except OSError as error:
        raise FileError(f"cannot write to {folder}: {error.strerror or error}") from error


def notebook(number: int, lesson: Lesson) -> str:
    cells = [
        _cell("markdown", f"# Lesson {number}: {lesson.title}\n\n{_HOW_TO}"),
        _cell("code", _DRAWING),
        _cell("code", _setup(lesson)),
    ]
    for place, step in enumerate(lesson.steps, 1):
        answer = f"<details><summary>Answer</summary>\n\n{step.answer}\n\n</details>"
        cells += [
            _cell("markdown", f"## {place}. {step.title}\n\n{step.explanation}"),
            _cell("code", _code(step)),
            _cell("markdown", f"**Question.** {step.question}\n\n{answer}"),
        ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    document = {
        "cells": [{"id": f"cell-{index}", **cell} for index, cell in enumerate(cells)],
        "metadata": {"kernelspec": kernel, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _write(folder: Path, number: int, lesson: Lesson) -> Path:
    content = notebook(number, lesson).encode()
    stem = f"{number}_{_module(lesson).__name__.rpartition('.')[2]}"
    names = (f"{stem}{f'_new{copy}' if copy else ''}.ipynb" for copy in count())
    target = next(
        path
        for path in map(folder.joinpath, names)
        if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == content)
    )
    if not target.exists():
        with atomic_write(target) as scratch:
            scratch.write_bytes(content)
    return target


def _cell(kind: str, source: str) -> dict[str, Any]:
    unrun: dict[str, Any] = {"execution_count": None, "outputs": []} if kind == "code" else {}
    return {"cell_type": kind, "metadata": {}, "source": source.splitlines(True), **unrun}


def _module(lesson: Lesson) -> Any:
    return inspect.getmodule(lesson.steps[0].compute)


def _setup(lesson: Lesson) -> str:
    """The lesson's imports, data and helpers."""
    source = inspect.getsource(_module(lesson))
    steps = {step.compute.__name__ for step in lesson.steps}
    lines: list[str | None] = [*source.splitlines()]
    for node in _scaffold(ast.parse(source), steps):
        assert node.end_lineno is not None
        lines[node.lineno - 1 : node.end_lineno] = [None] * (node.end_lineno - node.lineno + 1)
    text = "\n".join(line for line in lines if line is not None).strip()
    if "import nanscope as ns" not in text:
        text = f"import nanscope as ns\n{text}"
    while "\n" * 4 in text:
        text = text.replace("\n" * 4, "\n" * 3)
    return text


def _scaffold(module: ast.Module, steps: set[str]) -> Iterator[ast.stmt]:
    """The statements that a notebook leaves out of its set-up cell."""
    for node in module.body:
        match node:
            case ast.Expr(value=ast.Constant()):
                yield node
            case ast.ImportFrom(module=name) if name in _SCAFFOLD_MODULES:
                yield node
            case ast.FunctionDef(name=name) if name in steps:
                yield node
            case ast.Assign(value=ast.Call(func=ast.Name(id=name))) if name in _SCAFFOLD_CALLS:
                yield node


def _code(step: LessonStep) -> str:
    """The step's settings as variables, and then its function's body."""
    source = inspect.getsource(step.compute)
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef) and function.returns is not None
    lines = source.splitlines()
    last = function.body[-1].lineno - 1
    lines[last] = lines[last].replace("return ", "", 1)
    settings = [
        f"{control.name} = {json.dumps(control.default, ensure_ascii=False)}  # {control.hint}"
        for control in step.controls
    ]
    body = textwrap.dedent("\n".join(lines[function.returns.end_lineno :]))
    return "\n".join([*settings, "", body])
