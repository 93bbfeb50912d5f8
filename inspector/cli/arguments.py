"""The command line's flags. Each one's destination is the keyword of the function behind it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nanscope.engine.access import named_path
from nanscope.engine.errors import FileError
from nanscope.engine.version import VERSION
from nanscope.engine.wording import and_more

_EXIT_CODES = (
    "Exit codes: 0 for clean, agrees and verified; 2 for incomplete, bad input and bad usage; "
    "1 for every other verdict."
)


class _Pairs(argparse.Action):
    """The action that collects repeated NAME=VALUE flags in a dict; `const` reads a value."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        name, _, text = str(values).partition("=")
        pairs = vars(namespace).setdefault(self.dest, {})
        if name in pairs:
            raise argparse.ArgumentError(self, f"{name!r} is given twice")
        try:
            if not (name and text):
                raise ValueError
            pairs[name] = self.const(text)
        except ValueError:
            raise argparse.ArgumentError(self, f"expected {self.metavar}, not {values!r}") from None


def _path(text: str) -> Path:
    try:
        return named_path(text)
    except FileError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    parser = build_parser()
    options, extra = parser.parse_known_args(arguments)
    if extra:
        is_a_set = "inputs" in options and not extra[0].startswith("-")
        hint = " (repeat --inputs before each input set, or quote a pattern)" if is_a_set else ""
        parser.error(
            f"unrecognized arguments: {' '.join(extra[:5])}{and_more(len(extra) - 5)}{hint}"
        )
    return vars(options)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nanscope",
        description="Find NaN, Inf and wrong numbers in tensors, ONNX models and training. "
        "With no command, open the dashboard on an example.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"nanscope {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, add_flags) in _COMMANDS.items():
        # A flag that is not given is left out, so each default stands once, in its function.
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        add_flags(command)
    return parser


def _serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=_path, default=[], metavar="FILE", help="tensor files or models")
    add("--inputs", action="append", type=_path, metavar="FILE", help="an input set for the model")
    add("--port", type=int, help="default: 5006, or a free one if that is taken")
    add("--address", help="default: 127.0.0.1; on any other, visitors see only --root and FILE")
    add("--root", type=_path, metavar="DIR", help="the folder whose files visitors may open")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")
    add("--window", action="store_true", help="open a window of its own; closing it stops all")


def _scan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=_path, metavar="PATH", help="files, or folders to search")
    add("--fail-fast", action="store_true", help="stop at the first bad value")
    add("--dtype", help="the type of a raw dump's values, such as float16")
    add("--shape", help="the shape of a raw dump, such as 2,3 or --shape=-1,768")
    add("--delimiter", metavar="CHAR", help="a text table's separator (or: tab, space)")
    add("--decimal", metavar="{point,comma}", help="a text table's decimal mark")
    add("--skip-rows", type=int, metavar="N", help="the lines above a text table's numbers")
    add("--encoding", metavar="NAME", help="a text table's encoding, such as cp1251")
    add("--empty-rows", metavar="{nan,skip}", help="what an empty row among a table's numbers is")
    _report_flags(parser)


def _run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path, metavar="MODEL")
    add("--save", type=_path, metavar="F.npz", help="write the outputs")
    add(
        "--expect",
        action="append",
        type=_path,
        metavar="FILE",
        help="also compare with these outputs, saved from PyTorch or elsewhere; one for each set",
    )
    add("--no-check", action="store_true", help="skip the comparison with the reference")
    add("--every-node", action="store_true", help="compare each node, even if the outputs agree")
    add("--tolerance", type=float, help="the relative error allowed (default: by dtype)")
    add("--repro", type=_path, metavar="DIR", help="write the first divergent node as a model")
    _model_flags(parser)


def _trace(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path, metavar="MODEL")
    add("--all", action="store_true", help="list every origin")
    add("--repro", type=_path, metavar="DIR", help="write the primary origin as a model")
    add("--as", dest="as_", metavar="DTYPE", help="forecast a conversion to float16 or bfloat16")
    _model_flags(parser)


def _diff(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", type=_path, metavar="A", help="the model or tensor file that you trust")
    add("b", type=_path, metavar="B", help="the one to compare with it")
    add("--tolerance", type=float, help="the relative error allowed (default: by dtype)")
    _model_flags(parser)


def _fix(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path, metavar="MODEL")
    add("-o", "--output", type=_path, metavar="OUT", required=True, help="the model to write")
    add("--tolerance", type=float, help="the relative error allowed (default: 0.01)")
    add("--quantised", type=_path, metavar="B", help="repair this quantised copy of the model")
    add("--margin", type=float, help="how many times a tensor may grow safely (default: 64)")
    _model_flags(parser)


def _watch(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    add = parser.add_argument
    add("--from-step", type=int, metavar="N", help="run at full speed until this step")
    add("--report", type=_path, metavar="FILE", help="also write the report as JSON")
    add("--html", type=_path, metavar="FILE", help="also write a page that opens offline")
    add("--save", type=_path, metavar="DIR", help="keep the origin's operands and the inputs")
    add("--force", action="store_true", help="replace output files that exist")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT [ARG ...]", help="a Python program")


def _doctor(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 if nothing is wrong, 1 otherwise."
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _lessons(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=_path, metavar="DIR")


def _model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs and execution").add_argument
    add(
        "--inputs",
        action="append",
        type=_path,
        metavar="PATH",
        help="an input set, or a folder or quoted pattern of many; repeatable",
    )
    add("--no-generate", action="store_true", help="make a missing input an error")
    add("--outputs", action="append", metavar="PATTERN", help="judge only these; repeatable")
    add("--steps", type=int, metavar="N", help="run N times, feeding the outputs back")
    add(
        "--carry",
        action=_Pairs,
        const=str,
        metavar="OUTPUT=INPUT",
        help="state for --steps to feed back, besides a decoder's cache; repeatable",
    )
    add("--feed", action=_Pairs, const=_path, metavar="NAME=FILE", help="one input tensor")
    add("--dim", action=_Pairs, const=int, metavar="NAME=N", help="a size for generated inputs")
    add("--loose-dims", action="store_true", help="only warn if a dimension takes two sizes")
    add("--seed", type=int, help="for generated inputs and random nodes (default: 0)")
    add("--timeout", type=float, metavar="SECONDS", help="default: 600")
    add(
        "--provider",
        help="cpu (default), cuda, cuda:N, auto, reference, or one that `doctor` lists",
    )
    add("--tf32", action="store_true", help="let CUDA use TF32, to see what it costs")
    _report_flags(parser)


def _report_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    add = parser.add_argument_group("report").add_argument
    add("--json", action="store_true", help="print JSON instead of text")
    add("--html", type=_path, metavar="FILE", help="also write a page that opens offline")
    add("--force", action="store_true", help="replace output files that exist")


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "serve": ("open the dashboard", _serve),
    "scan": ("count and locate NaN and Inf in files", _scan),
    "run": ("run a model, and check it against the reference", _run),
    "trace": ("find where NaN and Inf are born, and why", _trace),
    "diff": ("compare two models, or two tensor files", _diff),
    "fix": ("write a model that is safe in float16, or repair a quantised one", _fix),
    "watch": ("run a Python program, and stop at its first harmful NaN or Inf", _watch),
    "doctor": ("report the install, and what is wrong with it", _doctor),
    "lessons": ("write the lesson notebooks", _lessons),
}
