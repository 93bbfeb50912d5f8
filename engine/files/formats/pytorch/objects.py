"""Objects other than tensors in a PyTorch checkpoint, such as a training run's settings.

Nothing that the file names is imported or called. The unpickler gets a stand-in under
each name, which only keeps what it is handed, so that the tensors in and around it can be scanned.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from typing import Any, cast

# What these are handed is all that they hold. Any other class may keep its values in a form that
# only its own code can read.
_PLAIN = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|collections\.(defaultdict|deque)"
    r"|builtins\.(frozenset|range|slice)|datetime\.(date|datetime|time|timedelta|timezone)"
    r"|pathlib(\._local)?\.\w*Path|torch\.torch_version\.TorchVersion|torch\.device|easydict\.EasyDict"
    r"|(pytorch_)?lightning[\w.]*\.AttributeDict"
    r"|torch\._dynamo\.decorators\._DimRange"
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

    def class_for(self, name: str) -> type:
        unread = self.unread

        class StandIn:
            stands_for = name

            def __new__(cls, *arguments: object, **keywords: object) -> Any:
                if not _PLAIN.fullmatch(name):
                    unread.add(name)
                # Only a real container takes the items that follow.
                if name == "collections.deque":
                    return list(cast(Any, arguments[0]) if arguments else ())
                is_mapping = name.lower().endswith("dict")
                made: object = OrderedDict() if is_mapping else super().__new__(cls)
                vars(made)["arguments"] = (*arguments, *keywords.values())
                return made

            def __setstate__(self, state: object) -> None:
                is_named = isinstance(state, dict) and "arguments" not in state
                vars(self).update(cast(Any, state) if is_named else {"state": state})

            def __repr__(self) -> str:
                return name

        return StandIn


def modern_name(name: str) -> str:
    """Protocol 2 spells built-in names as Python 2 did."""
    name = _PYTHON_2_NAMES.get(name, name)
    return re.sub(r"^copy_reg\.", "copyreg.", re.sub(r"^__builtin__\.", "builtins.", name))
