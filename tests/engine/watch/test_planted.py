"""A fault planted in a random module, phase and step is the one that the watch names."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from torch import nn

import nanscope as ns
from support.faults import BACKWARD, FORWARD, INF
from support.training import (
    Apply,
    either_path,  # noqa: F401
    train,
)

both_paths = pytest.mark.usefixtures("either_path")


BLOCKS = {
    "linear": lambda: nn.Linear(4, 4),
    "norm": lambda: nn.LayerNorm(4),
    "batch": lambda: nn.BatchNorm1d(4),
    "gelu": nn.GELU,
    "residual": lambda: Apply(lambda x: x + x.tanh()),
    "masked": lambda: Apply(
        lambda x: x + (x @ x.T + torch.full((3, 3), -INF).triu(1)).softmax(1) @ x
    ),
}
PLANTS = {
    "forward": [
        FORWARD[name][:2] for name in ("log of 0", "zero norm", "masked row", "empty mean")
    ],
    "backward": [BACKWARD[name][:2] for name in ("root of 0", "acos of 1", "log behind where")],
    "optimiser": [(None, "zero_over_zero")],
}


@both_paths
@settings(max_examples=30)
@given(data=st.data())
def test_a_fault_planted_anywhere_is_named(data):
    blocks = data.draw(st.lists(st.sampled_from(list(BLOCKS)), min_size=1, max_size=5))
    position, step = data.draw(st.integers(1, len(blocks))), data.draw(st.integers(0, 3))
    phase = data.draw(st.sampled_from(list(PLANTS)))
    fault, cause = data.draw(st.sampled_from(PLANTS[phase]))
    torch.manual_seed(data.draw(st.integers(0, 99)))
    now = [0]
    culprit = Apply(lambda x: fault(x) + x if fault and now[0] == step else x + culprit.spare * 0)
    culprit.spare = nn.Parameter(torch.ones(4))  # its gradient is 0
    layers = [nn.Linear(4, 4), *(BLOCKS[name]() for name in blocks)]
    model = nn.Sequential(*layers[:position], culprit, *layers[position:], nn.Linear(4, 4))
    others = [x for x in model.parameters() if x is not culprit.spare]
    optimiser = torch.optim.Adam([{"params": others}, {"params": [culprit.spare]}])

    def program():
        for now[0] in range(5):
            optimiser.param_groups[1]["eps"] = 0 if (phase, now[0]) == ("optimiser", step) else 1e-8
            train(model, 1, optimiser)

    with ns.watch(model, stop=False) as watching:
        program()
    primary = watching.report.primary
    assert (primary.module, primary.phase, primary.step) == (str(position), phase, step)
    assert primary.cause == cause
