import re

import pytest

from nanscope.assets.lessons import LESSONS
from support.browser import expect, show_tab

PROJECTOR = {"width": 1280, "height": 720}


def finding(page):
    return page.locator(".ns-finding")


def share_of_card(page, pictures):
    def area(box):
        return box["width"] * box["height"]

    card = area(page.locator(".ns-card").last.bounding_box())
    return sum(area(picture.bounding_box()) for picture in pictures.all()) / card


def test_a_lesson_grows_with_the_projector(visit):
    page = visit("lesson=2", viewport=PROJECTOR)
    small = finding(page).bounding_box()
    page.set_viewport_size({"width": 1920, "height": 1080})
    card = page.locator(".ns-card").last
    expect(card).to_be_in_viewport(ratio=0.99)
    assert card.bounding_box()["height"] > 900
    assert finding(page).bounding_box()["height"] == pytest.approx(1.5 * small["height"], abs=2)


def test_every_step_of_every_lesson_fits_a_projector(visit):
    page = visit("lesson=1", viewport=PROJECTOR)
    last = ""
    for number, lesson in LESSONS.items():
        page.get_by_role("combobox").filter(has_text=lesson.title).select_option(index=number - 1)
        for place, step in enumerate(lesson.steps, 1):
            if place > 1:
                page.get_by_role("button", name=f"Step {place}").click()
            expect(page.get_by_role("heading", name=step.title)).to_be_visible()
            expect(finding(page)).to_be_visible()
            expect(finding(page)).not_to_have_text(last)
            last = finding(page).inner_text()
            expect(page).to_have_url(re.compile(rf"\?lesson={number}(&step={place})?$"))
            for part in (page.locator(".ns-question"), page.locator(".ns-card").last):
                expect(part).to_be_in_viewport(ratio=0.99)
            if number in (2, 6):
                assert share_of_card(page, page.locator(".ns-picture")) > 0.6


def test_settings_go_into_the_address_and_come_back_from_it(visit):
    page = visit("lesson=3&step=3&padding=2&dtype=float32")
    expect(finding(page)).to_contain_text("8 weights are NaN")
    page.get_by_role("button", name="Step 1").click()
    expect(page.get_by_label("Type")).to_have_value("float32")
    page.get_by_role("slider").press("ArrowRight")
    address = re.compile(r"\?lesson=3&padding=2&dtype=float32&largest=13$")
    expect(page).to_have_url(address)
    show_tab(page, "Tensors")
    expect(page).to_have_url(re.compile(r"\?tab=tensors$"))
    show_tab(page, "Lessons")
    expect(page).to_have_url(address)


def test_back_changes_the_page_and_a_slider_adds_none(visit):
    page = visit("tab=lessons&theme=dark")
    expect(page).to_have_url(re.compile(r"\?lesson=1&theme=dark$"))
    pages = page.evaluate("history.length")
    page.get_by_role("combobox").filter(has_text=LESSONS[3].title).select_option(index=2)
    expect(page.get_by_role("heading", name=LESSONS[3].steps[0].title)).to_be_visible()
    for largest in (13, 14):
        page.get_by_role("slider").press("ArrowRight")
        expect(page).to_have_url(re.compile(f"largest={largest}"))
    page.get_by_role("button", name="Step 2").click()
    expect(page).to_have_url(re.compile("step=2"))
    assert page.evaluate("history.length") == pages + 2
    page.go_back()
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuenow", "14.0")
    page.go_back()
    expect(page.get_by_role("heading", name=LESSONS[1].steps[0].title)).to_be_visible()
    page.go_forward()
    expect(page.get_by_role("heading", name=LESSONS[3].steps[0].title)).to_be_visible()


def test_a_damaged_address_still_opens_a_lesson(visit):
    page = visit("lesson=9&step=2&row=1e9&value=<b>")
    expect(page.get_by_text("There is no lesson 9")).to_contain_text("row is ignored")
    expect(finding(page)).to_contain_text("spoils 3 of 12")
