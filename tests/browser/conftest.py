"""Real Chromium, on the running product."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import graphs
from tests.browser.shop import Shop, Windows
from tests.support import programs
from tests.support.fake_stripe import FakeStripe
from tests.support.product import ForkedProduct

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
BRIEF = ["--js-flags=--no-opt --no-maglev"]  # no page lives long enough to repay optimising its scripts
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")  # Playwright's event loop must be gone before other tests use Django's ORM
def chromium():
    program = programs.chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, *BRIEF])


@pytest.fixture(scope="package")
def demo_home(tmp_path_factory):
    """What a demo keeps, once it has made its samples and been stopped."""
    programs.chromium()
    with ForkedProduct(tmp_path_factory.mktemp("demo")) as product:
        assert product.serve("demo").wait_for("Ctrl-C").stop() == 0
    return product.folder / "home"


@pytest.fixture
def demo(product, demo_home):
    shutil.rmtree(product.folder / "home")
    shutil.copytree(demo_home, product.folder / "home")
    product.process = product.serve("demo").wait_for("Ctrl-C")
    return product


@pytest.fixture
def sign_in(chromium, demo):
    """`sign_in("fiona")` is a new window of hers in the demo."""

    def window(name, password="demo", **options):
        page = windows.open(**options)
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    with Windows(chromium, demo.url) as windows:
        yield window


@pytest.fixture(scope="package")
def served(request, tmp_path_factory, migrated):
    """One server, paying through a fake Stripe, with a tenant ready for each test that wants a shop."""
    programs.chromium()  # or all this would be made for tests that then skip
    count = sum("shop" in item.fixturenames for item in request.session.items)
    with FakeStripe() as stripe, ForkedProduct(tmp_path_factory.mktemp("served"), **stripe.env) as product:
        product.env["SIGNOFF_GRAPHS"] = graphs.SETTING
        migrated.sqlite(product.folder / "home/signoff.db")
        seeded = product.command(
            "shell", "-v0", "-c", "from tests.browser import seed; seed.main()", TENANTS=str(count)
        )
        product.serve()
        yield product, stripe, enumerate(json.loads(seeded.stdout))


@pytest.fixture
def shop(chromium, served):
    product, stripe, tenants = served
    with Windows(chromium, product.url) as windows:
        yield Shop(product, stripe, windows, *next(tenants))
