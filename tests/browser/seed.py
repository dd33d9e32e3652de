"""Run by `signoff shell`: a tenant for each browser test, and a token and a session for each of its people."""

import json
import os

from django.contrib.auth.models import User
from django.test import Client

from console.models import Token
from runner import people
from runner.workflows.refund.models import ProviderChoice
from tests.support.shop import add_order

CAST = {
    "rosa": ["requester"],
    "fiona": ["finance", "requester"],
    "frank": ["finance"],
    "leo": ["finance_lead"],
    "otto": ["operator"],
    "ada": ["admin"],
}


def seed(number):
    tenant, keys = f"shop{number}", {}
    for name, roles in CAST.items():
        member, _ = people.add_member(tenant, User.objects.create_user(f"{name}{number}"), roles)
        browser = Client()
        browser.force_login(member.user)
        keys[name] = {"token": Token.issue(member), "session": browser.cookies["sessionid"].value}
    for order, amount, currency, more in [
        ("1001", "900.00", "GBP", {}),
        ("1002", "900.00", "GBP", {"customer": "Tom Brennan"}),
        ("big", "9000.00", "GBP", {"customer": "The Harbour Inn"}),
        ("old", "900.00", "GBP", {"customer": "Derek Shaw", "days_ago": 200}),
        ("yen", "900", "JPY", {"customer": "Haruka Sato"}),
        ("markup", "900.00", "GBP", {"customer": "<img src=x onerror=alert(1)>"}),
    ]:
        add_order(order, amount, currency, tenant=tenant, payment_id=f"pi_{tenant}_{order}", **more)
    secrets = {"key_env": "STRIPE_API_KEY", "webhook_secret_env": "STRIPE_WEBHOOK_SECRET"}
    ProviderChoice.objects.create(tenant=member.tenant, name="stripe", **secrets)
    return keys


def main():
    print(json.dumps([seed(number) for number in range(int(os.environ["TENANTS"]))]))
