"""A mistake on the command line gets one line that names it."""

import socket

import pytest

from tests.support.programs import free_port


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (["worker"], {}, "need REDIS_URL"),
        (["trace", "nonsense"], {}, "no such run"),
        (["token", "ann", "--tenant", "nowhere"], {}, "no tenant called 'nowhere'"),
        (["adduser", "ann", "--tenant", "My Shop", "--role", "finance"], {}, "cannot name a tenant"),
        (["migrate"], {"DATABASE_URL": "mysql://x"}, "DATABASE_URL must look like"),
        (["migrate"], {"DATABASE_URL": f"postgresql://x@127.0.0.1:{free_port()}/x"}, "database cannot be used"),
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
