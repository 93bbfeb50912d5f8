import pytest

from support.tracing import both_backends, findings, traced

BRANCHES = """g (float[2] x, bool c) => (float[2] y) {
    [choice] y = If(c) <
        then_branch = a () => (float[2] t) { t = Log(x) },
        else_branch = b () => (float[2] e) <float[2] w = {W, 1}> { e = Mul(x, w) }
    >
}"""


@both_backends
def test_an_origin_in_a_branch_names_the_if_around_it(provider):
    report = traced(BRANCHES.replace("W", "1"), provider=provider, x=[1, -1], c=True)
    assert findings(report) == [("t", "domain", "reaches_output")]
    assert (report.primary.within, report.primary.iteration) == (("choice",), None)
    assert report.warnings == ("choice: else_branch was not taken, so it was not checked",)


def test_a_nan_weight_in_the_other_branch_is_dormant():
    report = traced(BRANCHES.replace("W", "nan"), x=[1, 2], c=True)
    assert findings(report) == [("w", "stored", "dormant")]


@pytest.mark.parametrize("value", ["value = float[2] {nan, 1}", "value_floats = [nan, 1.0]"])
def test_a_nan_constant_in_the_other_branch_is_dormant(value):
    text = BRANCHES.replace("W", "1").replace("Mul(x, w)", f"Constant<{value}>()")
    assert findings(traced(text, x=[1, 2], c=True)) == [("e", "stored", "dormant")]


def test_a_nan_that_chooses_a_branch_is_absorbed():
    report = traced(
        """g (float x) => (float y) {
            bad = Sqrt(x) \n c = Greater(bad, x)
            y = If(c) <
                then_branch = a () => (float t) { t = Neg(x) },
                else_branch = b () => (float e) { e = Abs(x) }
            >
        }""",
        x=-1,
    )
    assert findings(report) == [("bad", "domain", "absorbed")]


@both_backends
@pytest.mark.parametrize(("row", "fate"), [(2, "reaches_output"), (1, "masked")])
def test_a_scan_lists_an_origin_once_and_follows_each_row(provider, row, fate):
    report = traced(
        """g (float[4,1] x, int64 row) => (float[1] y) {
            [scan] logs = Scan(x) <
                num_scan_inputs = 1, body = b (float[1] item) => (float[1] log) { log = Log(item) }
            >
            y = Gather(logs, row)
        }""",
        provider=provider,
        x=[[1], [2], [0], [0]],
        row=row,
    )
    assert findings(report) == [("log", "division_by_zero", fate)]
    assert (report.origins[0].within, report.origins[0].iteration) == (("scan",), 2)


def test_a_long_loop_keeps_a_short_timeline_and_still_finds_its_origin():
    report = traced(
        """g (float x, int64 n) => (float y) <float two = {2}> {
            y = Loop(n, , x) <body = b (int64 i, bool go, float s) => (bool on, float t) {
                on = Identity(go) \n t = Mul(s, two)
            }>
        }""",
        x=1,
        n=500,
    )
    assert report.primary.iteration == 127  # 2¹²⁸ is the first power past float32
    assert len(report.worst.timeline) < 100


def test_nodes_with_one_name_get_different_ids():
    text = "g (float x) => (float y) { [n] a = Log(x) \n [n] b = Sqrt(x) \n y = Add(a, b) }"
    report = traced(text, x=-1)
    assert [(origin.name, origin.id) for origin in report.origins] == [("n", "n"), ("n", "n#2")]


def test_a_harmless_first_occurrence_points_to_the_harmful_one():
    report = traced(
        """g (float[3,1] x) => (float[3,1] y) {
            y = Scan(x) <num_scan_inputs = 1, body = b (float[1] item) => (float[1] back) {
                log = Log(item) \n back = Exp(log)
            }>
        }""",
        x=[[0], [1], [-3]],
    )
    assert (report.primary.iteration, report.primary.fate) == (0, "reaches_output")
    assert "the harm comes in iteration 2, where log(-3) is NaN" in report.primary.detail
