"""The bad tensors of a scan, in words: one by one, or by the pattern of their names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...files.tensor import holds_numbers
from ...tensors.results import Counts, format_coordinates
from ...wording import counted, some
from .grouping import NameGroup, group_names

if TYPE_CHECKING:
    from .report import TensorScan

_MOST_UNGROUPED = 8
_SHOWN_ENTRIES = 20
_SHOWN_PLACES = 3
_PATTERNS_IN_HEADLINE = 2


@dataclass(frozen=True, slots=True)
class Finding:
    """What is bad in one file, or in the shards of one checkpoint."""

    title: str
    bad: Sequence[tuple[str, Sequence[TensorScan]]]  # a pattern or a name, and its tensors
    clean: Sequence[NameGroup] = ()  # only where the bad are grouped

    @property
    def summary(self) -> str:
        """'all 80 `unet.*`; `text.*` is clean', or nothing if that would not be short."""
        if not self.clean or len(self.bad) > _PATTERNS_IN_HEADLINE:
            return ""
        bad = " and ".join(_all(len(tensors), pattern) for pattern, tensors in self.bad)
        if len(self.clean) > _PATTERNS_IN_HEADLINE:
            return f"{bad}; the others are clean"
        clean = " and ".join(f"`{group.pattern}`" for group in self.clean)
        return f"{bad}; {clean} {'are' if self.clean[1:] else 'is'} clean"


def findings(tensors: Sequence[TensorScan], *, is_complete: bool) -> list[Finding]:
    """Unless `is_complete`, a pattern may also fit tensors that were not read."""
    checked = [tensor for tensor in tensors if holds_numbers(tensor.dtype)]
    if not any(tensor.counts.has_issues for tensor in checked):
        return []
    by_file = defaultdict(list)
    for tensor in checked:
        by_file[str(tensor.file)].append(tensor)
    bad_files = [file for file, own in by_file.items() if any(t.counts.has_issues for t in own)]
    listed = {
        file: Finding(file, [(t.name, [t]) for t in by_file[file] if t.counts.has_issues])
        for file in bad_files
    }
    if is_one_checkpoint(checked):
        whole = _grouped(some(bad_files, 2), checked, is_complete)
        return [whole] if whole else list(listed.values())
    return [_grouped(file, by_file[file], is_complete) or listed[file] for file in bad_files]


def is_one_checkpoint(tensors: Sequence[TensorScan]) -> bool:
    """Shards share no name, and successive checkpoints share all."""
    return len({tensor.name for tensor in tensors}) == len(tensors)


def finding_lines(found: Sequence[Finding], *, with_counts: bool) -> Iterator[str]:
    """The details of a text report."""
    room, left_out = _SHOWN_ENTRIES, 0
    for finding in found:
        shown = finding.bad[:room]
        room -= len(shown)
        left_out += sum(len(tensors) for _, tensors in finding.bad[len(shown) :])
        if shown:
            yield finding.title
        for pattern, tensors in shown:
            yield from _entry(pattern, tensors, with_counts)
        if shown and finding.clean:
            listed = [_all(len(group.names), group.pattern) for group in finding.clean]
            yield f"  clean: {some(listed, 3)}"
    if left_out:
        yield f"and {counted(left_out, 'more tensor')} (--json lists them all)"


def _grouped(title: str, tensors: Sequence[TensorScan], is_complete: bool) -> Finding | None:
    """None if the bad are few, or their names have too little in common."""
    count = sum(tensor.counts.has_issues for tensor in tensors)
    by_name = {tensor.name: tensor for tensor in tensors}
    if count <= _MOST_UNGROUPED or len(by_name) < len(tensors):
        return None
    groups = group_names((tensor.name, tensor.counts.has_issues) for tensor in tensors)
    bad = [(g.pattern, [by_name[name] for name in g.names]) for g in groups if g.is_bad]
    if 2 * len(bad) > count:
        return None
    if not is_complete:
        return Finding(f"{title} (of the tensors that were read)", bad)
    return Finding(title, bad, [group for group in groups if not group.is_bad])


def _entry(pattern: str, tensors: Sequence[TensorScan], with_counts: bool) -> list[str]:
    first = tensors[0]
    title = f"{first.name}  {first.dtype} {format_coordinates(first.shape)}"
    places = some([*map(str, first.locations)], _SHOWN_PLACES, total=first.counts.total_issues)
    if len(tensors) == 1:
        return [f"  {title}" + f": {first.counts}" * with_counts, f"    {places}"]
    counts = sum((tensor.counts for tensor in tensors), Counts())
    return [f"  {_all(len(tensors), pattern)}: {counts}", f"    such as {title}", f"    {places}"]


def _all(count: int, pattern: str) -> str:
    if count == 1:
        return f"`{pattern}`"
    quantity = "both" if count == 2 else f"all {count:,}"
    return f"{quantity} tensors" if pattern == "*" else f"{quantity} `{pattern}` tensors"
