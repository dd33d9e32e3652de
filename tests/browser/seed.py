"""Run by `signoff shell`: a tenant for each browser test, and a token and a session for each of its people."""

import json
import os

from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client

from console.models import Token
from runner import people
from runner.workflows.refund import orders
from runner.workflows.refund.models import ProviderChoice
from tests.support.shop import order_row

CAST = {
    "rosa": ["requester"],
    "fiona": ["finance", "requester"],
    "frank": ["finance"],
    "leo": ["finance_lead"],
    "otto": ["operator"],
    "ada": ["admin"],
}
ORDERS = [
    ("1001", "900.00", "GBP", {}),
    ("1002", "900.00", "GBP", {"customer": "Tom Brennan"}),
    ("big", "9000.00", "GBP", {"customer": "The Harbour Inn"}),
    ("old", "900.00", "GBP", {"customer": "Derek Shaw", "days_ago": 200}),
    ("yen", "900", "JPY", {"customer": "Haruka Sato"}),
    ("markup", "900.00", "GBP", {"customer": "<img src=x onerror=alert(1)>"}),
]


def seed(number):
    tenant, keys = f"shop{number}", {}
    for name, roles in CAST.items():
        member, _ = people.add_member(tenant, User.objects.create_user(f"{name}{number}"), roles)
        browser = Client()
        browser.force_login(member.user)
        keys[name] = {"token": Token.issue(member), "session": browser.cookies["sessionid"].value}
    rows = [
        order_row(order, amount, currency, payment_id=f"pi_{tenant}_{order}", **more)
        for order, amount, currency, more in ORDERS
    ]
    assert not orders.save(member.tenant_id, rows)
    secrets = {"key_env": "STRIPE_API_KEY", "webhook_secret_env": "STRIPE_WEBHOOK_SECRET"}
    ProviderChoice.objects.create(tenant=member.tenant, name="stripe", **secrets)
    return keys


def main():
    with transaction.atomic():
        print(json.dumps([seed(number) for number in range(int(os.environ["TENANTS"]))]))
