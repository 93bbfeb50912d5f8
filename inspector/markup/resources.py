"""The styles, scripts and icon that ship in the package."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote

from nanscope import assets

from .symbols import SYMBOLS

_FOLDER = Path(assets.__file__).parent


def asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def script(*names: str) -> str:
    """A component's module, with the helpers that all of them share."""
    return "".join(asset(f"scripts/{name}.js") for name in ("dom", *names))


def stylesheet(*names: str) -> str:
    """The colour tokens, followed by the named sheets."""
    colours = "; ".join(f"--ns-{symbol.tone}: {symbol.colour}" for symbol in SYMBOLS.values())
    sheets = "".join(asset(f"styles/{name}.css") for name in ("tokens", *names))
    return f":root, :host {{ {colours} }}{sheets}"


def icon_url() -> str:
    return "data:image/svg+xml," + quote(asset("icon.svg"))
