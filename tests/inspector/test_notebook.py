import numpy as np
import panel as pn
import pytest

import nanscope as ns
from nanscope.markup.elements import banner
from nanscope.widgets.text import Text
from nanscope.workspace.inspected import inspected
from nanscope.workspace.state import Tab
from support.models import parse, save

LOG = "g (float[2] x) => (float[2] y) { [culprit] y = Log(x) }"
SILENCE = {"x": np.array([0, 1], np.float32)}
BAD = np.array([1, np.nan], np.float32)


def text_of(inspector):
    return " ".join(pane.object for pane in inspector.__panel__().select(Text))


@pytest.mark.parametrize("thing", [BAD, BAD.tolist(), {"a": {"b": BAD}}])
def test_arrays_show_their_verdict_at_once(thing):
    assert 'data-verdict="non_finite"' in text_of(ns.inspect(thing))


def test_one_array_is_compact_until_more_is_asked_for():
    view = ns.inspect(BAD).__panel__()
    (more,) = view.select(pn.widgets.Widget)
    assert view.select(pn.pane.Bokeh)
    more.clicks += 1
    assert "Finite values" in " ".join(pane.object for pane in view.select(Text))


def test_each_display_scans_the_array_as_it_is_then():
    x = np.ones(3)
    inspector = ns.inspect(x)
    assert 'data-verdict="clean"' in text_of(inspector)
    x[1] = np.inf
    assert 'data-verdict="non_finite"' in text_of(inspector)


def test_nested_names_are_joined_with_dots():
    assert list(inspected({"model": {"w": BAD, 0: BAD}}).state["arrays"]) == ["model.w", "model.0"]


def test_containers_are_walked_and_only_what_holds_no_numbers_is_left_out():
    thing = {"note": "text", "ragged": [np.ones(3), BAD], "groups": [{"lr": 0.1, "fused": None}]}
    thing |= {"mixed": ("loss", np.nan), "set": {np.inf}}
    names = ["ragged.0", "ragged.1", "groups.0.lr", "mixed.1", "set.0"]
    assert list(inspected(thing).state["arrays"]) == names


def test_an_entry_that_may_hide_numbers_is_named_and_is_not_clean():
    shown = text_of(ns.inspect({"w": np.ones(2), "opaque": iter([np.nan])}))
    assert 'data-verdict="incomplete"' in shown
    assert "opaque" in shown


def test_an_optimizer_is_read_alone_or_in_a_checkpoint():
    torch = pytest.importorskip("torch")
    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.tensor(BAD)
    adam = torch.optim.Adam([weight])
    adam.step()
    assert np.isnan(inspected(adam).state["arrays"]["state.0.exp_avg"][1])
    arrays = inspected({"adam": adam, "device": weight.device}).state["arrays"]
    assert arrays["adam.param_groups.0.lr"] == 0.001
    assert "device" not in arrays


def test_names_that_collide_lose_no_array():
    with pytest.raises(ns.NanscopeError, match=r"'a\.b'"):
        ns.inspect({"a.b": BAD, "a": {"b": np.ones(2)}})


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (None, "inspect takes an array"),
        ({"note": "text", "more": [None]}, "nothing to inspect"),
        ({}, "nothing to inspect"),
        ("absent.npy", "there is no file absent.npy"),
    ],
)
def test_what_cannot_be_shown_is_an_error_at_the_call(thing, message):
    with pytest.raises(ns.NanscopeError, match=message):
        ns.inspect(thing)


def test_a_model_opens_on_its_trace(tmp_path):
    for model in (parse(LOG), parse(LOG).SerializeToString(), save(LOG, tmp_path / "m.onnx")):
        with inspected(model).workspace(trusted=True) as workspace:
            assert (workspace.tab, workspace.job.model) == (Tab.TRACE, model)


def test_a_session_opens_on_the_trace_of_its_model(tmp_path):
    session = ns.Session(save(LOG, tmp_path / "m.onnx"))
    typed = ns.TypedSession(session, input=("x", ns.Dynamic1D), output=("y", ns.Dynamic1D))
    for thing in (session, typed):
        with inspected(thing).workspace(trusted=False) as workspace:
            assert (workspace.tab, workspace.job.model) == (Tab.TRACE, tmp_path / "m.onnx")


def test_a_report_is_shown_as_it_is(tmp_path):
    model = save(LOG, tmp_path / "m.onnx")
    report = ns.trace(model, SILENCE)
    model.unlink()  # so that it cannot have been traced again
    shown = text_of(ns.inspect(report))
    assert 'data-verdict="non_finite"' in shown
    assert "culprit" in shown


def test_every_other_kind_of_report_shows_its_verdict(tmp_path):
    model, inputs = save(LOG, tmp_path / "m.onnx"), {"x": np.array([2, 3], np.float32)}
    reports = [
        ns.scan_files(save(LOG.replace("{ [", "<float w = {1}> { ["), tmp_path / "w.onnx")),
        ns.run(model, inputs),
        ns.diff(model, model, inputs),
        ns.diff(parse(LOG), parse(LOG), inputs),
        ns.fix(model, inputs),
    ]
    for report in reports:
        assert banner(report) in text_of(ns.inspect(report))


def test_a_served_inspector_opens_only_its_own_files(tmp_path):
    model, other = save(LOG, tmp_path / "m.onnx"), save(LOG, tmp_path / "other.onnx")
    with inspected(model).workspace(trusted=False) as workspace:
        assert workspace.job.policy.check(model) == model
        for policy in (workspace.policy, workspace.job.policy):
            with pytest.raises(ns.FileError, match="outside"):
                policy.check(other)
