"""What each output of a model is for: judged or not, carried state, or logits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeVar

from ..errors import UsageError
from .signature import Signature, suggest

T = TypeVar("T")

_PAST, _PRESENT = (
    re.compile(rf"(?<![a-z]){word}s?(?:[._]key_values)?(?![a-z])", re.IGNORECASE)
    for word in ("past", "present")
)


@dataclass(frozen=True, slots=True)
class OutputRoles:
    """The default judges every output, and carries none."""

    patterns: Sequence[str] = ()  # of the outputs that are judged
    carried: Mapping[str, str] = field(default_factory=dict)  # the input that each goes back to
    state: frozenset[str] = frozenset()  # the carried ones, if there is any other to lead a report
    logits: str | None = None

    def is_judged(self, name: str) -> bool:
        return not self.patterns or any(_matches(name, pattern) for pattern in self.patterns)

    def leading(self, names: Iterable[str]) -> list[str]:
        """The names, with those of state last."""
        return sorted(names, key=self.state.__contains__)

    def renamed(self, outputs: Mapping[str, str], inputs: Mapping[str, str]) -> OutputRoles:
        """The roles in a copy of the model that has these names. It judges all that it is given."""
        carried = self.carried.items()
        return OutputRoles(
            carried={outputs[x]: inputs[to] for x, to in carried if x in outputs and to in inputs},
            state=frozenset(outputs[name] for name in self.state if name in outputs),
            logits=outputs.get(self.logits or ""),
        )

    def judged(self, outputs: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in outputs.items() if self.is_judged(name)}


def output_roles(
    signature: Signature, patterns: Sequence[str], carry: Mapping[str, str]
) -> OutputRoles:
    """The roles from `--outputs`, `--carry` and the usual names."""
    names = [declared.name for declared in signature.outputs]
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            hint = suggest(pattern, names, noun="output")
            raise UsageError(f"--outputs {pattern!r} matches no output: {hint}")
    for output, target in carry.items():
        signature.output(output)
        signature.input(target)
        if list(carry.values()).count(target) > 1:
            raise UsageError(f"--carry gives input {target!r} two outputs")
    pasts = {_cache_key(_PAST, d.name): d.name for d in signature.inputs}
    usual = {name: pasts.get(key) for name in names if (key := _cache_key(_PRESENT, name))}
    carried = {name: to for name, to in usual.items() if to and to not in carry.values()}
    carried |= carry
    # The first half of an exported decoder gives a cache, and takes none.
    state = frozenset({*carried, *usual})
    judged = list(filter(OutputRoles(patterns).is_judged, names))
    others = [name for name in judged if name not in state]
    logits = [name for name in names if "logit" in name.lower()]
    logits = [name for name in logits if name in judged] or logits
    return OutputRoles(
        patterns,
        carried,
        state if others else frozenset(),
        min(logits, key=len, default=None),
    )


def is_cache(name: str) -> bool:
    """Whether an input has one of the usual names of a decoder's cache."""
    return bool(_PAST.search(name))


def _cache_key(word: re.Pattern[str], name: str) -> str | None:
    """What `present.0.key` and `past_key_values.0.key` have in common."""
    return word.sub("*", name, 1).replace("_", ".") if word.search(name) else None


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
