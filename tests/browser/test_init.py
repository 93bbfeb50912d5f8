from support.browser import expect


def test_from_a_slider_to_the_heatmap_of_the_layer_that_overflowed(visit):
    page = visit("tab=init", viewport={"width": 1280, "height": 720})
    headline = page.get_by_text("A signal of size 1")
    expect(headline).to_contain_text("30 relu layers in float16")
    expect(page.get_by_text("torch.nn.init.xavier_normal_(w)")).to_be_visible()
    expect(page.get_by_text("/attn/q/MatMul").filter(visible=True)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    for _ in range(8):
        page.get_by_role("slider").first.press("ArrowLeft")
    expect(headline).to_contain_text("22 relu layers")

    page.get_by_role("button", name="overflows at layer").first.click()
    expect(page.locator(".ns-badge.ns-tone-pos-inf").first).to_contain_text("+Inf")
    expect(page.get_by_role("button", name="Next bad value")).to_be_in_viewport()
