"""A mistake on the command line gets one line that names it."""

import socket

import pytest
from django.core.exceptions import ImproperlyConfigured

from console import environment
from tests.support.programs import free_port

NO_REDIS = f"redis://:not-for-the-log@127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (["worker"], {}, "need REDIS_URL"),
        (["trace", "nonsense"], {}, "no such run"),
        (["token", "ann", "--tenant", "nowhere"], {}, "no tenant called 'nowhere'"),
        (["adduser", "ann", "--tenant", "My Shop", "--role", "finance"], {}, "cannot name a tenant"),
        (["migrate"], {"DATABASE_URL": "mysql://x"}, "DATABASE_URL must look like"),
        (["migrate"], {"DATABASE_URL": f"postgresql://x@127.0.0.1:{free_port()}/x"}, "database cannot be used"),
        (["migrate"], {"DATABASE_URL": "postgresql://x@127.0.0.1/x?speed=fast"}, 'invalid connection option "speed"'),
        (["web"], {"DATABASE_URL": "sqlite:///mine.py", "REDIS_URL": NO_REDIS}, "file is not a database"),
        (["worker", "--check"], {"REDIS_URL": NO_REDIS}, "No worker on this host"),
        (["serve", "--port", "70000"], {}, "--port must be from 0 to 65535"),
        (["serve"], {"SIGNOFF_LEASE_SECONDS": "soon"}, "SIGNOFF_LEASE_SECONDS must be"),
        (["serve"], {"SIGNOFF_GRAPHS": "mine:graph"}, "mine.py, line 2): NameError: name 'Grpah'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_in_one_line(product, words, env, cause):
    (product.folder / "mine.py").write_text("from runner import Graph\ngraph = Grpah()\n")
    done = product.command(*words, check=False, **env)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert cause in done.stderr


def test_a_port_in_use_is_named(product):
    with socket.create_server(("127.0.0.1", product.port)):
        done = product.command("serve", "--port", product.port, check=False)
    assert f"Cannot listen on 127.0.0.1:{product.port}: Address already in use" in done.stderr


def test_pending_migrations_are_named(product, postgres):
    done = product.command("worker", check=False, DATABASE_URL=postgres.new_database(), REDIS_URL=NO_REDIS)
    assert (done.returncode, done.stderr) == (1, "signoff: The database is not up to date. Run `signoff migrate`.\n")


def test_an_unreachable_broker_is_named_once_and_stops_nothing(new_product):
    server = new_product.serve(REDIS_URL=NO_REDIS).wait_for("(REDIS_URL) cannot be used: Error")
    assert new_product.api("none").get("runs").status_code == 401
    assert server.stop() == 0
    assert len(server.output().splitlines()) == 2, server.output()
    assert "not-for-the-log" not in server.output()


@pytest.mark.parametrize(
    ("read", "name", "value"),
    [
        (environment.site, "SIGNOFF_URL", "signoff.example.com"),
        (environment.site, "SIGNOFF_URL", "https://example.com/signoff"),
        (environment.proxy, "SIGNOFF_TRUSTED_PROXY", "10.0.0.0/8"),
        (environment.broker, "REDIS_URL", "redis://:hunter2@127.0.0.1/first"),
        (environment.broker, "REDIS_URL", "redis://:hunter2@127.0.0.1/0?speed=fast"),
        (environment.broker, "REDIS_URL", "redis://:hunter2/3@127.0.0.1/0"),
        (environment.mail, "EMAIL_URL", "smtp://me:hunter2@127.0.0.1?timeout=soon"),
        (environment.database, "DATABASE_URL", "postgresql://me:hunter2@127.0.0.1:port/signoff"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(monkeypatch, read, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=f"^{name} must") as refusal:
        read()
    assert "hunter2" not in str(refusal.value)
