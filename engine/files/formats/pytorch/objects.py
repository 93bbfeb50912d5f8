"""Objects other than tensors in a PyTorch checkpoint, such as a training run's settings.

Nothing that the file names is imported or called. torch's restricted loader gets a stand-in under
each name, which only keeps what it is handed, so that the tensors in and around it can be scanned.
"""

from __future__ import annotations

import pickletools
import re
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedIOBase
from typing import IO, Any, cast

from ...limits import MAX_PICKLED_NAMES

# What these are handed is all that they hold. Any other class may keep its values in a form that
# only its own code can read.
_PLAIN = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|collections\.(defaultdict|deque)"
    r"|builtins\.(frozenset|range|slice)|datetime\.(date|datetime|time|timedelta|timezone)"
    r"|pathlib(\._local)?\.\w*Path|torch\.torch_version\.TorchVersion|easydict\.EasyDict"
    r"|(pytorch_)?lightning[\w.]*\.AttributeDict"
    r"|omegaconf\.\w+\.(DictConfig|ListConfig|\w*Metadata|\w+Node)"
)
_PYTHON_2_NAMES = {
    "__builtin__.xrange": "builtins.range",
    "__builtin__.long": "builtins.int",
    "__builtin__.unicode": "builtins.str",
}


class StandIns:
    """Makes inert classes, and notes the names under which one may have left values unread."""

    def __init__(self) -> None:
        self.unread: set[str] = set()

    def for_names(self, names: Iterable[str]) -> dict[str, type]:
        return {name: self._class_for(name) for name in names}

    def _class_for(self, name: str) -> type:
        unread = self.unread

        class StandIn:
            def __new__(cls, *arguments: object) -> Any:
                if not _PLAIN.fullmatch(name):
                    unread.add(name)
                # torch puts items into nothing but its own few containers.
                if name == "collections.deque":
                    return list(cast(Any, arguments[0]) if arguments else ())
                is_mapping = name.lower().endswith("dict")
                made: object = OrderedDict() if is_mapping else super().__new__(cls)
                vars(made)["arguments"] = arguments
                return made

            def __setstate__(self, state: object) -> None:
                is_named = isinstance(state, dict) and "arguments" not in state
                vars(self).update(cast(Any, state) if is_named else {"state": state})

            def __repr__(self) -> str:
                return name

        return StandIn


def names_in(pickled: BufferedIOBase, *, count: int = 1) -> set[str]:
    """The classes and functions that the next `count` pickles name, as torch spells them."""
    names: set[str] = set()
    with suppress(ValueError):  # damage, which the loader reports
        for _ in range(count):
            for opcode, argument, _ in pickletools.genops(cast(IO[bytes], pickled)):
                if opcode.name == "GLOBAL" and len(names) < MAX_PICKLED_NAMES:
                    name = str(argument).replace(" ", ".")
                    name = _PYTHON_2_NAMES.get(name, name).replace("__builtin__.", "builtins.")
                    names.add(name.replace("copy_reg.", "copyreg."))
    return names
