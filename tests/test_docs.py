import re
import subprocess
import sys
from pathlib import Path

import pytest

from nanscope.cli.arguments import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [code for tag, code in found if tag in language]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, {"python"})], ids=lambda p: p.name)
def test_the_python_examples_run(page, tmp_path):
    """Blocks marked `py` are fragments that need the reader's own files."""
    (tmp_path / "examples.py").write_text("\n".join(blocks(page, {"python"})), encoding="utf-8")
    command = [sys.executable, "examples.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_command_lines_parse_and_the_links_lead_somewhere(page):
    for code in blocks(page, {"", "sh", "bash", "console"}):
        for line in re.findall(r"^(?:\$ )?nanscope (\w+ [^#|>\n\\]*)", code, re.MULTILINE):
            assert build_parser().parse_args(line.split()).command == line.split()[0]
    for target in re.findall(r"\]\((?!http)([^)#]+\.\w+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
