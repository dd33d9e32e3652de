from playwright.sync_api import expect

from tests.browser.test_accessibility import faults


def test_an_admin_finds_a_run_watches_it_pay_and_forks_it(shop):
    ticket = shop.ask("10")
    page = shop.window("ada", "/runs")
    page.get_by_role("searchbox").fill("1001")
    page.keyboard.press("Enter")
    page.wait_for_url("**/runs?q=1001*")
    page.get_by_role("link", name="order 1001").click()
    entry = page.locator("details", has_text="look_up_payment")
    entry.locator("summary").click()

    shop.api["fiona"].decide(ticket).raise_for_status()
    expect(page.locator(".glance")).to_contain_text("Success")
    expect(entry.get_by_text("Output")).to_be_visible()
    expect(entry.locator("summary")).to_be_focused()
    found = faults(page)

    page.get_by_role("link", name="Checkpoint 4", exact=True).click()
    page.get_by_text("Edit the state first").click()
    page.get_by_label("amount").fill("7.25")
    found += faults(page)
    page.get_by_role("button", name="Start a dry run").click()
    expect(page.locator("section", has=page.get_by_role("heading", name="It would have"))).to_contain_text("7.25")
    assert (found, shop.paid()) == ([], [1000])
