"""The dashboard in a window of its own: a Chromium-family browser in app mode."""

from __future__ import annotations

import os
import shutil

from ..workspace.scratch import ScratchFolder

_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "brave-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
_QUIET = (
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--password-store=basic",
)


def open_window(url: str) -> ScratchFolder | None:
    """Start a browser, which lasts as long as the profile returned; None if there is none."""
    browser = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if browser is None:
        return None
    # With the user's own profile, a running browser would take the window and we would lose it.
    profile = ScratchFolder()
    flags = [f"--app={url}", f"--user-data-dir={profile.path}", "--window-size=1440,900", *_QUIET]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += ["--no-sandbox", "--test-type"]  # Chromium's sandbox refuses to run as root
    profile.make(browser, *flags)
    return profile
