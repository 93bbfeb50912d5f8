"""The one table of schemes. A row turns options and a shape into a law, with its formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import partial
from typing import Unpack

from ..errors import UsageError
from .activations import gain_of
from .arguments import did_you_mean, finite, not_negative, one_of
from .conventions import FanMode, as_matrix
from .distributions import Constant, Distribution, Normal, Orthogonal, Uniform
from .network import Network
from .options import Options, SchemeOptions

_FRAMEWORK_CUTOFF = 2.0

Shape = tuple[int, ...]


class Family(StrEnum):
    """The schemes whose variance is gain² ÷ fan, by their usual names."""

    HE = "he"
    GLOROT = "glorot"
    LECUN = "lecun"


@dataclass(frozen=True, slots=True)
class Law:
    distribution: Distribution
    formula: str  # how the options gave the distribution, with the numbers filled in


@dataclass(frozen=True, slots=True)
class Scheme:
    label: str
    takes: tuple[str, ...]
    law: Callable[[Options, Shape], Law]
    family: Family | None = None


def gain_and_mode(family: Family | None, options: Options) -> tuple[float, FanMode]:
    gain = gain_of(options.nonlinearity, options.negative_slope) if family is Family.HE else 1.0
    if options.gain is not None:
        gain = not_negative("gain", options.gain)
    return gain, FanMode.FAN_AVG if family is Family.GLOROT else options.fan_mode


def _bell(mean: float, sigma: float, cutoff: float = math.inf) -> Distribution:
    return Normal(mean, sigma, cutoff) if sigma else Constant(mean)


def _constant(options: Options, _: Shape) -> Law:
    return Law(Constant(finite("value", options.value)), "deviation = 0")


def _uniform(options: Options, _: Shape) -> Law:
    low, high = finite("low", options.low), finite("high", options.high)
    if low >= high:
        raise UsageError(f"low must be below high, but low is {low:g} and high is {high:g}")
    law = Uniform(low, high)
    return Law(law, f"deviation = (high − low) / √12 = {high - low:.4g} / √12 = {law.std:.4g}")


def _normal(options: Options, _: Shape) -> Law:
    law = _bell(finite("mean", options.mean), not_negative("std", options.std))
    return Law(law, f"deviation = std = {law.std:.4g}")


def _truncated_normal(options: Options, _: Shape) -> Law:
    if (cutoff := finite("cutoff", options.cutoff)) <= 0:
        raise UsageError(f"cutoff must be above zero, but is {cutoff:g}")
    sigma = not_negative("std", options.std)
    law = _bell(finite("mean", options.mean), sigma, cutoff)
    shrink = Normal(0, 1, cutoff).std
    return Law(law, f"deviation = {shrink:.4g} · std = {shrink:.4g} · {sigma:.4g} = {law.std:.4g}")


def _orthogonal(options: Options, shape: Shape) -> Law:
    gain, _ = gain_and_mode(None, options)
    rows, columns = as_matrix(shape, options.framework)
    law = Orthogonal(rows, columns, gain) if gain else Constant(0.0)
    filled = f"{gain:.4g} / √{max(rows, columns)} = {law.std:.4g}"
    return Law(law, f"deviation = gain / √max(rows, columns) = {filled}")


def _scaled_by_fan(family: Family, is_uniform: bool, options: Options, shape: Shape) -> Law:
    gain, mode = gain_and_mode(family, options)
    fan, framework = options.fan(shape, mode), options.framework
    std = gain / math.sqrt(fan)
    factor = 3 if is_uniform else 1
    if mode is FanMode.FAN_AVG:
        ratio, filled = f"{2 * factor} / (fan_in + fan_out)", f"{2 * factor} / {2 * fan:.0f}"
    else:
        ratio, filled = f"{factor} / {mode}", f"{factor} / {fan:.0f}"
    working = f"gain · √({ratio}) = {gain:.4g} · √({filled})"
    if is_uniform:
        bound = math.sqrt(3) * std
        box = Uniform(-bound, bound) if bound else Constant(0.0)
        return Law(box, f"bound = {working} = {bound:.4g}")
    cutoff = _FRAMEWORK_CUTOFF if framework.cuts_normals else math.inf
    # Cutting the tails shrinks the deviation, so the law is widened first.
    law = _bell(0.0, std / Normal(0, 1, cutoff).std, cutoff)
    return Law(law, f"deviation = {working} = {std:.4g}")


def _by_fan(label: str, family: Family, *, is_uniform: bool) -> Scheme:
    extra = {
        Family.HE: ("nonlinearity", "negative_slope", "mode"),
        Family.GLOROT: (),
        Family.LECUN: ("mode",),
    }[family]
    takes = ("gain", *extra, "fan_in", "fan_out", "convention")
    return Scheme(label, takes, partial(_scaled_by_fan, family, is_uniform), family)


SCHEMES: dict[str, Scheme] = {
    "kaiming_normal": _by_fan("He (Kaiming) normal", Family.HE, is_uniform=False),
    "kaiming_uniform": _by_fan("He (Kaiming) uniform", Family.HE, is_uniform=True),
    "xavier_normal": _by_fan("Xavier (Glorot) normal", Family.GLOROT, is_uniform=False),
    "xavier_uniform": _by_fan("Xavier (Glorot) uniform", Family.GLOROT, is_uniform=True),
    "lecun_normal": _by_fan("LeCun normal", Family.LECUN, is_uniform=False),
    "lecun_uniform": _by_fan("LeCun uniform", Family.LECUN, is_uniform=True),
    "orthogonal": Scheme("Orthogonal", ("gain", "convention"), _orthogonal),
    "normal": Scheme("Normal", ("mean", "std"), _normal),
    "truncated_normal": Scheme("Truncated normal", ("mean", "std", "cutoff"), _truncated_normal),
    "uniform": Scheme("Uniform", ("low", "high"), _uniform),
    "constant": Scheme("Constant", ("value",), _constant),
    "zeros": Scheme("Zeros", (), lambda _, shape: _constant(Options(value=0.0), shape)),
    "ones": Scheme("Ones", (), lambda _, shape: _constant(Options(value=1.0), shape)),
}


@dataclass(frozen=True, slots=True)
class Initialiser:
    """A scheme with its options set: all but the shape."""

    scheme: str
    options: Options
    label: str

    def law(self, shape: Shape) -> Law:
        return SCHEMES[self.scheme].law(self.options, shape)


# What each framework's dense and convolution layers do unless told otherwise.
PRESETS: dict[str, Initialiser] = {
    "pytorch_default": Initialiser(
        "kaiming_uniform",
        Options(nonlinearity="leaky_relu", negative_slope=math.sqrt(5)),
        "PyTorch default",
    ),
    "keras_default": Initialiser("xavier_uniform", Options(convention="keras"), "Keras default"),
    "jax_default": Initialiser("lecun_normal", Options(convention="jax"), "JAX (Flax) default"),
}


def options_taken(name: str) -> tuple[str, ...]:
    return ("fan_in", "fan_out") if name in PRESETS else SCHEMES[name].takes


def initialiser(name: str, **options: Unpack[SchemeOptions]) -> Initialiser:
    """A scheme or preset by name. An option that it would ignore is an error."""
    name = one_of("scheme", name, [*SCHEMES, *PRESETS])
    takes = options_taken(name)
    if unused := [option for option in options if option not in takes]:
        # A misspelt keyword of `propagate` arrives here too, among the scheme's options.
        known = {*takes, *(field.name for field in fields(Network))} - {unused[0]}
        hint = did_you_mean(unused[0], known)
        raise UsageError(
            f"{name} has no option {unused[0]!r}: {hint}it takes {', '.join(takes) or 'none'}"
        )
    base = PRESETS.get(name) or Initialiser(name, Options(), SCHEMES[name].label)
    return replace(base, options=replace(base.options, **options))
