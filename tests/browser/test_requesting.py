"""A support agent's work, from finding the order to asking again."""

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults
from tests.console.requesting.test_request_pages import photo


def give_lines(shop):
    lines = [{"name": "Mug", "quantity": 2, "amount": "20.00"}, {"name": "Teapot", "quantity": 1, "amount": "40.00"}]
    code = f"from tests.support.shop import add_order; add_order('2002', '60', tenant='{shop.tenant}', "
    code += f"customer='Tom Brennan', payment_id='pi_{shop.tenant}_2002', lines={lines})"
    shop.stripe.add_payment(f"pi_{shop.tenant}_2002", 6_000, "GBP")
    shop.product.command("shell", "-v0", "-c", code)


def test_from_the_order_to_the_answer(shop):
    give_lines(shop)
    shop.ask("5", "2002", by="fiona")
    page = shop.window("rosa", "/ask")
    page.get_by_label("What the customer said").fill("They came cracked.")
    page.get_by_role("textbox", name="Order").fill("brenn")
    expect(page.locator(".matches button")).to_have_count(2)
    found = faults(page)
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox", name="Order")).to_have_value("2002")
    expect(page.get_by_text("£5.00 has already been asked for")).to_be_visible()
    page.get_by_label("Amount to refund").fill("61")
    page.get_by_label("Mug").check()
    page.get_by_role("button", name="Ask for the refund").click()
    expect(page.get_by_text("£61.00 is more than the £60.00 that remains.")).to_be_visible()
    found += faults(page)
    page.get_by_label("Amount to refund").clear()
    expect(page.get_by_placeholder("20.00, for the ticked items")).to_be_visible()
    page.get_by_label("Pictures or PDFs").set_input_files(
        {"name": "crack.png", "mimeType": "image/png", "buffer": photo().read()}
    )
    page.get_by_role("button", name="Ask for the refund").dblclick()
    expect(page.get_by_role("heading", name="Waiting for finance")).to_be_visible()
    (run,) = shop.api["rosa"].items("runs")

    page.get_by_label("Your message").fill("Both of them.")
    code = f"from runner import messages; messages.send('{run['id']}', 'Which mug?', by='{shop.name('frank')}')"
    shop.product.command("shell", "-v0", "-c", code)
    expect(page.get_by_role("heading", name="Needs your answer")).to_be_visible()
    found += faults(page)
    page.get_by_role("link", name="Answer", exact=True).click()
    expect(page.get_by_label("Your message")).to_be_focused()
    page.get_by_role("button", name="Send").click()  # what she had typed has outlived the update
    expect(page.locator(".conversation")).to_contain_text("Both of them.")

    page.get_by_role("link", name="Withdraw…").click()
    found += faults(page)
    page.get_by_role("button", name="Withdraw").click()
    page.get_by_role("link", name="Correct and ask again").click()
    found += faults(page)
    page.get_by_label("Amount").fill("18")
    page.get_by_role("button", name="Ask again").click()
    expect(page.get_by_role("link", name="crack.png")).to_be_visible()
    again = page.url.rpartition("/")[2]
    page.get_by_role("link", name="My requests").first.click()
    shop.api["frank"].decide(shop.tickets(again)[0], args={"amount": "10"}).raise_for_status()
    expect(page.get_by_text("Paid £10.00 of £18.00")).to_be_visible()
    assert (found + faults(page), shop.paid()) == ([], [1_000])


def test_back_after_a_refused_and_mended_request_opens_the_form(shop):
    page = shop.window("rosa", "/ask?order=1001")
    page.get_by_label("What the customer said").fill("It came cracked.")
    page.get_by_label("Amount to refund").fill("901")
    page.get_by_role("button", name="Ask for the refund").click()
    expect(page.get_by_text("£901.00 is more than")).to_be_visible()
    page.get_by_label("Amount to refund").fill("9")
    page.get_by_role("button", name="Ask for the refund").click()
    expect(page.get_by_role("heading", name="Waiting for finance")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="Ask for a refund")).to_be_visible()
    assert len(shop.api["rosa"].items("runs")) == 1


def test_asking_without_javascript(shop):
    page = shop.window("rosa", "/ask", java_script_enabled=False)
    page.get_by_label("Amount to refund").fill("12")
    page.get_by_role("textbox", name="Order").fill("harbour")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="The Harbour Inn").click()
    page.get_by_role("button", name="Ask for the refund").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("£12.00")


def test_the_navigation_of_someone_with_every_role_hides_no_link(shop):
    roles = ["requester", "finance", "operator"]
    code = "from django.contrib.auth.models import User; from runner import people; "
    code += f"people.add_member('{shop.tenant}', User.objects.get(username='{shop.name('ada')}'), {roles})"
    shop.product.command("shell", "-v0", "-c", code)
    page = shop.window("ada", "/runs/new")
    for width in (1280, 900, 390):
        page.set_viewport_size({"width": width, "height": 800})
        bar, seen = page.get_by_role("navigation", name="Main"), set()
        for menu in bar.locator("summary").all():
            menu.click()
            for link in bar.get_by_role("link").all():
                expect(link).to_be_in_viewport(ratio=0.99)
                seen.add(link.inner_text())
        assert len(seen) == bar.locator("a").count() == 17
    assert faults(page) == []
