"""Every control of a lesson has a name of its own, and does something."""

import pytest

import nanscope
from nanscope.assets.lessons import LESSONS
from nanscope.lessons.source import Choice


def found(lesson, step, **settings):
    finding = LESSONS[lesson].steps[step - 1].run(settings, nanscope)
    return " ".join([finding.sentence, *(f for f in finding.figures if isinstance(f, str))])


@pytest.mark.parametrize("number", LESSONS)
def test_every_control_changes_what_is_shown_and_works_to_its_ends(number):
    for place, step in enumerate(LESSONS[number].steps, 1):
        for control in step.controls:
            ends = control.options if isinstance(control, Choice) else (control.start, control.end)
            shown = {found(number, place, **{control.name: value}) for value in ends}
            assert len(shown) > 1, f"step {place}: {control.name} does nothing"


@pytest.mark.parametrize("lesson", LESSONS.values())
def test_a_name_in_the_address_means_one_control(lesson):
    controls = {control for step in lesson.steps for control in step.controls}
    assert len(controls) == len(lesson.controls)
    assert not lesson.controls.keys() & {"lesson", "step", "tab", "theme"}
