"""`runner` in another Django project, with that project's server and Celery's own prefork worker."""

import os
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from celery import Celery
from django.core.exceptions import ImproperlyConfigured

from runner.store import wakeups
from tests.support.manual import examples, terminal
from tests.support.product import ROOT, Product
from tests.support.programs import eventually

PROJECT = Path(__file__).with_name("project")
PREPARE = """
from django.core.management import call_command
call_command("migrate", verbosity=0)
call_command("makemigrations", check=True)
from accounts.models import Account
from runner import people
for name, roles in {"rosa": ["requester", "finance"], "fiona": ["finance"]}.items():
    people.add_member("shop", Account.objects.create(email=f"{name}@example.com"), roles)
"""


def test_the_manual_shows_this_project_s_settings():
    settings, celery = examples("graphs.md#in-your-own-django-project", "python")
    assert (PROJECT / "shop/settings.py").read_text().endswith(settings)
    assert (PROJECT / "shop/celery.py").read_text() == celery


def test_a_payout_is_started_approved_and_paid_once(tmp_path, postgres, redis_server):
    env = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis_server.url, "PYTHONUNBUFFERED": "1"}
    with (
        Product(tmp_path, **env, PYTHONPATH=f"{PROJECT}{os.pathsep}{ROOT}") as shop,
        httpx.Client(base_url=shop.url, trust_env=False, timeout=60) as web,
        redis_server.client() as broker,
    ):
        prepared = shop.spawn("shell", "-v0", "-c", PREPARE, program=PROJECT / "manage.py")
        assert prepared.popen.wait(120) == 0, prepared.output()
        shop.spawn("runserver", "--noreload", shop.port, program=PROJECT / "manage.py").wait_for("Quit the server")

        request = {"as": "rosa@example.com", "amount": "80"}
        assert web.post("/payouts", data=request | {"amount": "13", "fail": "yes"}).status_code == 500
        web.post("/payouts", data=request).raise_for_status()
        eventually(lambda: broker.keys("signoff*"), what="the wake-up, which no sweep can have sent yet")

        worker = terminal(shop, examples("graphs.md#in-your-own-django-project", "sh")[0])
        tickets = "SELECT id, resume_token, expires_at - now() FROM runner_ticket"
        eventually(lambda: shop.query(tickets) or not worker.is_alive())
        assert worker.is_alive(), worker.output()
        ((ticket, token, left),) = shop.query(tickets)
        assert timedelta(hours=47) < left < timedelta(hours=48)  # not moved by the project's time zone
        own = web.post(f"/tickets/{ticket}", data={"as": "rosa@example.com", "token": token})
        signed = web.post(f"/tickets/{ticket}", data={"as": "fiona@example.com", "token": token})
        assert (own.status_code, signed.json()) == (403, {"by": "fiona@example.com"})

        eventually(lambda: shop.query("SELECT stop_reason FROM runner_run") == [("success",)])
        assert (tmp_path / "ledger").read_text() == "80\n"
        assert "Traceback" not in worker.output()
        assert "Could not" not in worker.output()


def test_a_default_app_with_no_broker_is_named_as_the_cause(monkeypatch):
    app = Celery(set_as_current=False)
    monkeypatch.setattr(wakeups, "current_app", app)
    with pytest.raises(ImproperlyConfigured, match="set_default"):
        wakeups._producer()
