"""The `nanscope` command."""

from nanscope.cli.commands import main

__all__ = ["main"]
