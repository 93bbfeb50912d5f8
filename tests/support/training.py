"""Small training programs for the watch and the guard. Import it only where torch is installed."""

import math

import pytest
import torch
from torch import nn

import nanscope as ns
from nanscope.engine.watch.pytorch import tensors

torch.set_num_threads(1)  # for tensors this small, a second thread only spins


@pytest.fixture(params=["at once", "deferred"])
def either_path(request, monkeypatch):
    """Runs a test twice: as on the CPU, and with measurements read back late, as on a GPU."""
    if request.param == "deferred":
        monkeypatch.setattr(tensors, "IMMEDIATE_DEVICES", set())


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def around(function):
    """A model whose module `1` applies `function` to values between 1 and 3."""
    torch.manual_seed(0)
    first = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), Apply(lambda x: x + 2))
    return nn.Sequential(first, Apply(function), nn.Linear(4, 2))


def train(model, steps=2, optimiser=None):
    optimiser = optimiser or torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        model(torch.randn(3, 4)).square().mean().backward()
        optimiser.step()


def caught(program, model=None):
    """The report with which the watch stops a program."""
    with pytest.raises(ns.NonFiniteError) as raised, ns.watch(model):
        program()
    assert raised.value.report.verdict == "non_finite"
    return raised.value.report


def watched(program, model=None):
    with ns.watch(model) as watching:
        program()
    return watching.report


def line_of(function):
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


def is_finite(model):
    return all(parameter.isfinite().all() for parameter in model.parameters())


def bits(model):
    return [x.numpy().tobytes() for x in model.state_dict().values()]


class Attention(nn.Module):
    """Causal attention with a mask of -Inf, dropout and both kinds of normalisation."""

    def __init__(self):
        super().__init__()
        self.embedding, self.qkv = nn.Embedding(11, 8), nn.Linear(8, 24)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.norm, self.head = nn.BatchNorm1d(5), nn.Linear(8, 11)
        self.register_buffer("mask", torch.full((5, 5), -math.inf).triu(1))

    def forward(self, tokens):
        q, k, v = self.qkv(self.embedding(tokens)).chunk(3, -1)
        scores = (q @ k.mT + self.mask).masked_fill_(self.mask < 0, -math.inf)
        x = nn.functional.dropout(scores.softmax(-1), 0.1) @ v
        return self.head(self.norm(self.layer(x, self.mask)))
