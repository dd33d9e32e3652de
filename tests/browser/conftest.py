"""Real Chromium, on the running product."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import programs

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before other tests use Django's ORM
def chromium():
    program = programs.find("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def demo(product):
    product.process = product.serve("demo").wait_for("Ctrl-C")
    return product


@pytest.fixture
def sign_in(chromium, demo):
    """`sign_in("fiona")` is a new window of hers. A script error or a breach of the CSP fails the test."""
    contexts, errors = [], []

    def window(name, password="demo", **options):
        contexts.append(chromium.new_context(base_url=demo.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield window
    for context in contexts:
        context.close()
    assert errors == []
