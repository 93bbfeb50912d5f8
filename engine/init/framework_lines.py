"""The line of PyTorch, Keras or JAX that draws from the same law as an initialiser."""

from __future__ import annotations

import math

from .conventions import Convention, FanMode
from .distributions import Constant, Distribution, Normal, Orthogonal, Uniform
from .schemes import SCHEMES, Family, Initialiser, gain_and_mode

_PREFIXES = {
    Convention.PYTORCH: "torch.nn.init.",
    Convention.KERAS: "keras.initializers.",
    Convention.JAX: "jax.nn.initializers.",
}
_USUAL = {
    Family.HE: (math.sqrt(2), FanMode.FAN_IN),
    Family.GLOROT: (1.0, FanMode.FAN_AVG),
    Family.LECUN: (1.0, FanMode.FAN_IN),
}


def framework_line(chosen: Initialiser, shape: tuple[int, ...], framework: Convention) -> str:
    """In PyTorch the line fills a tensor `w`; in Keras and JAX it makes an initialiser."""
    law = chosen.law(shape).distribution
    options = chosen.options
    family = SCHEMES[chosen.scheme].family
    same_law = isinstance(law, Uniform) or options.framework.cuts_normals == framework.cuts_normals
    if family and law.std and same_law and options.fan_in is None and options.fan_out is None:
        form = "uniform" if isinstance(law, Uniform) else "normal"
        if framework is not Convention.PYTORCH:
            return _PREFIXES[framework] + _variance_scaling(chosen, family, form, framework)
        if call := _torch_by_fan(chosen, family, form):
            return _PREFIXES[framework] + call
    if framework is Convention.JAX:
        return _jax_by_numbers(law)
    spell = _torch_by_numbers if framework is Convention.PYTORCH else _keras_by_numbers
    return _PREFIXES[framework] + spell(law)


def _variance_scaling(chosen: Initialiser, family: Family, form: str, framework: Convention) -> str:
    gain, mode = gain_and_mode(family, chosen.options)
    is_keras = framework is Convention.KERAS
    if (gain, mode) == _USUAL[family]:
        return f"{family.title()}{form.title()}()" if is_keras else f"{family}_{form}()"
    name = "VarianceScaling" if is_keras else "variance_scaling"
    law = "uniform" if form == "uniform" else "truncated_normal"
    return f'{name}({gain * gain:.6g}, "{mode}", "{law}")'


def _torch_by_fan(chosen: Initialiser, family: Family, form: str) -> str | None:
    options = chosen.options
    gain, mode = gain_and_mode(family, options)
    if mode is FanMode.FAN_AVG:
        return f"xavier_{form}_(w{'' if gain == 1 else f', gain={gain:.6g}'})"
    if family is Family.HE and options.gain is None:
        nonlinearity = options.nonlinearity
    elif gain == 1:
        nonlinearity = "linear"
    else:
        return None  # kaiming_*_ takes no gain
    slope = f"a={options.negative_slope:.6g}, " if nonlinearity == "leaky_relu" else ""
    fan = "" if mode is FanMode.FAN_IN else f'mode="{mode}", '
    return f'kaiming_{form}_(w, {slope}{fan}nonlinearity="{nonlinearity}")'


def _torch_by_numbers(law: Distribution) -> str:
    low, high = law.support
    match law:
        case Uniform():
            return f"uniform_(w, {low:.6g}, {high:.6g})"
        case Normal(cutoff=math.inf):
            return f"normal_(w, {law.mean:.6g}, {law.sigma:.6g})"
        case Normal():
            return f"trunc_normal_(w, {law.mean:.6g}, {law.sigma:.6g}, a={low:.6g}, b={high:.6g})"
        case Orthogonal():
            return f"orthogonal_(w, gain={law.gain:.6g})"
    assert isinstance(law, Constant), f"no line for {law}"
    return f"constant_(w, {law.mean:.6g})"


def _keras_by_numbers(law: Distribution) -> str:
    match law:
        case Uniform():
            return f"RandomUniform({law.low:.6g}, {law.high:.6g})"
        case Normal(cutoff=math.inf):
            return f"RandomNormal({law.mean:.6g}, {law.sigma:.6g})"
        case Normal():
            remark = "" if law.cutoff == 2 else f"  # cut at ±2σ, not ±{law.cutoff:g}σ"
            return f"TruncatedNormal({law.mean:.6g}, {law.sigma:.6g}){remark}"
        case Orthogonal():
            return f"Orthogonal(gain={law.gain:.6g})"
    assert isinstance(law, Constant), f"no line for {law}"
    return f"Constant({law.mean:.6g})"


def _jax_by_numbers(law: Distribution) -> str:
    match law:
        case Uniform():
            call, shift = f"uniform({law.high - law.low:.6g})", law.low
        case Normal(cutoff=math.inf):
            call, shift = f"normal({law.sigma:.6g})", law.mean
        case Normal():
            cut = "" if law.cutoff == 2 else f", lower={-law.cutoff:g}, upper={law.cutoff:g}"
            call, shift = f"truncated_normal({law.sigma:.6g}{cut})", law.mean
        case Orthogonal():
            call, shift = f"orthogonal({law.gain:.6g})", 0
        case _:
            assert isinstance(law, Constant), f"no line for {law}"
            call, shift = f"constant({law.mean:.6g})", 0
    line = _PREFIXES[Convention.JAX] + call
    # JAX's initialisers take no offset.
    return f"lambda *args: {line}(*args) {'+-'[shift < 0]} {abs(shift):.6g}" if shift else line
