from playwright.sync_api import expect

from tests.browser.test_accessibility import faults, visit


def test_an_admin_adds_a_member_issues_a_token_and_removes_them(shop):
    page, name = shop.window("ada", "/people"), shop.name("helpdesk")
    found = faults(page)
    page.get_by_label("Username").fill(name)
    page.get_by_label("requester").check()
    page.get_by_role("button", name="Add member").click()
    page.get_by_label("Name of a new token").fill("Support desk")
    page.get_by_role("button", name="Issue token").click()
    assert shop.product.api(page.locator(".secret").inner_text()).items("runs") == []
    page.get_by_text(f"Remove {name}").click()
    found += faults(page)
    page.get_by_role("button", name="Remove from").click()
    expect(page.get_by_text(f"{name} is no longer a member.")).to_be_visible()
    assert found + visit(page, "/account") == []
