"""The cost of `ns.guard` and `ns.watch` against a plain training step, and their memory.

Usage: python benchmarks/watch.py [--rounds N]
"""

import argparse
import contextlib
import gc
import os
import random
import statistics
import time
import warnings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import psutil
import torch
from torch import nn
from torch.nn import functional

import nanscope as ns

STEPS = 2  # in each turn; a watch is entered once for them all
TARGETS = {"guard": 1.03, "watch": 1.6}


class Block(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down, nn.Dropout(0.1))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf)
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer(width=128, layers=4, tokens=(4, 128), words=1000):
    blocks = [Block(width) for _ in range(layers)]
    head = [nn.LayerNorm(width), nn.Linear(width, words), nn.Flatten(0, 1)]
    model, x = (
        nn.Sequential(nn.Embedding(words, width), *blocks, *head),
        torch.randint(words, tokens),
    )
    return model, torch.optim.AdamW(model.parameters()), x, x.roll(-1, 1).flatten()


def cnn():
    layers = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after)]
        layers += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10))
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    return model, optimiser, torch.randn(32, 3, 32, 32), torch.randint(10, (32,))


def stepper(model, optimiser, x, y):
    def step():
        optimiser.zero_grad()
        functional.cross_entropy(model(x), y).backward()
        optimiser.step()

    return step


def ratios(model, optimiser, x, y, rounds):
    """Each way takes its turn in every round; the median of the rounds' ratios of CPU time."""
    step = stepper(model, optimiser, x, y)
    ways = {
        "plain": (contextlib.nullcontext, step),
        "plain again": (contextlib.nullcontext, step),  # shows the noise
        "guard": (contextlib.nullcontext, ns.guard(model, optimiser)(step)),
        "watch": (lambda: ns.watch(model), step),
        "detect_anomaly": (torch.autograd.detect_anomaly, step),
    }
    times = {name: [] for name in ways}
    for _ in range(rounds):
        for name, (context, run) in random.sample(list(ways.items()), len(ways)):
            with context():
                run()  # not timed: the first step of a watch also checks the weights
                start = time.process_time()
                for _ in range(STEPS):
                    run()
                times[name].append((time.process_time() - start) / STEPS)
    plain = times.pop("plain")
    return statistics.median(plain), {
        name: statistics.median(a / b for a, b in zip(own, plain, strict=True))
        for name, own in times.items()
    }


def growth(is_guarded):
    """Resident megabytes after 200 steps, and after 1,200."""
    model, optimiser, x, y = transformer(32, 1, (4, 32), 100)
    step, sizes = stepper(model, optimiser, x, y), []
    step = ns.guard(model, optimiser)(step) if is_guarded else step
    with contextlib.nullcontext() if is_guarded else ns.watch(model):
        for steps in (200, 1000):
            for _ in range(steps):
                step()
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    warnings.filterwarnings("ignore", "Anomaly Detection")
    torch.set_num_threads(1)  # a second thread's spinning would count as work in every way
    torch.manual_seed(0)
    for build in (transformer, cnn):
        plain, found = ratios(*build(), rounds)
        print(f"{build.__name__}: a plain step takes {plain * 1e3:.0f} ms")
        for name, ratio in found.items():
            target = f"  (target {TARGETS[name]})" if name in TARGETS else ""
            print(f"  {name:15}{ratio:.3f}{target}", flush=True)
    for name in TARGETS:
        first, last = growth(name == "guard")
        print(f"{name}: {first:.1f} MB after 200 steps, {last:.1f} MB after 1,000 more")


if __name__ == "__main__":
    main()
