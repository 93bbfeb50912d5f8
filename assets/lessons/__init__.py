"""The lessons. Each module is the one source of a page in the dashboard and of a notebook."""

from nanscope.assets.lessons import (
    float16_transformer,
    float_ranges,
    he_initialisation,
    nan_and_inf,
    shapes,
    softmax,
)
from nanscope.lessons.source import Lesson

LESSONS: dict[int, Lesson] = {
    number: module.LESSON
    for number, module in enumerate(
        (nan_and_inf, float_ranges, softmax, he_initialisation, shapes, float16_transformer), 1
    )
}
