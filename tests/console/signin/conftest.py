import threading

import pytest

from console.signin import logins, sessions
from tests.support.shop import add_order
from tests.support.visitor import PASSWORD, Visitor


@pytest.fixture
def cast(cast, request):
    """As if `adduser` had given each a password and an email."""
    for member in vars(cast).values():
        member.user.set_password(PASSWORD)
        member.user.save()
        logins.confirm_email(member.user)
    if "api" not in request.fixturenames:  # which adds it too
        add_order("1001", "5000.00")
    return cast


@pytest.fixture
def window(cast):
    """`window("fiona")` has got past her password."""

    def opened(name, password=PASSWORD, **options):
        visitor = Visitor(**options)
        assert visitor.sign_in(name, password).status_code == 302
        return visitor

    return opened


@pytest.fixture
def grow_stale(monkeypatch):
    return lambda: monkeypatch.setattr(sessions, "FRESH_SECONDS", 0)


@pytest.fixture
def ask_for_reset(cast, mailoutbox):
    """Returns the answer, and the mail that it led to."""

    def ask(email):
        mailoutbox.clear()
        response = Visitor().submit("/password/forgot", email=email)
        for thread in threading.enumerate():
            if thread.name == "reset-mail":
                thread.join()
        return response, list(mailoutbox)

    return ask
