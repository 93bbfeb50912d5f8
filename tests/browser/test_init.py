import re

from support.browser import expect


def test_from_a_slider_to_the_heatmap_of_the_layer_that_overflowed(visit):
    page = visit("tab=init", viewport={"width": 1280, "height": 720})
    headline = page.get_by_text("A signal of size 1")
    expect(headline).to_contain_text("30 relu layers in float16")
    expect(page.locator(".ns-badge.ns-tone-pos-inf").first).to_contain_text("+Inf")
    expect(page.locator(".bk-Figure")).to_have_count(
        3
    )  # the rest are not built until they are seen
    for figure in page.locator(".bk-Figure").all():
        expect(figure).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    pages = page.evaluate("history.length")
    for _ in range(8):
        page.get_by_role("slider").first.press("ArrowLeft")
    expect(headline).to_contain_text("22 relu layers")
    expect(page).to_have_url(re.compile(r"\?tab=init&depth=22$"))
    assert page.evaluate("history.length") == pages

    page.get_by_role("button", name="underflows at layer").first.click()
    expect(page.get_by_text("all finite")).to_be_in_viewport()
    page.mouse.wheel(0, 2000)
    expect(page.get_by_text("torch.nn.init.xavier_normal_(w)")).to_be_visible()
    expect(page.get_by_role("cell", name="/attn/q/MatMul")).to_be_visible()
