import re

import numpy as np
import pytest

import nanscope as ns
from nanscope.present.page import write_page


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
