"""Everything that can be said about an initialiser, beyond its scheme."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

from .activations import DEFAULT_NEGATIVE_SLOPE
from .arguments import one_of, whole
from .conventions import Convention, FanMode, fans_of


class SchemeOptions(TypedDict, total=False):
    """`Options` as keyword arguments. A scheme takes those that its row of the table lists."""

    low: float
    high: float
    mean: float
    std: float
    cutoff: float
    value: float
    gain: float | None
    nonlinearity: str
    negative_slope: float
    mode: str
    fan_in: int | None
    fan_out: int | None
    convention: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    low: float = 0.0
    high: float = 1.0
    mean: float = 0.0
    std: float = 1.0
    cutoff: float = 2.0
    value: float = 0.0
    gain: float | None = None  # None: 1, or for He the nonlinearity's
    nonlinearity: str = "relu"
    negative_slope: float = DEFAULT_NEGATIVE_SLOPE
    mode: str = FanMode.FAN_IN
    fan_in: int | None = None
    fan_out: int | None = None
    convention: str = Convention.PYTORCH

    @property
    def framework(self) -> Convention:
        return one_of("convention", self.convention, Convention)

    @property
    def fan_mode(self) -> FanMode:
        return one_of("mode", self.mode, FanMode)

    def fan(self, shape: tuple[int, ...], mode: FanMode) -> float:
        """The fan that was given or, failing that, the shape's."""
        given = {
            name: whole(name, fan, least=1)
            for name, fan in (("fan_in", self.fan_in), ("fan_out", self.fan_out))
            if fan is not None
        }
        needed = ("fan_in", "fan_out") if mode is FanMode.FAN_AVG else (str(mode),)
        if not given.keys() >= set(needed):
            given = fans_of(shape, self.framework)._asdict() | given
        return sum(given[name] for name in needed) / len(needed)
