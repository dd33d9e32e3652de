from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.core.management import call_command
from django.db.models import F

from tests.support.visitor import PASSWORD, Visitor, code, whole_database


def guess(name, address="192.0.2.1", times=5):
    return [Visitor(address).sign_in(name, "a wrong guess").status_code for _ in range(times)]


@pytest.mark.parametrize("name", ["fiona", "nobody"])
def test_five_wrong_passwords_lock_out_a_name_whether_or_not_it_exists(cast, name):
    assert guess(name) == [200, 200, 200, 200, 429]
    response = Visitor().sign_in(name)
    assert (response.status_code, "Wait 15 minutes" in response.text) == (429, True)


def test_a_guesser_shuts_out_neither_the_owner_elsewhere_nor_a_neighbour(cast):
    guess("fiona")
    assert Visitor("192.0.2.2").sign_in("fiona").status_code == Visitor().sign_in("frank").status_code == 302
    again = Visitor()
    again.defaults |= {"HTTP_X_FORWARDED_FOR": "192.0.2.3", "HTTP_USER_AGENT": "another"}
    assert again.sign_in("fiona").status_code == 429


def test_one_ipv6_network_is_one_address(cast):
    guess("fiona", "2001:db8::1")
    assert [Visitor(at).sign_in("fiona").status_code for at in ("2001:db8::2", "2001:db8:1::1")] == [429, 302]


def test_a_lockout_ends_in_time_even_if_the_guessing_goes_on(cast):
    guess("fiona")
    for minutes, status in ((14, 429), (2, 302)):
        AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=minutes))
        assert Visitor().sign_in("fiona").status_code == status


def test_wrong_codes_add_up_over_addresses_and_fresh_passwords_until_unlocked(window):
    fiona = window("fiona")
    fiona.set_up_totp()
    tries = [window("fiona", address=f"192.0.2.{number}").enter("wrong").status_code for number in range(5)]
    late = window("fiona")
    assert [*tries, late.enter(code(fiona.key, 1)).status_code] == [422, 422, 422, 422, 429, 429]
    assert late.lands_on() == "/login/code"
    call_command("unlock", "fiona")
    late.enter(code(fiona.key, 1))
    assert late.lands_on() == "/runs"


def test_an_open_session_cannot_be_used_to_guess_the_password_and_no_guess_is_kept(window, caplog):
    fiona, new = window("fiona"), {"new": "the one she wanted", "again": "the one she wanted"}
    tries = [fiona.submit("/account", "/account/password", current=x, **new) for x in [*["a near miss"] * 5, PASSWORD]]
    assert [response.status_code for response in tries] == [422, 422, 422, 422, 429, 429]
    Visitor().sign_in(PASSWORD, "fiona's typing slip")
    kept = whole_database() + caplog.text
    assert AccessAttempt.objects.count() == 2
    assert [text for text in (PASSWORD, "near miss", "she wanted", "typing slip") if text in kept] == []
