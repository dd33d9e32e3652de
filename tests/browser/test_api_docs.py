from playwright.sync_api import expect


def test_the_api_s_page_sends_a_request_under_the_strict_policy_and_asks_no_other_host(shop):
    page, asked = shop.windows.open(), []
    page.on("request", lambda request: asked.append(request.url))
    policy = page.goto("/api/v1/docs").headers["content-security-policy"]
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy
    page.get_by_role("button", name="Authorize").first.click()
    page.get_by_role("textbox").fill(shop.keys["rosa"]["token"])
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    page.get_by_text("List Runs").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    assert [url for url in asked if not url.startswith((shop.product.url, "data:"))] == []
