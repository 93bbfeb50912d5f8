import pytest

from nanscope.engine.naming import numbered_apart
from nanscope.engine.wording import figure, first_lines, number, some


@pytest.mark.parametrize(
    ("value", "in_a_sentence", "as_a_figure"),
    [
        (65504.0, "65,504", "6.55e+04"),
        (1.0000001, "1.0000001", "1"),
        (-0.0, "0", "0"),
        (float("nan"), "NaN", "NaN"),
        (float("-inf"), "-Inf", "-Inf"),
    ],
)
def test_numbers(value, in_a_sentence, as_a_figure):
    assert (number(value), figure(value)) == (in_a_sentence, as_a_figure)


def test_lists_say_how_much_they_leave_out():
    assert some("abc", 3) == "a, b, c"
    assert some("abc", 2, total=1202) == "a, b and 1,200 more"
    assert first_lines("abc", 1) == ["a", "and 2 more (--json lists them)"]


def test_numbering_a_repeat_never_takes_another_name():
    assert numbered_apart(["w", "w", "w#2", "w"]) == ["w", "w#3", "w#2", "w#4"]
