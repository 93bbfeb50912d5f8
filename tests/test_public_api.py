"""The promise to users. Lines may be added to public_api.txt; none may change or go."""

import inspect
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import nanscope as ns
from nanscope.api import _PrecisionKeywords
from nanscope.assets.examples import CHECKPOINT
from nanscope.cli.arguments import build_parser


def spelled(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def surface():
    for module in (ns, ns.init):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (spelled(value) if inspect.isfunction(value) else "")
            if inspect.isclass(value) and not issubclass(value, Exception):
                for key in vars(value):
                    if key == "__init__" or not key.startswith("_"):
                        member = getattr(value, key)
                        is_function = inspect.isfunction(member) or inspect.ismethod(member)
                        yield f"{path}.{key}" + (spelled(member) if is_function else "")
    yield from (f"**options: {name}" for name in _PrecisionKeywords.__annotations__)
    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    for command, parser in commands.items():
        for action in parser._actions:
            yield from (f"nanscope {command} {flag}" for flag in action.option_strings)


def test_the_public_api_is_what_we_promised():
    promised = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert sorted(surface()) == promised


def test_the_version_is_the_installed_one():
    assert ns.__version__ == version("nanscope")


def test_scanning_a_tensor_file_loads_neither_panel_nor_onnx():
    code = f"""
import sys, nanscope, nanscope.cli
assert nanscope.cli.main(["scan", {str(CHECKPOINT.path)!r}]) == 1
heavy = {{"panel", "holoviews", "bokeh", "onnx", "onnxruntime", "ml_dtypes", "torch"}}
sys.exit(", ".join(heavy & sys.modules.keys()) or 0)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
