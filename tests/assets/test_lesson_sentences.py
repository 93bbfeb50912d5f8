"""What lessons 1 to 5 say is true at every setting, by plain arithmetic or a formula."""

import math
import operator
import re

import numpy as np
from pytest import approx

from nanscope.assets.lessons import nan_and_inf, shapes
from support.lessons import drawn, every_setting, figures_in

INF, NAN = math.inf, math.nan
# Mantissa bits, the lowest normal exponent, the largest value, and what lies past it.
FORMATS = {
    "float32": (23, -126, (2 - 2**-23) * 2.0**127, INF),
    "bfloat16": (7, -126, (2 - 2**-7) * 2.0**127, INF),
    "float16": (10, -14, 65504, INF),
    "float8_e5m2": (2, -14, 57344, INF),
    "float8_e4m3fn": (3, -6, 448, NAN),
}


def gap(value, dtype):
    bits, lowest, *_ = FORMATS[dtype]
    return 2.0 ** (max(math.frexp(value)[1] - 1, lowest) - bits)


def rounded(value, dtype):
    if not math.isfinite(value):
        return value
    nearest = round(value / gap(value, dtype)) * gap(value, dtype)
    return nearest if nearest <= FORMATS[dtype][2] else FORMATS[dtype][3]


def shown(values):
    """To the three digits of a lesson."""
    return approx(values, rel=0.005, abs=0, nan_ok=True)


def results(finding):
    cells = re.findall(r'class="ns-result [^>]*>([^<]*)', drawn(finding))
    return [figures_in(cell)[0] for cell in cells]


def test_which_pairs_make_a_nan():
    operations = {"/": operator.truediv, "*": operator.mul, "+": operator.add, "-": operator.sub}
    values = np.array([0, 2, -2, INF, -INF])
    for given, finding in every_setting(1, 1):
        apply = operations[given.operation[2]]
        with np.errstate(all="ignore"):
            born = sum(np.isnan(apply(a, b)) for a in values for b in values)
            assert np.isnan([apply(values, NAN), apply(NAN, values)]).all()
        assert figures_in(finding.sentence) == [born]


def test_a_bad_input_spoils_a_row_and_a_bad_weight_a_column():
    for given, finding in every_setting(1, 2):
        assert figures_in(finding.sentence) == [3 if given.place == "the input" else 4, 12]


def test_what_two_layers_make_of_a_bad_value():
    def times_weight(x):
        return (x[:, :, None] * nan_and_inf.W).sum(axis=1)

    for given, finding in every_setting(1, 3):
        x = nan_and_inf.X.copy()
        x[1, 1] = float(given.start)
        with np.errstate(all="ignore"):
            x = times_weight(x)
            x = times_weight(x - x.sum(axis=0) / 4 if given.between == "batch mean" else x)
        bad = np.sum(~np.isfinite(x))
        assert figures_in(finding.sentence) == ([bad, 12, np.isnan(x).sum()] if bad else [12])


def test_which_checks_notice_a_bad_value():
    for given, finding in every_setting(1, 4):
        is_nan = given.value == "nan"
        says = re.findall(r">(True|False)<", drawn(finding))
        assert says == [str(notices) for notices in (False, not is_nan, is_nan, True)]
        assert figures_in(finding.sentence) == [2, 4]


def test_out_of_range_is_outside_the_bar():
    for given, finding in every_setting(2, 1):
        value = 10.0**given.power
        outside = sum(not 2.0 ** (e - m) <= value <= top for m, e, top, _ in FORMATS.values())
        assert figures_in(finding.sentence.replace("none", "0")) == shown([value, outside, 5])
        assert drawn(finding).count("ns-dot ns-tone-bad") == outside
        assert results(finding) == shown([rounded(value, dtype) for dtype in FORMATS])


def test_a_sum_of_ones_stalls_where_the_gap_is_two():
    for given, finding in every_setting(2, 2):
        totals = [min(given.ones, 2 ** (bits + 1)) for bits, *_ in FORMATS.values()]
        assert figures_in(finding.sentence) == [totals.count(given.ones), 5, given.ones]
        table = re.sub("<[^>]+>", " ", finding.figures[-1])
        assert figures_in(table) == shown([*totals, *map(gap, totals, FORMATS)])


def test_every_type_that_cannot_normalise_is_named():
    for given, finding in every_setting(2, 3):
        squares = {dtype: rounded(rounded(given.x, dtype) ** 2, dtype) for dtype in FORMATS}
        answers = {d: 1 if math.isfinite(s) else 1 / s for d, s in squares.items()}
        assert results(finding) == shown([*answers.values()])
        zeros, _, nans = finding.sentence.partition("NaN")
        assert re.findall(r"b?float\w+", zeros) == [d for d in FORMATS if answers[d] == 0]
        assert re.findall(r"b?float\w+", nans) == [d for d in FORMATS if math.isnan(answers[d])]
        assert ("wrong 0" in zeros) == (0 in answers.values())
        assert ("1 in every type" in zeros) == (set(answers.values()) == {1})
        assert (answers["float16"] == 1) == (given.x <= 255)


def test_which_scaled_gradients_are_lost():
    for given, finding in every_setting(2, 4):
        scale = 2**given.doublings
        kept = [rounded(10.0**power * scale, given.dtype) for power in range(-10, 0, 2)]
        said = figures_in(finding.sentence.replace("none", "0"))
        assert said == [scale, kept.count(0), 0, kept.count(INF)]
        assert results(finding) == shown([value / scale for value in kept])
        if given.dtype != "float8_e5m2":
            is_safe = given.dtype == "bfloat16" or 9 <= given.doublings <= 22
            assert is_safe == (not {0, INF} & {*kept})


def test_the_textbook_softmax_owns_up_to_its_nans_and_its_zeros():
    for given, finding in every_setting(3, 1):
        powers = [rounded(math.exp(given.largest - less), given.dtype) for less in (0, 1, 2, 4, 8)]
        total, nans = rounded(sum(powers), given.dtype), powers.count(INF)
        said = figures_in(finding.sentence.replace("none came", "0").replace("none as", "0 as"))
        spoilt = [nans, 5 - nans, 0] if total == INF else []
        assert said == approx([total, 5, *spoilt], rel=0.015)  # bfloat16 rounds each addition
        assert (total == INF) == (given.largest >= (11 if given.dtype == "float16" else 89))


def test_the_shifted_softmax_is_the_same_for_any_largest_score():
    total = sum(math.exp(-less) for less in (0, 1, 2, 4, 8))
    for _, finding in every_setting(3, 2):
        assert figures_in(finding.sentence) == shown([total, 1])


def test_each_padding_token_is_a_row_of_nan():
    for given, finding in every_setting(3, 3):
        real = 4 - given.padding
        masked = 16 - real * (real + 1) // 2
        assert figures_in(finding.sentence) == [masked, -INF, 4 * given.padding]


def test_what_each_filler_gives_to_hidden_tokens():
    for given, finding in every_setting(3, 4):
        filler = -rounded(-float(given.filler), "float16")
        leak = 0 if given.afterwards != "nothing" else NAN if filler == -INF else 1
        assert figures_in(finding.sentence) == shown([filler, leak])


def near(theory):
    """A network of 256 units wanders from the theory of a wide one, by less than a factor of 2."""
    return approx(1.25 * theory, abs=0.75 * theory)


def test_he_and_xavier_follow_the_variance_formula():
    normal = np.random.default_rng(0).standard_normal(20_000)
    functions = {"relu": lambda x: np.maximum(x, 0), "linear": lambda x: x, "tanh": np.tanh}
    normal = np.concatenate([normal, -normal]) / np.sqrt(np.mean(normal**2))

    def signal(variance, activation, depth):
        size = 1
        for _ in range(depth):
            size = np.sqrt(np.mean(functions[activation](normal * size * variance**0.5) ** 2))
        return size

    for given, finding in every_setting(4, 1, depth=(2, 30, 60)):
        sizes = [near(signal(variance, given.activation, given.depth)) for variance in (2, 1)]
        assert figures_in(finding.sentence) == [given.depth, *sizes]


def test_a_gain_compounds():
    for given, finding in every_setting(4, 2, gain=(0.8, 1.7, 2.2), depth=(2, 30, 60)):
        gain, two, depth, theory, measured = figures_in(finding.sentence)
        assert (gain, two, depth) == (given.gain, 2, given.depth)
        assert theory == shown((gain / two**0.5) ** depth)
        assert measured == near(theory)


def test_the_layer_at_which_a_signal_leaves_its_type():
    for given, finding in every_setting(4, 3):
        _, lowest, top, _ = FORMATS[given.dtype]
        sizes = (given.std * math.sqrt(256 / 2)) ** np.arange(1, 31)
        over, under = 6 * sizes > top, sizes < 2.0**lowest  # the largest is about 6 times the rms
        if over.any() or under.any():
            assert f"signal {'over' if over.any() else 'under'}flows" in finding.sentence
            assert figures_in(finding.sentence) == [
                given.std,
                approx((over | under).argmax(), abs=1),
            ]
        else:
            assert finding.sentence.endswith("stay in range.")


def test_what_each_remedy_does_to_the_gradient():
    for given, finding in every_setting(4, 4, depth=(2, 30, 60)):
        plain, helped = figures_in(finding.sentence)
        assert plain == near(2 ** (-given.depth / 2))
        if given.remedy == "residuals":  # each layer adds at least half to the mean square
            assert helped >= 0.9 * 1.5 ** (given.depth / 2)
        else:
            assert 0.5 < helped < 3


def test_a_column_of_perfect_predictions_costs_twice_the_variance():
    for given, finding in every_setting(5, 1):
        loss = 2 * shapes.TARGETS[: given.batch].var() if given.prediction == "a column" else 0
        assert figures_in(finding.sentence) == shown([loss])


def test_only_rows_that_average_zero_are_called_right():
    for given, finding in every_setting(5, 2):
        if given.keepdims == "True":
            assert finding.sentence.startswith("Right")
        elif given.rows == 3:
            means = shapes.FEATURES[:3].mean(axis=1)
            assert "wrong" in finding.sentence
            assert figures_in(finding.sentence) == [0, abs(means - means.mean()).max()]
        else:
            assert finding.sentence.startswith("numpy refuses")
    assert "right" not in shapes.LESSON.steps[1].title.lower()


def test_only_the_declared_shapes_are_accepted():
    for given, finding in every_setting(5, 3):
        assert finding.sentence.startswith("Accepted" if given.prediction == "flat" else "Refused")
    for given, finding in every_setting(5, 4):
        wrong = {"'batch'": given.mask_rows != 2, "'sequence'": given.mask_columns != 4}
        assert {name: name in finding.sentence for name in wrong} == wrong
        assert finding.sentence.startswith("Refused" if any(wrong.values()) else "Accepted")
