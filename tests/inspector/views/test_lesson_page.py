import pytest

from nanscope.assets.lessons import LESSONS
from nanscope.present.page import render
from nanscope.views.lessons import LessonsView
from nanscope.workspace.state import Tab, Workspace


@pytest.mark.parametrize("number", [1, 4])
def test_the_step_on_show_is_saved_as_a_page(number):
    with Workspace() as workspace:
        workspace.param.update(tab=Tab.LESSONS, lesson=number)
        page = LessonsView(workspace).page
    assert page.sections[0].title == LESSONS[number].steps[0].title
    assert f"Lesson {number}: " in render(page)
