from playwright.sync_api import expect

from tests.browser.test_accessibility import faults, visit


def test_an_admin_reads_and_exports_the_log_and_erases_a_run(shop):
    ticket = shop.ask("10")
    shop.api["frank"].decide(ticket).raise_for_status()
    shop.ends(ticket["run"])
    page = shop.window("ada", "/audit")
    page.locator("summary", has_text="Approved").click()
    found = faults(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export the period").click()
    assert '"approved","1","","","10.00","GBP"' in download.value.path().read_text()
    found += visit(page, "/retention", f"/runs/{ticket['run']}/erase")
    page.get_by_role("button", name="Erase this run").click()
    expect(page.get_by_text("The content of one run has been erased.")).to_be_visible()
    assert found == []
