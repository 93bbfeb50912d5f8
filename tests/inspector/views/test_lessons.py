import threading

from nanscope.lessons.source import LessonStep
from nanscope.views.lessons import LessonsView
from nanscope.workspace.address import query_of
from nanscope.workspace.state import Tab, Workspace


def test_a_dragged_slider_computes_no_place_that_it_has_left(monkeypatch):
    began, released, computed = threading.Event(), threading.Event(), []

    def held_back(step, settings, commands):
        computed.append(settings["power"])
        began.set()
        released.wait()

    with Workspace() as workspace:
        workspace.param.update(tab=Tab.LESSONS, lesson=2)
        view = LessonsView(workspace)
        monkeypatch.setattr(LessonStep, "run", held_back)
        workspace.dispatch = lambda callback: None
        before = set(threading.enumerate())
        for power in range(10, 20):
            view.controls[0].value = power
            began.wait()
        threads = set(threading.enumerate()) - before
        released.set()
        for thread in threads:
            thread.join()
    assert computed == [10, 19]
    assert query_of(workspace) == "lesson=2&power=19"
