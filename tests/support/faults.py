"""Functions that make NaN or Inf, with the cause and the operator of each. It needs torch."""

import math

import numpy as np
import torch
from torch.nn import functional

INF, NAN = math.inf, math.nan


class NumpyRoot(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        root = torch.from_numpy(np.sqrt(x.detach().numpy()))
        ctx.save_for_backward(root)
        return root

    @staticmethod
    def backward(ctx, gradient):
        return gradient / (2 * ctx.saved_tensors[0])


def zero(x):
    return x - x.detach()


def steep(x, slope):
    """The value of x, with this slope."""
    return x.detach() + zero(x) * slope


EVERY, NONE = torch.ones(3, 4, dtype=torch.bool), torch.zeros(3, 4, dtype=torch.bool)
FORWARD = {
    "log of 0": (lambda x: (x * 0).log(), "division_by_zero", "log"),
    "entropy of 0": (lambda x: (x * 0) * (x * 0).log(), "division_by_zero", "log"),
    "log of a negative": (lambda x: (-x).log(), "domain", "log"),
    "root in place": (lambda x: (-x).sqrt_(), "domain", "sqrt_"),
    "acos past 1": (lambda x: x.acos(), "domain", "acos"),
    "fractional power": (lambda x: (-x) ** 0.5, "domain", "pow"),
    "exp": (lambda x: (x * 100).exp(), "overflow", "exp"),
    "naive softmax": (lambda x: (e := (x * 100).exp()) / e.sum(-1, True), "overflow", "exp"),
    "cast": (lambda x: (x * 1e5).half().float(), "overflow", "_to_copy"),
    "square": (lambda x: (x * 300).half().pow(2).float(), "overflow", "pow"),
    "product": (lambda x: (x * 1e30) @ torch.full((4, 4), 1e30), "overflow", "mm"),
    "by zero": (lambda x: x / (x * 0), "division_by_zero", "div"),
    "by zero in place": (lambda x: (x * 1).div_(0), "division_by_zero", "div_"),
    "rsqrt": (lambda x: (x * 0).rsqrt(), "division_by_zero", "rsqrt"),
    "zero norm": (lambda x: (x * 0) / (x * 0).norm(dim=1, keepdim=True), "zero_over_zero", "div"),
    "deviation of one": (lambda x: x * x[:, :1].var(1, keepdim=True), "zero_over_zero", "var"),
    "no spread": (lambda x: functional.layer_norm(x * 0, [4], eps=0), "zero_over_zero", "layer"),
    "masked row": (lambda x: x.masked_fill(EVERY, -INF).softmax(-1), "masked_row", "softmax"),
    "mask by product": (lambda x: x + NONE.float() * -INF, "zero_times_inf", "mul"),
    "two masks": (lambda x: (m := x.masked_fill(EVERY, -INF)) - m, "inf_minus_inf", "sub"),
    "ratio of masks": (lambda x: (m := x.masked_fill(EVERY, -INF)) / m, "inf_over_inf", "div"),
    "empty mean": (lambda x: x * x[NONE].mean(), "empty_reduction", "mean"),
    "filler": (lambda x: x.masked_fill(EVERY, NAN), "stored", "masked_fill"),
    "used mask": (lambda x: x.masked_fill(EVERY, -INF), "stored", "masked_fill"),
    "complex": (lambda x: (torch.complex(x * 0, x * 0).log()).real, "division_by_zero", "log"),
    "where hides it": (lambda x: torch.where(x < 0, (-x).sqrt(), x), "domain", "sqrt"),
    "nan_to_num hides it": (lambda x: (-x).sqrt().nan_to_num(), "domain", "sqrt"),
}
BACKWARD = {
    "root of 0": (lambda x: zero(x).sqrt(), "division_by_zero", "SqrtBackward0"),
    "root in a view": (lambda x: (y := zero(x))[1].sqrt_() + y, "division_by_zero", "CopySlices"),
    "power": (lambda x: zero(x) ** 0.5, "division_by_zero", "PowBackward0"),
    "acos of 1": (lambda x: (zero(x) + 1).acos(), "division_by_zero", "AcosBackward0"),
    "log behind where": (lambda x: zero(x).log().where(NONE, x), "zero_over_zero", "LogBackward0"),
    "steep": (lambda x: zero(x) * 1e30 * 1e30 + x, "overflow", "MulBackward0"),
    "half": (lambda x: steep(x.half().float(), 1e9), "overflow", "ToCopyBackward0"),
    "custom": (lambda x: NumpyRoot.apply(zero(x)), "division_by_zero", "NumpyRootBackward"),
}
