import re

from django.urls import reverse

from runner import runs
from runner.models import Call
from tests.support.graphs import doing, line
from tests.support.providers import KINDS, Bank
from tests.support.shop import drain


def test_a_page_left_open_does_not_answer_for_a_later_send(signed_in, later):
    bank = Bank(**KINDS["neither"])
    bank.before.append(TimeoutError())
    bank.after.append(TimeoutError())
    runs.start(line(doing(lambda: bank.pay(10))), {}, tenant="shop")
    drain()
    otto, path = signed_in("otto"), reverse("doubt", args=[Call.objects.get().pk])
    form = dict(re.findall(r'type="hidden" name="(attempts)" value="(\d+)"', otto.get(path).text))
    for _ in range(2):
        later(minutes=2)
        response = otto.post(path, form | {"outcome": "did_not_happen", "comment": "Not on the statement."})
        drain()
    assert (len(bank.ledger), response.status_code) == (1, 409)
