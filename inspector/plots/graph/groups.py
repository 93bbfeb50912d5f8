"""An outline's nodes as a tree of groups, each with the worst that is inside it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nanscope.engine.reports.outline import Outline, State

_MOST_CHILDREN = 200  # more than these are split into runs, which keeps every layout small
_RUN = 50


@dataclass(eq=False)
class Group:
    """A module, subgraph or call. Each child is a group, or the position of a node."""

    title: str
    children: list[Group | int]
    members: list[int]  # the positions of all the nodes that it draws, however deep
    states: Counter[State]  # of those nodes
    error: float | None
    number: int = 0
    parent: Group | None = field(default=None, repr=False)

    @property
    def state(self) -> State:
        return min(self.states, key=lambda state: state.rank, default=State.UNMEASURED)

    def outward(self) -> Iterator[Group]:
        """This group, and those around it."""
        yield self
        if self.parent is not None:
            yield from self.parent.outward()


class Grouping:
    """The groups of an outline. A stored tensor is in none, unless a run found something in it."""

    def __init__(self, outline: Outline) -> None:
        self.nodes = outline.nodes
        self.groups: list[Group] = []
        self.modules: dict[int, str] = {}  # of a node that is all of its module, and stands for it
        self._homes: dict[int, Group] = {}
        drawn = [i for i, n in enumerate(self.nodes) if not n.is_stored or n.mark.state.is_notable]
        self.root = self._group("", self._children(drawn, 0))
        for position in drawn:
            for source in self.nodes[position].sources:
                self._homes.setdefault(source, self._homes[position])

    def home(self, position: int) -> Group:
        """The group in which a node is drawn."""
        return self._homes.get(position, self.root)

    def around(self, position: int | None) -> set[int]:
        """The numbers of the groups that must be open for a node to be seen."""
        home = self.root if position is None else self.home(position)
        return {group.number for group in home.outward()}

    def _children(self, positions: Sequence[int], depth: int) -> list[Group | int]:
        parts: dict[str | int, list[int]] = {}
        for position in positions:
            path = self.nodes[position].path
            parts.setdefault(path[depth] if depth < len(path) else position, []).append(position)
        children = [self._child(members, depth) for members in parts.values()]
        while len(children) > _MOST_CHILDREN:
            runs = (children[start : start + _RUN] for start in range(0, len(children), _RUN))
            children = [self._group(f"{self._name(run[0])} and on", run) for run in runs]
        return children

    def _child(self, members: list[int], depth: int) -> Group | int:
        path = self.nodes[members[0]].path
        if len(members) == 1:
            self.modules[members[0]] = "".join(path[depth:][-1:])
            return members[0]
        # Modules that hold nothing but the next one are one group.
        end = depth + 1
        while end < len(path) and all(
            self.nodes[i].path[end : end + 1] == path[end : end + 1] for i in members
        ):
            end += 1
        return self._group(".".join(path[depth:end]), self._children(members, end))

    def _name(self, child: Group | int) -> str:
        if isinstance(child, Group):
            return child.title.removesuffix(" and on")
        return self.nodes[child].address.name

    def _group(self, title: str, children: list[Group | int]) -> Group:
        members = [i for child in children for i in members_of(child)]
        marks = [x if isinstance(x, Group) else self.nodes[x].mark for x in children]
        states = Counter(self.nodes[i].mark.state for i in members)
        errors = (one.error for one in marks if one.error is not None)
        error = max(errors, key=lambda x: math.inf if math.isnan(x) else x, default=None)
        group = Group(title, children, members, states, error, len(self.groups))
        self.groups.append(group)
        for child in children:
            if isinstance(child, Group):
                child.parent = group
            else:
                self._homes[child] = group
        return group


def members_of(child: Group | int) -> list[int]:
    return child.members if isinstance(child, Group) else [child]
