"""The Celery app talks to the broker that REDIS_URL names, and to nothing else."""

import ssl

import pytest
from celery.backends.base import DisabledBackend
from django.core.exceptions import ImproperlyConfigured

from console import celery, environment


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"])
def test_the_variables_of_another_celery_project_are_ignored(monkeypatch, name):
    monkeypatch.setenv(name, "memory://theirs")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "cache+memory://")
    app = celery.make_app("")
    assert {made().hostname for made in (app.connection_for_read, app.connection_for_write)} == {"localhost"}
    assert isinstance(app.backend, DisabledBackend)


def test_the_certificate_of_a_redis_over_tls_is_checked():
    assert celery.make_app("rediss://127.0.0.1/0").connection_for_write().ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    assert not celery.make_app("redis://127.0.0.1/0").connection_for_write().ssl


@pytest.mark.parametrize("rest", ["127.0.0.1/0?socket_timeout=3", "127.0.0.1?db=3", ":hunter2;x@127.0.0.1/0"])
def test_an_address_that_redis_takes_and_celery_does_not_is_refused_at_the_start(monkeypatch, rest):
    monkeypatch.setenv("REDIS_URL", f"redis://{rest}")
    with pytest.raises(ImproperlyConfigured, match=r"^REDIS_URL must") as refusal:
        environment.broker()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("address", ["redis://:a%3Bb@127.0.0.1/3", "rediss://127.0.0.1/0?ssl_ca_certs=ca.pem"])
def test_an_escaped_password_and_options_for_tls_are_taken(monkeypatch, address):
    monkeypatch.setenv("REDIS_URL", address)
    assert environment.broker() == address
