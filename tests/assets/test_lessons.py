"""The figures that the lessons' prose quotes are the ones that their code computes."""

import pytest

import nanscope
from nanscope.assets.lessons import LESSONS
from nanscope.lessons.source import Choice


def found(lesson, step, **settings):
    finding = LESSONS[lesson].steps[step - 1].run(settings, nanscope)
    return " ".join([finding.sentence, *(f for f in finding.figures if isinstance(f, str))])


@pytest.mark.parametrize(
    ("lesson", "step", "settings", "words"),
    [
        (1, 1, {"operation": "a * b"}, "a NaN from 4 pairs"),
        (1, 2, {}, "spoils 3 of 12"),
        (1, 2, {"place": "the weight"}, "spoils 4 of 12"),
        (1, 3, {"between": "batch mean"}, "12 of 12 values are bad"),
        (1, 4, {}, "2 of these 4"),
        (2, 1, {"power": 2}, "out of range for 0 of"),
        (2, 1, {"power": 3}, "NaN"),
        (2, 2, {"ones": 5000}, ">2,048<"),
        (2, 2, {"ones": 5000}, ">256<"),
        (2, 3, {"x": 255}, "wrong 0 in float8_e5m2."),
        (2, 3, {"x": 256}, "wrong 0 in float16"),
        (2, 4, {"doublings": 8}, "1 of these gradients become 0"),
        (2, 4, {"doublings": 9}, "0 of these gradients become 0 and 0 overflow"),
        (2, 4, {"doublings": 22}, "0 of these gradients become 0 and 0 overflow"),
        (2, 4, {"doublings": 23}, "1 overflow"),
        (2, 4, {"dtype": "bfloat16"}, "0 of these gradients become 0 and 0 overflow"),
        (3, 1, {"largest": 11}, "+Inf, and 0 of the 5"),
        (3, 1, {"largest": 88, "dtype": "float32"}, "0 of the 5"),
        (3, 1, {"largest": 89, "dtype": "float32"}, "1 of the 5"),
        (3, 2, {"largest": 100}, "probabilities to 1."),
        (3, 3, {"padding": 0}, "6 scores are −Inf, and 0 weights are NaN"),
        (3, 3, {"padding": 2}, "8 weights are NaN"),
        (3, 4, {}, "NaN."),
        (3, 4, {"filler": "-65504"}, "hidden tokens is 1."),
        (3, 4, {"afterwards": "zero the hidden"}, "hidden tokens is 0."),
        (4, 1, {}, "e−5."),
        (4, 3, {}, "signal overflows"),
        (4, 3, {"std": 0.02}, "signal underflows"),
        (4, 3, {"dtype": "float32"}, "stay in range"),
        (5, 1, {}, "error is 9.38"),
        (5, 1, {"batch": 1}, "error is 0."),
        (5, 2, {"rows": 4}, "numpy refuses"),
        (5, 2, {"keepdims": "True"}, "off by 0.0"),
        (5, 3, {"batch": 1}, "Refused"),
        (5, 3, {"prediction": "flat"}, "Accepted"),
        (5, 4, {}, "Refused: input 'mask': axis 0 ('batch')"),
        (5, 4, {"mask_rows": 2}, "Accepted"),
        (6, 1, {}, "says “clean”. A comparison with float32 says “differs”"),
        (6, 1, {"loudness": -1}, "says “agrees”"),
        (6, 2, {}, "/final_norm/Pow is to blame"),
        (6, 2, {"loudness": -1}, "masked at /attn/Softmax"),
        (6, 3, {}, "finite but wrong"),
        (6, 4, {}, "/final_norm/Pow"),
        (6, 4, {"loudness": -1, "margin": 1}, 'data-verdict="verified"'),
    ],
)
def test_what_a_step_finds(lesson, step, settings, words):
    assert words in found(lesson, step, **settings)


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
