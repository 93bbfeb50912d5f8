import re

import pytest

from support.browser import APP, expect, panel_serve

TEMPLATE = APP.parents[1] / "assets" / "login.html"
LINK = "?lesson=3&step=3&padding=2"


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    options = ["--basic-auth", "open-sesame", "--cookie-secret", "for-this-test"]
    options += ["--basic-login-template", TEMPLATE]
    with panel_serve(tmp_path_factory.mktemp("classroom"), options=options) as server:
        yield server


def log_in(page, password):
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(password)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_lessons_link_survives_wrong_passwords_and_another_tab(browse, classroom):
    page = browse(classroom.url + LINK)  # which fails on any request to the internet
    expect(page).to_have_title(re.compile("nanscope"))
    expect(page.get_by_role("heading")).to_have_text("nanscope")
    expect(page.get_by_role("alert")).to_be_hidden()
    for mistake in ("open-barley", "open-wheat"):
        log_in(page, mistake)
        expect(page.get_by_role("alert")).to_have_text("That name or password is wrong.")
        expect(page.get_by_text("Log in to open lesson 3.")).to_be_visible()
    page.context.new_page().goto(f"{classroom.url}?lesson=5")
    log_in(page, "open-sesame")
    expect(page.locator(".ns-finding")).to_contain_text("8 weights are NaN")
    expect(page).to_have_url(classroom.url + LINK)


def test_the_login_page_works_without_a_link(browse, classroom):
    page = browse(classroom.url.replace("/app", "/login"))
    log_in(page, "open-barley")
    expect(page.get_by_role("alert")).to_be_visible()
    log_in(page, "open-sesame")
    expect(page.get_by_role("tab", name="Lessons")).to_be_visible()
