"""A real installation in which everything that can quote a secret does. None may be stored, shown or logged."""

import json
import secrets
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from runner.masking.secrets import hide
from tests.support import programs
from tests.support.fake_mail import FakeMail
from tests.support.fake_model import FakeModel, Reply
from tests.support.fake_receiver import FakeReceiver
from tests.support.fake_stripe import FakeStripe

CARELESS = """
import logging, os
from django.conf import settings
from pydantic import BaseModel
from runner import END, START, Call, Graph, Refused, TryLater, effect, observation

def everything():
    token = open("token").read()
    return f"spilt {settings.SECRET_KEY} {settings.DATABASES['default']['PASSWORD']} {token} " + repr(
        [value for name, value in os.environ.items() if name in os.environ["SPILL"].split()]
    )

@observation(retries=0)
def look(call: Call) -> str:
    raise KeyError("outer") from ValueError(everything())

@effect(retries=0)
def send(call: Call, kind: str) -> str:
    raise {"refused": Refused, "later": TryLater, "unknown": OSError}[kind](everything())

class State(BaseModel):
    how: str

def act(state, ctx):
    logging.getLogger("careless").error("%s", everything(), exc_info=ValueError(everything()))
    if state.how == "node":
        raise RuntimeError(everything())
    ctx.run(look() if state.how == "look" else send(kind=state.how))

graph = Graph("careless", State)
graph.add_node(act)
graph.add_edge(START, "act")
graph.add_edge("act", END)
"""
ORDERS = "order,customer,paid_at,amount,currency,payment_id\n1,Maya,2026-01-05,50.00,GBP,pi_1\n"
LETTERS = "SELECT 1 FROM notifications_letter WHERE error LIKE '%quoted%'"


def test_no_secret_reaches_the_database_a_trace_or_a_log(production, redis_server):
    product, made = production, {name: secrets.token_hex(10) for name in ("database", "redis", "mail")}
    with redis_server.client() as client:
        client.config_set("requirepass", made["redis"])
    with ExitStack() as stack:
        stripe, model, receiver, mail = map(
            stack.enter_context, (FakeStripe(), FakeModel(), FakeReceiver(500), FakeMail())
        )
        env = {
            "DATABASE_URL": product.env["DATABASE_URL"].replace("@", f":{made['database']}@"),
            "REDIS_URL": redis_server.url.replace("//", f"//:{made['redis']}@"),
            "EMAIL_URL": mail.env["EMAIL_URL"].replace("//", f"//:{made['mail']}@"),
            "SIGNOFF_WEBHOOKS": receiver.setting,
            **stripe.env,
            **model.env,
        }
        product.env |= env | {"SPILL": " ".join(env), "SIGNOFF_GRAPHS": "careless:graph", "SIGNOFF_LOG_LEVEL": "debug"}
        model.default = Reply(status=401, body=json.dumps({"error": {"message": env["OPENAI_API_KEY"]}}).encode())
        mail.replies += [f"550 quoted {made['mail']}"] * 50
        stripe.add_payment("pi_1", 5000, "GBP")
        (product.folder / "careless.py").write_text(CARELESS)
        (product.folder / "orders.csv").write_text(ORDERS)
        rosa, otto = product.members(rosa="requester", otto="operator finance")
        (product.folder / "token").write_text(token := rosa.headers["Authorization"].split()[1])
        product.query("UPDATE auth_user SET email = 'otto@example.com' RETURNING id")
        product.command("load-orders", "orders.csv", "--tenant", "shop")
        product.command("provider", "stripe", "--tenant", "shop")
        server = product.serve(SIGNOFF_DIGEST_SECONDS="1")

        refund = rosa.start("refund", {"order": "1", "amount": "5.00", "currency": "GBP", "reason": "Broken"})
        runs = [rosa.start("careless", {"how": how}) for how in ("node", "look", "refused", "later", "unknown")]
        rosa.wait_for(refund, "waiting")
        otto.decide(*otto.items("tickets")).raise_for_status()
        shown = [otto.wait_for(run, "done", "failed", "held") for run in (refund, *runs)]
        traces = [json.dumps(otto.items(f"runs/{run}/trace")) for run in (refund, *runs)]
        programs.eventually(lambda: receiver.heard and product.query(LETTERS), what="a refused letter")
        assert server.stop() == 0
        assert (len(stripe.refunds), bool(model.requests)) == (1, True)

    dump = [programs.postgres("pg_dump"), env["DATABASE_URL"]]
    outlets = {
        "database": subprocess.run(dump, capture_output=True, text=True, check=True).stdout,
        "log": server.output(),
        "API": json.dumps([shown, traces]),
    }
    hidden = made | {
        "secret key": (product.folder / "home/secret-key").read_text(),
        "token": token,
        "webhook key": receiver.secret.removeprefix("whsec_"),
        "webhook address": "private-token",
        **{name: env[name] for name in ("STRIPE_API_KEY", "STRIPE_WEBHOOK_SECRET", "OPENAI_API_KEY")},
    }
    assert all("spilt" in text for text in (*outlets.values(), *traces[1:]))
    assert [(name, place) for name, secret in hidden.items() for place in outlets if secret in outlets[place]] == []


@pytest.mark.parametrize(
    ("name", "value", "quoted", "shown"),
    [
        ("DATABASE_URL", f"postgresql://me:{quote('pass@wörd 1')}@db/x", "for pass@wörd 1.", "for [masked]."),
        ("DATABASE_URL", "postgresql://db/x?password=hunter2222", "hunter2222", "[masked]"),
        ("UNRELATED", "", "smtp://me:abc@mail", "smtp://me:[masked]@mail"),
        ("PGPASSWORD", "hunter2222", "b'hunter2222'", "b'[masked]'"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abcdefghi", "Bearer abcdefghi", "Bearer [masked]"),
        ("SIGNOFF_CHAT_SHOP", "slack://a/b/c json://d/e", "to slack://a/b/c", "to [masked]"),
        ("DATABASE_URL", "postgresql://postgres:postgres@db/x", "postgres is away", "postgres is away"),
        ("TLS_KEY_FILE", "/etc/ssl/key.pem", "No /etc/ssl/key.pem", "No /etc/ssl/key.pem"),
        ("SIGNOFF_BUDGET_TOKENS", "10000000", "Paid 10000000", "Paid 10000000"),
    ],
)
def test_what_counts_as_a_secret(monkeypatch, name, value, quoted, shown):
    monkeypatch.setenv(name, value)
    assert hide(quoted) == shown
