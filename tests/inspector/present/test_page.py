import re
import subprocess
import sys

import numpy as np
import pytest

import nanscope as ns
from nanscope.present.page import page_of, write_page


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "weights.npz", **{"</script><b>": np.array([[1, np.nan]], np.float32)})
    return tmp_path / "weights.npz"


def test_a_page_holds_its_verdict_and_provenance_and_needs_nothing_else(source, tmp_path):
    page = write_page(ns.scan_files(source), tmp_path / "out.html").read_text(encoding="utf-8")
    prose = re.sub(r"<script>.*?</script>", "", page, flags=re.DOTALL)
    assert 'data-verdict="non_finite"' in prose
    assert str(source) in prose
    assert f"<dt>numpy</dt><dd>{np.__version__}</dd>" in prose
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', prose))
    assert "</script><b>" not in page
    assert len(page) < 2_000_000


def test_a_page_replaces_nothing_unasked_and_never_its_source(source, tmp_path):
    report, target = ns.scan_files(source), tmp_path / "out.html"
    target.write_text("mine")
    with pytest.raises(ns.FileError, match="already exists"):
        write_page(report, target)
    assert target.read_text() == "mine"
    with pytest.raises(ns.FileError, match="being read"):
        write_page(report, source, force=True)
    assert write_page(report, target, force=True).read_bytes().startswith(b"<!DOCTYPE html>")


def test_a_page_without_plots_loads_no_plotting_library(tmp_path):
    np.save(tmp_path / "clean.npy", np.ones(3))
    code = """
import sys, nanscope.cli
assert nanscope.cli.main(["scan", "clean.npy", "--html", "out.html"]) == 0
sys.exit(", ".join({"panel", "holoviews", "bokeh", "onnx"} & sys.modules.keys()) or 0)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert 'data-verdict="clean"' in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("stems", "subject"), [("a", "a.npy"), ("ab", "a.npy and b.npy"), ("abc", "a.npy and 2 more")]
)
def test_the_title_names_at_most_two_files(tmp_path, stems, subject):
    files = [tmp_path / f"{stem}.npy" for stem in stems]
    for file in files:
        np.save(file, np.ones(1))
    assert page_of(ns.scan_files(files)).title == f"nanscope scan {subject}"
