import numpy as np
import pytest

torch = pytest.importorskip("torch")

import nanscope as ns
from nanscope.plots.history import history_strip
from nanscope.views.trace.watch import WatchView
from nanscope.workspace.inspected import inspected
from support.training import around, caught, train
from support.views import find, listed, pick, text_of


@pytest.fixture(scope="module")
def report():
    steps = iter(range(9))
    model = around(lambda x: (x - x.detach() + torch.tensor([1, next(steps) < 3, 1, 1])).sqrt())
    return caught(lambda: train(model, 5), model)


def test_the_view_shows_the_line_and_the_origins_tensors(report):
    with inspected(report).workspace(trusted=True) as workspace:
        view = WatchView(workspace)
        assert "test_watch_view.py:" in text_of(view)
        assert listed(view) == [("output", "result"), ("input", "self"), ("input", "other")]
        np.testing.assert_array_equal(pick(view, "other").extreme, [[2, 0, 2, 2]] * 3)
        assert view.browser.outline.nodes[view.browser.chosen].path == ("backward pass", "1")
        find(view, "addmm")
        assert listed(view) == []
        assert "float32 [3, 4], up to" in text_of(view)


def test_inspect_gives_that_view(report):
    assert "√0 has no finite slope" in text_of(ns.inspect(report).__panel__())


def test_the_strip_has_both_sizes_of_each_step():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    with ns.watch(model) as watching:
        for x in (1.0, 10.0, 100.0):
            model.zero_grad()
            model(torch.tensor([x])).square().sum().backward()
    points = history_strip(watching.report.history, None).Points.I
    assert points["order"].tolist() == [0, 1, 2] * 2
    np.testing.assert_allclose(10 ** points["level"], [1, 10, 100, 2, 200, 20000])
