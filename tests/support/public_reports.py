import json
from contextlib import chdir
from pathlib import Path

from nanscope.cli import main

REPORTS = Path(__file__).parents[1] / "public_reports"


def expectation(case):
    return json.loads((REPORTS / case / "expected.json").read_text())


def answer(case, capsys):
    """What the case's own command prints, as JSON and as text. Its verdict is checked."""
    expected = expectation(case)
    with chdir(REPORTS / case):
        main([*expected["command"], "--json"])
        found = json.loads(capsys.readouterr().out)
        main(expected["command"])
    text = capsys.readouterr().out
    assert found["verdict"] == expected["verdict"], text
    return found, text
