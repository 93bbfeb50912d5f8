from dataclasses import replace

import pytest

from nanscope.engine.analysis.trace.command import TraceCommand
from nanscope.engine.errors import CancelledError, FileError
from nanscope.workspace.example_runs import as_shared
from nanscope.workspace.shared import SharedResults
from nanscope.workspace.state import Workspace
from nanscope.workspace.work import Request


def give_up():
    raise CancelledError("cancelled")


def test_a_result_is_kept_but_not_a_failure_and_a_waiter_may_leave():
    shared = SharedResults(2)
    with pytest.raises(CancelledError):
        shared.get("key", lambda: shared.get("key", int, give_up), give_up)
    assert shared.get("key", lambda: 1, give_up) == 1
    assert shared.get("key", lambda: 2, give_up) == 1


def test_two_visitors_share_the_traced_example_and_none_of_their_files():
    with Workspace() as first, Workspace() as second:
        reports = [
            Request(one.runner, print).call(TraceCommand(one.job).run) for one in (first, second)
        ]
        assert reports[0] is reports[1]
        (upload := first.scratch() / "mine.npy").touch()
        with pytest.raises(FileError):
            reports[0].source.job.policy.check(upload)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"inputs": ()}, {"provider": "reference"}, {"model": b"another"}]
)
def test_any_other_job_is_not_shared(change):
    with Workspace() as workspace:
        assert as_shared(TraceCommand(replace(workspace.job, **change)).run) is None
