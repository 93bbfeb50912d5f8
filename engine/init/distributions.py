"""The laws that initialisers draw from: sampler, exact density and moments."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tensors.dtypes import Array


class Distribution(ABC):
    """The law of one entry of a weight."""

    @property
    @abstractmethod
    def mean(self) -> float: ...

    @property
    @abstractmethod
    def std(self) -> float: ...

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]) -> Array:
        """`count` values in C order, as float32 or float64."""

    @abstractmethod
    def density(self, x: Array) -> Array | None:
        """None where all the mass sits on single points."""


@dataclass(frozen=True)
class Constant(Distribution):
    value: float

    @property
    def mean(self) -> float:
        return self.value

    @property
    def std(self) -> float:
        return 0.0

    @property
    def support(self) -> tuple[float, float]:
        return self.value, self.value

    def draw(self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]) -> Array:
        return np.full(count, self.value, dtype)

    def density(self, x: Array) -> None:
        return None

    def __str__(self) -> str:
        return f"every value is {self.value:.4g}"


@dataclass(frozen=True)
class Uniform(Distribution):
    low: float
    high: float

    # Halving first keeps a range as wide as the dtype from overflowing.
    @property
    def mean(self) -> float:
        return self.low / 2 + self.high / 2

    @property
    def _half_width(self) -> float:
        return self.high / 2 - self.low / 2

    @property
    def std(self) -> float:
        return self._half_width / math.sqrt(3)

    @property
    def support(self) -> tuple[float, float]:
        return self.low, math.nextafter(self.high, self.low)

    def draw(self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]) -> Array:
        values = rng.random(count, dtype)
        values *= 2
        values -= 1
        return _scaled(values, self._half_width, self.mean)

    def density(self, x: Array) -> Array:
        return np.where((x >= self.low) & (x <= self.high), 0.5 / self._half_width, 0.0)

    def __str__(self) -> str:
        return f"U({self.low:.4g}, {self.high:.4g})"


@dataclass(frozen=True)
class Normal(Distribution):
    """A normal law of deviation `sigma`, cut at ±`cutoff` deviations."""

    centre: float
    sigma: float
    cutoff: float = math.inf

    @property
    def mean(self) -> float:
        return self.centre

    @property
    def _mass(self) -> float:
        return math.erf(self.cutoff / math.sqrt(2))

    @property
    def std(self) -> float:
        if self.cutoff > 40:
            return self.sigma
        if self.cutoff < 1e-3:  # the general form cancels; the law is flat by now
            return self.sigma * self.cutoff / math.sqrt(3)
        edge = self.cutoff * math.exp(-(self.cutoff**2) / 2) / math.sqrt(2 * math.pi)
        return self.sigma * math.sqrt(1 - 2 * edge / self._mass)

    @property
    def support(self) -> tuple[float, float]:
        reach = self.cutoff * self.sigma
        return self.centre - reach, self.centre + reach

    def draw(self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]) -> Array:
        if math.isinf(self.cutoff):
            return _scaled(rng.standard_normal(count, dtype), self.sigma, self.centre)
        values, rejected = self._propose(rng, count, dtype)
        pending = np.flatnonzero(rejected)
        while pending.size:
            values[pending], rejected = self._propose(rng, pending.size, dtype)
            pending = pending[rejected]
        return _scaled(values, self.sigma, self.centre)

    def _propose(
        self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]
    ) -> tuple[Array, Array]:
        """Candidates and which to reject. Either way, two in three or more are kept."""
        if self.cutoff >= 1:
            values = rng.standard_normal(count, dtype)
            return values, np.abs(values) > self.cutoff
        values = Uniform(-self.cutoff, self.cutoff).draw(rng, count, dtype)
        return values, rng.random(count, dtype) > np.exp(-values * values / 2)

    def density(self, x: Array) -> Array:
        z = (x - self.centre) / self.sigma
        peak = 1 / (self.sigma * math.sqrt(2 * math.pi) * self._mass)
        return np.where(np.abs(z) <= self.cutoff, peak * np.exp(-z * z / 2), 0.0)

    def __str__(self) -> str:
        cut = "" if math.isinf(self.cutoff) else f" cut at ±{self.cutoff:g}σ"
        return f"N({self.centre:.4g}, {self.sigma:.4g}²){cut}"


@dataclass(frozen=True)
class Orthogonal(Distribution):
    """A uniformly random (Haar) matrix with orthonormal rows or columns, times `gain`."""

    rows: int
    columns: int
    gain: float

    @property
    def length(self) -> int:
        """An entry is one coordinate of a random unit vector of this length."""
        return max(self.rows, self.columns)

    @property
    def mean(self) -> float:
        return 0.0

    @property
    def std(self) -> float:
        return self.gain / math.sqrt(self.length)

    @property
    def support(self) -> tuple[float, float]:
        return -self.gain, self.gain

    def draw(self, rng: np.random.Generator, count: int, dtype: np.dtype[Any]) -> Array:
        q, r = np.linalg.qr(rng.standard_normal((self.length, count // self.length), dtype))
        # LAPACK's choice of signs would bias Q.
        q *= np.copysign(self.gain, np.diagonal(r))
        return (q.T if self.rows < self.columns else q).ravel()

    def density(self, x: Array) -> Array | None:
        if (n := self.length) == 1:
            return None
        peak = math.exp(math.lgamma(n / 2) - math.lgamma((n - 1) / 2)) / math.sqrt(math.pi)
        inside = np.abs(x) < self.gain
        rest = 1 - (np.where(inside, x, 0.0) / self.gain) ** 2
        return np.where(inside, peak / self.gain * rest ** ((n - 3) / 2), 0.0)

    def __str__(self) -> str:
        return f"{self.gain:.4g} · Q, with Q orthogonal ({self.rows} × {self.columns})"


def _scaled(values: Array, scale: float, shift: float) -> Array:
    values *= scale
    if shift:
        values += shift
    return values
