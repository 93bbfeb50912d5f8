"""The scripts that install nanscope beside another runtime, and at its lowest versions."""

import importlib.util
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def tool(name):
    specification = importlib.util.spec_from_file_location(name, ROOT / "tools" / f"{name}.py")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


beside = tool("install_beside")
NEEDED = {r.name: r for r in map(Requirement, ["numpy>=1.26", "onnx>=1.19", "protobuf>=4.25.1"])}


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({"numpy": "1.26.4", "onnx": "1.19.1"}, ["numpy==1.26.4", "onnx==1.19.1"]),
        ({"numpy": "2.5.0rc1", "tqdm": "4.0"}, ["numpy==2.5.0rc1"]),
        ({"numpy": "1.26.4+vendor"}, ["numpy==1.26.4+vendor"]),
        ({"numpy": "1.24.0", "protobuf": "4.21.0"}, ["numpy==1.*", "protobuf==4.*"]),
        ({"protobuf": "3.20.3"}, []),
    ],
)
def test_what_is_new_enough_stays_and_the_rest_keeps_its_major_version(installed, expected):
    assert beside.constraints(NEEDED, installed, []) == expected


def test_the_runtimes_own_requirements_hold_but_not_those_of_its_extras():
    own = ["numpy (<2)", 'sympy<1; extra == "symbolic"', 'six<1; python_version < "3"']
    assert beside.constraints(NEEDED, {}, own) == ["numpy<2"]


@pytest.fixture
def installs(monkeypatch):
    """The arguments of each `pip install`, with the text of a constraints file for its path."""
    calls = []

    def record(*arguments):
        calls.append([Path(a).read_text() if a.endswith(".txt") else a for a in arguments])
        return "--fail" not in arguments

    monkeypatch.setattr(beside, "pip_install", record)
    return calls


def test_pip_is_never_asked_for_onnxruntime(installs):
    import numpy

    beside.main(["--quiet"])
    (quiet, _, constraints, *requirements), itself = installs
    names = {Requirement(line).name for line in requirements}
    assert {"numpy", "onnx", "panel"} <= names
    assert "onnxruntime" not in names
    assert f"numpy=={numpy.__version__}" in constraints.split()
    assert (quiet, itself) == ("--quiet", ["--quiet", "--no-deps", str(ROOT.resolve())])


def test_nanscope_is_not_installed_without_its_dependencies(installs):
    with pytest.raises(SystemExit, match="failed to install the dependencies"):
        beside.main(["--fail"])
    assert len(installs) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__version__ = '1.19.2'", r"onnxruntime is 1\.19\.2, and nanscope needs >=1\.20"),
        ("raise ImportError('no libcudart')", "does not load.*no libcudart"),
    ],
)
def test_an_old_or_broken_runtime_changes_nothing(source, message, installs, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(SystemExit, match=message):
        beside.main([])
    assert installs == []


def test_two_builds_at_once_change_nothing(installs, monkeypatch):
    builds = {"onnxruntime": ["onnxruntime", "onnxruntime-gpu"]}
    monkeypatch.setattr(beside.metadata, "packages_distributions", lambda: builds)
    with pytest.raises(SystemExit, match="pip uninstall -y onnxruntime onnxruntime-gpu"):
        beside.main([])
    assert installs == []


def test_the_lowest_version_is_the_floor_and_each_dependency_must_have_one():
    lowest = tool("lowest_versions").lowest
    assert lowest("ml_dtypes>=0.5,!=0.7.0") == "ml_dtypes==0.5"
    with pytest.raises(SystemExit, match="'six' must start with NAME>=VERSION"):
        lowest("six")
