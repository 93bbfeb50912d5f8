"""Many tensors in a few words: patterns of names whose tensors are all bad, or all clean."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
_PART = re.compile(r"[./][^./]*")
_MOST_TOKENS = 100  # the rest of a name is one more, which bounds the recursion
_LONGEST_ENDING = 3  # in parts, such as ".q_proj.weight"
_SHOWN_RUNS = 6


@dataclass(frozen=True, slots=True)
class NameGroup:
    """Every name that fits a pattern such as `model.layers.{12..31}.*`."""

    pattern: str
    names: tuple[str, ...]
    is_bad: bool


@dataclass(frozen=True, slots=True)
class _Name:
    text: str
    tokens: list[str]  # words, numbers and separators
    is_bad: bool


def group_names(names: Iterable[tuple[str, bool]]) -> list[NameGroup]:
    """Group distinct names, each given with whether it is bad. The largest group comes first."""
    split = [_Name(name, _tokens(name), is_bad) for name, is_bad in names]
    return sorted(_by_beginning(split, 0, ""), key=lambda group: -len(group.names))


def _tokens(name: str) -> list[str]:
    tokens = _TOKEN.findall(name)
    return [*tokens[:_MOST_TOKENS], "".join(tokens[_MOST_TOKENS:]), ""]


def _by_beginning(names: Sequence[_Name], depth: int, start: str) -> list[NameGroup]:
    """Group names whose first `depth` tokens fit `start`."""
    if len(names) == 1:
        return [_group(names[0].text, names)]
    if depth and not names[0].tokens[depth - 1]:  # they have ended, and differ only in numbers
        return [_group(start, names)] if _are_alike(names) else [_group(n.text, [n]) for n in names]
    # A star after a word would also take longer words: "layer*" is "layernorm" too.
    may_end = not depth or not names[0].tokens[depth - 1].isalnum()
    if may_end and _are_alike(names):
        return [_group(f"{start}*", names)]
    branches = _branches(names, depth)
    groups = [
        group for text, some in branches for group in _by_beginning(some, depth + 1, start + text)
    ]
    by_ending = _by_ending(names, depth, start) if may_end else None
    return min(by_ending or groups, groups, key=_length)


def _branches(names: Sequence[_Name], depth: int) -> list[tuple[str, list[_Name]]]:
    """The names by their next token. Numbers that fare alike make one branch."""
    by_token = defaultdict(list)
    for name in names:
        by_token[name.tokens[depth]].append(name)
    numbers = defaultdict(list)
    for token in filter(_NUMBER.fullmatch, by_token):
        numbers[frozenset(name.is_bad for name in by_token[token])].append(int(token))
    merged = [
        (_spell(alike), [name for number in sorted(alike) for name in by_token.pop(str(number))])
        for alike in numbers.values()
    ]
    return [*by_token.items(), *merged]


def _by_ending(names: Sequence[_Name], depth: int, start: str) -> list[NameGroup] | None:
    """Group by the last parts of the names instead, if those tell the bad from the clean."""
    groups = []
    left = [(name, _PART.findall("".join(name.tokens[depth:]))) for name in names]
    for length in range(1, _LONGEST_ENDING + 1):
        by_ending = defaultdict(list)
        for name, parts in left:
            if len(parts) < length:
                return None
            by_ending["".join(parts[-length:])].append((name, parts))
        left = []
        for ending, some in by_ending.items():
            if _are_alike(members := [name for name, _ in some]):
                groups.append(_group(f"{start}*{ending}", members))
            else:
                left += some
    return None if left else groups


def _are_alike(names: Sequence[_Name]) -> bool:
    return all(name.is_bad == names[0].is_bad for name in names)


def _group(pattern: str, names: Sequence[_Name]) -> NameGroup:
    texts = tuple(name.text for name in names)
    return NameGroup(pattern if len(texts) > 1 else texts[0], texts, names[0].is_bad)


def _length(groups: Sequence[NameGroup]) -> tuple[int, int]:
    return sum(group.is_bad for group in groups), len(groups)


def _spell(numbers: Sequence[int]) -> str:
    """'7', or '{0..3,7}'."""
    if len(numbers) == 1:
        return str(numbers[0])
    steps = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    spelled = [f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return "{" + ",".join(spelled[:_SHOWN_RUNS]) + ",…" * (len(runs) > _SHOWN_RUNS) + "}"
