"""Making names unique."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence


class UniqueNames:
    """Hands out names that are not `taken`, by numbering those that are: w, w#2, w#3."""

    def __init__(self, taken: Iterable[str] = (), separator: str = "#") -> None:
        self._taken = set(taken)
        self._separator = separator
        self._repeats: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}{self._separator}{self._repeats[stem] + 1}"
        self._taken.add(name)
        return name


def numbered_apart(names: Sequence[str]) -> list[str]:
    """The names, with each repeat numbered. The first use of a name always keeps it."""
    unique = UniqueNames(names)
    first = {name: index for index, name in reversed(list(enumerate(names)))}
    return [name if first[name] == i else unique.fresh(name) for i, name in enumerate(names)]
