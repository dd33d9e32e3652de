import io

from django.contrib.auth import authenticate
from django.core.management import call_command
from django.test import Client


def test_adduser_says_what_it_creates_and_adds_roles(db, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a long password\n"))
    call_command("adduser", "ann", "--tenant", "shop", "--role", "finance", "--password-stdin")
    call_command("adduser", "ann", "--tenant", "shop", "--role", "admin")
    assert capsys.readouterr().out.splitlines() == [
        "Created tenant shop.",
        "Created reviewer role finance.",
        "ann is a member of shop, as finance.",
        "ann is a member of shop, as admin, finance.",
    ]
    assert authenticate(username="ann", password="a long password")


def test_token_prints_only_a_token_which_works_until_revoked(cast, capsys):
    call_command("token", "rosa", "--tenant", "shop")
    (token,) = capsys.readouterr().out.splitlines()
    client = Client(headers={"Authorization": f"Bearer {token}"})
    assert client.get("/api/v1/runs").status_code == 200
    assert token not in cast.rosa.tokens.get().digest
    call_command("token", "rosa", "--tenant", "shop", "--revoke")
    assert client.get("/api/v1/runs").status_code == 401
