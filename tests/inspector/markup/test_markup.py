from html.parser import HTMLParser

import pytest

from nanscope.engine.reports.base import Verdict
from nanscope.engine.tensors.results import Counts
from nanscope.markup import elements
from nanscope.markup import elements as markup
from nanscope.markup.elements import TableCell
from nanscope.present.content import Page, Section
from nanscope.present.page import render

NAME = '<q id="x">a{b} {0} &amp;</q>\x1b[31m'
SHOWN = '<q id="x">a{b} {0} &amp;</q>\\x1b[31m'


class Reader(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(source))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "piece",
    [
        markup.code,
        markup.muted,
        markup.badge,
        markup.notice,
        lambda name: markup.join([name, "b"], ", "),
        lambda name: markup.join(["a", "b"], name),
        lambda name: markup.placeholder(name, name),
        lambda name: markup.facts({name: name}),
        lambda name: markup.grid([name], [[name], [TableCell(name)], [markup.code(name)]]),
        lambda name: markup.verdict_banner(Verdict.CLEAN, name, [name] * 5),
        lambda name: render(Page(title=name, headline=name, sections=[Section(name, [name])])),
    ],
)
def test_a_name_stays_text(piece):
    read = Reader(piece(NAME))
    assert "q" not in read.tags
    assert SHOWN in read.text
    assert "\x1b" not in read.text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234567, "1,234,567"),
        (0.000123456, "0.0001235"),
        (float("nan"), "NaN"),
        (float("-inf"), "−Inf"),
        (None, ""),
        (True, "True"),
    ],
)
def test_cells_format_numbers(value, text):
    assert TableCell.of(value).text == text


def test_a_long_grid_says_what_it_leaves_out():
    read = Reader(markup.grid(["n"], [[n] for n in range(1002)]))
    assert read.tags.count("td") == 1000
    assert read.text.endswith("and 2 more rows")


def test_counts_show_only_the_kinds_that_are_present():
    assert Reader(markup.counts(Counts(1200, 0, 3, 9999))).text == "✕ 1,200 NaN ▼ 3 −Inf"


@pytest.mark.parametrize("verdict", Verdict)
def test_only_a_good_verdict_looks_good(verdict):
    looks_good = "ns-tone-good" in markup.verdict_banner(verdict, "")
    assert looks_good == (verdict in ("clean", "agrees", "verified"))


def test_a_long_name_may_break_after_its_dots_and_slashes_but_not_in_a_number():
    shown = elements.breakable("/encoder/block.10/<b>.weight*0.125")
    assert shown == "/<wbr>encoder/<wbr>block.<wbr>10/<wbr>&lt;b&gt;.<wbr>weight*0.125"
