"""Every URL and API route, as nobody, as each role and grant, and as another tenant's admin. An unknown one fails."""

import copy
import json
import re
from datetime import timedelta

import pytest
from allauth.mfa.adapter import get_adapter
from allauth.mfa.models import Authenticator
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.urls import get_resolver

from console.attachments import files
from console.models import Token, Upload
from console.signin.models import TotpRequirement
from runner import delegations, people, registry, runs, schedules, staffing
from runner.hosts.mcp import host
from runner.models.people import BUILT_IN_ROLES, GRANTS
from runner.store import clock
from runner.workflows.refund.models import Order
from runner.workflows.refund.reconciling import reconciliations
from runner.workflows.refund.reconciling.statements import Period, Statement
from tests.support import gateways, pictures
from tests.support.fake_billing import FakeBilling
from tests.support.shop import add_order, ask, decide, open_ticket

SECRET = "a canary's words"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# The run and its ticket are rosa's and finance's. Rita is another requester, and sam reviews for another role.
ASKER, OPERATOR, ADMIN, AUDITOR, LOADER = ({name} for name in ("rosa", "otto", "ada", "aud", "olga"))
REQUESTERS, SIGNERS = ASKER | {"rita"}, {"fiona", "leo"}
REVIEWERS, IN_CHARGE = SIGNERS | {"sam"}, OPERATOR | ADMIN
OVERSEERS = IN_CHARGE | AUDITOR
MEMBERS = REQUESTERS | REVIEWERS | OVERSEERS | LOADER
ANYONE = MEMBERS | {"anonymous"}
RUN_READERS, TICKET_READERS = ASKER | OVERSEERS, SIGNERS | OVERSEERS
REQUEST_READERS, BOOK_READERS = ASKER | TICKET_READERS, SIGNERS | OVERSEERS
JOINERS = {"rita": (["requester"], []), "sam": (["support"], []), "aud": ([], ["audit"]), "olga": ([], ["orders"])}

# Who is let in. The stranger, who has every role in another tenant, is let in only where no id of ours is named.
ROUTES = {
    "": {"GET": MEMBERS},
    "login": {"GET": ANYONE, "POST": ANYONE, "PUT": ANYONE},
    "logout": {"POST": ANYONE},
    "login/code": {"GET": MEMBERS, "POST": MEMBERS},
    "login/sso": {"GET": set()},  # there is no provider here
    "login/sso/callback": {"GET": set()},
    "password/forgot": {"GET": ANYONE, "POST": ANYONE},
    "password/new": {"GET": ANYONE, "POST": ANYONE},  # the link's token is the credential
    "invitation": {"GET": ANYONE, "POST": ANYONE},
    "tenants": {"GET": MEMBERS, "POST": MEMBERS},
    "healthz": {"GET": ANYONE},
    "readyz": {"GET": ANYONE},
    "metrics": {"GET": set()},  # it has a token of its own
    "webhooks/stripe/<tenant>": {"POST": ANYONE},  # Stripe's signature is the credential
    "account": {"GET": MEMBERS},
    "account/password": {"POST": MEMBERS},
    "account/email": {"POST": MEMBERS},
    "account/totp": {"GET": MEMBERS, "POST": MEMBERS},
    "account/totp/change": {"POST": MEMBERS},
    "account/tokens": {"POST": MEMBERS},
    "account/tokens/revoke": {"POST": MEMBERS},
    "inbox": {"GET": MEMBERS},
    "inbox/rows": {"GET": MEMBERS},
    "inbox/batches": {"POST": MEMBERS},
    "inbox/confirm": {"POST": MEMBERS},
    "inbox/decide": {"POST": MEMBERS},
    "inbox/results/<batch>": {"GET": set()},  # only the session that made it
    "tickets/<ticket_id>": {"GET": TICKET_READERS},
    "tickets/<ticket_id>/news": {"GET": TICKET_READERS},
    "tickets/<ticket_id>/progress": {"GET": TICKET_READERS},
    "tickets/<ticket_id>/label": {"GET": TICKET_READERS},
    "tickets/<ticket_id>/decision": {"POST": SIGNERS},
    "tickets/<ticket_id>/claim": {"POST": SIGNERS},
    "delegation": {"GET": MEMBERS, "POST": REVIEWERS},
    "delegation/<delegation_id>/end": {"POST": {"fiona"} | ADMIN},
    "policy": {"GET": REVIEWERS | OVERSEERS},
    "policy/second-person": {"POST": ADMIN},
    "policy/time-zone": {"POST": ADMIN},
    "policy/<currency>/<version>": {"GET": REVIEWERS | OVERSEERS},
    "policy/<currency>/edit": {"GET": ADMIN, "POST": ADMIN},
    "policy/<currency>/review": {"GET": ADMIN, "POST": ADMIN},
    "limits": {"GET": ADMIN | AUDITOR, "POST": ADMIN},
    "customer-mail": {"GET": ADMIN | AUDITOR, "POST": ADMIN},
    "ask": {"GET": REQUESTERS, "POST": REQUESTERS},
    "orders": {"GET": MEMBERS},
    "orders/<order_id>": {"GET": MEMBERS},
    "orders/<order_id>/customer": {"GET": MEMBERS},
    "orders/<order_id>/amount": {"POST": ADMIN | LOADER},
    "books": {"GET": BOOK_READERS},
    **{f"books/{part}": {"GET": BOOK_READERS} for part in ("totals", "ledger.csv", "ledger.xlsx")},
    "books/reconciliations": {"GET": BOOK_READERS, "POST": BOOK_READERS - AUDITOR},
    "books/reconciliations/fetch": {"POST": BOOK_READERS - AUDITOR},
    "books/reconciliations/nightly": {"POST": OPERATOR},
    "books/reconciliations/<reconciliation_id>": {"GET": BOOK_READERS},
    "books/reconciliations/<reconciliation_id>/<comparison_id>": {"POST": BOOK_READERS - AUDITOR},
    **{f"books/{page}": {"GET": BOOK_READERS} for page in ("recommendations", "evidence", "evidence/pack")},
    "unpaid": {"GET": REQUESTERS | BOOK_READERS},
    **{f"unpaid/{verb}": dict.fromkeys(("GET", "POST"), REQUESTERS | OPERATOR) for verb in ("again", "dismiss")},
    "unpaid/results/<name>": {"GET": set()},  # only the session that made it
    "requests": {"GET": MEMBERS},
    "requests/<run_id>": {"GET": REQUEST_READERS, "POST": REQUEST_READERS - AUDITOR},
    "requests/<run_id>/withdraw": {"GET": ASKER, "POST": ASKER},
    "requests/<run_id>/again": {"GET": ASKER | OPERATOR, "POST": ASKER | OPERATOR},
    "runs/<run_id>/attachments/<attachment_id>": {"GET": REQUEST_READERS},
    "runs/<run_id>/attachments/<attachment_id>/thumbnail": {"GET": REQUEST_READERS},
    "runs/new": {"GET": REQUESTERS, "POST": REQUESTERS},
    "import/": {"GET": REQUESTERS, "POST": REQUESTERS},
    "import/<upload_id>": {"GET": ASKER},
    "import/<upload_id>/bad-rows.csv": {"GET": ASKER},
    **{f"import/<upload_id>/{verb}": {"POST": ASKER} for verb in ("choices", "start", "continue", "stop", "discard")},
    "runs": {"GET": MEMBERS},
    "runs/cancel": {"GET": OPERATOR, "POST": OPERATOR},
    "runs/<run_id>": {"GET": RUN_READERS},
    "runs/<run_id>/trace.json": {"GET": RUN_READERS},
    "runs/<run_id>/checkpoints/<step>": {"GET": RUN_READERS, "POST": IN_CHARGE},
    "runs/<run_id>/resume": {"POST": OPERATOR},
    "runs/<run_id>/cancel": {"GET": OPERATOR, "POST": OPERATOR},
    "runs/<run_id>/erase": {"GET": ADMIN, "POST": ADMIN},
    "attention": {"GET": OVERSEERS},
    "attention/runs": {"POST": OPERATOR},
    "attention/alerts/<alert_id>": {"POST": OPERATOR},
    "attention/calls/<call_id>": {"GET": OVERSEERS, "POST": OPERATOR},
    "schedules": {"GET": OVERSEERS},
    "new-schedule": {"GET": OPERATOR, "POST": OPERATOR},
    "schedules/<name>": {"GET": OVERSEERS},
    "schedules/<name>/edit": {"GET": OPERATOR, "POST": OPERATOR},
    "schedules/<name>/actions": {"POST": OPERATOR},
    "switches": {"GET": OVERSEERS},
    "switches/<target>": {"GET": OVERSEERS, "POST": OPERATOR},
    "health": {"GET": OVERSEERS},
    "audit": {"GET": OVERSEERS},
    "audit/verify": {"GET": OVERSEERS},
    "audit/export": {"GET": OVERSEERS},
    "retention": {"GET": ADMIN | AUDITOR, "POST": ADMIN},
    "people": {"GET": ADMIN | AUDITOR, "POST": ADMIN},
    "people/roles": {"POST": ADMIN},
    "people/totp": {"POST": ADMIN},
    "people/<member_id>": {"GET": ADMIN | AUDITOR},
    **{
        f"people/<member_id>/{verb}": {"POST": ADMIN}
        for verb in ("roles", "email", "invitation", "totp", "remove", "tokens", "tokens/revoke")
    },
    "api/v1/": {},
    "api/v1/docs": dict.fromkeys(METHODS, ANYONE),
    "api/v1/openapi.json": dict.fromkeys(METHODS, ANYONE),
    "api/v1/runs": {"GET": MEMBERS, "POST": REQUESTERS},
    "api/v1/runs/<run_id>": {"GET": RUN_READERS},
    "api/v1/runs/<run_id>/trace": {"GET": RUN_READERS},
    "api/v1/runs/<run_id>/cancel": {"POST": ASKER | OPERATOR},
    "api/v1/runs/<run_id>/again": {"POST": ASKER | OPERATOR},
    "api/v1/runs/<run_id>/messages": {"GET": REQUEST_READERS, "POST": REQUEST_READERS - AUDITOR},
    "api/v1/runs/<run_id>/resume": {"POST": OPERATOR},
    "api/v1/runs/<run_id>/fork": {"POST": IN_CHARGE},
    "api/v1/runs/<run_id>/signals/<name>": {"POST": ASKER | OPERATOR},
    "api/v1/runs/<run_id>/attachments": {"GET": REQUEST_READERS, "POST": REQUEST_READERS - AUDITOR},
    "api/v1/runs/<run_id>/attachments/<attachment_id>": {"GET": REQUEST_READERS},
    "api/v1/orders": {"POST": ADMIN | LOADER},
    "api/v1/orders/<order>": {"GET": MEMBERS, "PUT": ADMIN | LOADER},
    "api/v1/refunds": {"GET": BOOK_READERS},
    "api/v1/policies/<currency>": {"GET": ADMIN | AUDITOR, "PUT": ADMIN},
    "api/v1/policies/<currency>/backtest": {"POST": ADMIN | AUDITOR},  # it changes nothing
    "api/v1/tickets": {"GET": MEMBERS},
    "api/v1/tickets/<ticket_id>": {"GET": TICKET_READERS},
    "api/v1/tickets/<ticket_id>/decision": {"POST": SIGNERS},
    "api/v1/tickets/<ticket_id>/escalation": {"POST": SIGNERS},
    "api/v1/tickets/<ticket_id>/claim": {"PUT": SIGNERS, "DELETE": SIGNERS},
    "api/v1/calls": {"GET": OVERSEERS},
    "api/v1/calls/<call_id>/resolution": {"POST": OPERATOR},
    "mcp/<name>": {"POST": REQUESTERS},
    "api/v1/schedules": {"GET": OVERSEERS},
    "api/v1/schedules/<name>": {"GET": OVERSEERS, "PUT": OPERATOR, "DELETE": OPERATOR},
    "api/v1/switches": {"GET": OVERSEERS},
    "api/v1/switches/<target>": {"GET": OVERSEERS, "PUT": OPERATOR},
}


def declared(patterns, prefix=""):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from declared(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield re.sub(r"<\w+:", "<", prefix + str(pattern.pattern))


def test_every_route_is_known():
    assert set(declared(get_resolver().url_patterns)) == set(ROUTES)


def test_every_built_in_role_and_grant_has_someone_here(world, cast):
    members = [people.find_member(cast.ada.tenant_id, name) for name in MEMBERS]
    assert {role for member in members for role in member.role_names} > set(BUILT_IN_ROLES)
    assert {grant for member in members if not member.role_names for grant in member.grants} == set(GRANTS)


def test_a_route_takes_no_method_but_its_own(cast, world):
    (browser, api), taken = visitor(cast, "ada"), []
    for route, path in paths(world[0]).items():
        for method in set(METHODS) - set(ROUTES[route]):
            status = (api if takes_token(route) else browser).generic(method, path).status_code
            taken += [f"{method} {route} ({status})"] if status != (405 if ROUTES[route] else 404) else []
    assert taken == []


def takes_token(route):
    return route.startswith(("api/", "mcp/"))


@pytest.fixture
def gateway():
    with FakeBilling() as billing:
        registry.register(host(billing.url, name="shipped", role="finance"))
        yield


@pytest.fixture
def world(cast):
    """The ids that routes take, and bodies that are good enough to get past parsing to the check of access."""
    for name, (roles, grants) in JOINERS.items():
        user = User.objects.create(username=name, email=f"{name}@example.com")
        setattr(cast, name, staffing.add("shop", user, roles, grants=grants, by="command line")[0])
    add_order(customer=SECRET)
    add_order(tenant="other")
    paid, run, now = decide(ask(reason=SECRET), comment=SECRET), ask("1", reason=SECRET), clock.now()
    runs.alert(paid.pk, "payment_failed", SECRET)
    lent = delegations.delegate(cast.fiona, "frank", starts_at=now, ends_at=now + timedelta(days=1))
    upload = Upload.objects.create(member=cast.rosa, graph="refund", name=SECRET, size=0, created_at=now, moved_at=now)
    empty = Statement(SECRET, Period(None, None, cast.fiona.tenant.zone), [])
    reconciled = reconciliations.reconcile(cast.fiona.tenant, empty, by=cast.fiona)
    for member, text in ((cast.otto, SECRET), (cast.stranger, "x")):  # a name is no id: each tenant has its own
        schedules.save("shipped", graph="tutorial", input={"user_request": text}, cron="0 0 1 1 *", by=member)
    ids = {
        "reconciliation_id": reconciled.pk,
        "comparison_id": reconciled.comparisons.get().pk,
        "run_id": run.pk,
        "ticket_id": open_ticket(run).pk,
        "call_id": paid.calls.get(kind="effect").pk,
        "alert_id": paid.alerts.get().pk,
        "delegation_id": lent.pk,
        "member_id": cast.rosa.pk,
        "upload_id": upload.pk,
        "order_id": Order.objects.get(tenant=cast.rosa.tenant).pk,
        "attachment_id": files.attach(run, files.check([pictures.upload(pictures.picture())]), by=cast.rosa)[0].pk,
    }
    token, days = (
        {"resume_token": open_ticket(run).resume_token},
        [f"{now + timedelta(days=n):%Y-%m-%d}" for n in (5, 6)],
    )
    order = {"paid_at": now.isoformat(), "amount": "200.00", "currency": "GBP"}
    bodies = {
        "<order>": order,
        "<currency>": {"replacing": 1, "rules": []},
        "backtest": {"rules": []},
        "api/v1/orders": {"items": [order | {"order": "1002"}]},
        "decision": token | {"decision": "approve"},
        "messages": {"text": "x"},
        "escalation": token | {"comment": "x"},
        "resolution": {"outcome": "happened", "comment": "x"},
        "<call_id>": {"outcome": "look_up"},
        "delegation": {"to": "leo", "first": days[0], "last": days[1]},
        "api/v1/runs": {"graph": "tutorial", "input": {"user_request": "x"}},
        "api/v1/switches/<target>": {"enabled": False, "reason": "x"},
        "api/v1/schedules/<name>": {"graph": "tutorial", "input": {"user_request": "x"}, "cron": "0 0 * * *"},
        "mcp/<name>": {"jsonrpc": "2.0", "id": 1, "method": "ping"},
        "actions": {"verb": "pause"},
        "<target>": {"reason": "x"},
    }
    return ids, bodies


def visitor(cast, name):
    """A browser, and an API client that the browser's session does not help."""
    browser, member = Client(), getattr(cast, name, None)
    if member is None:
        return browser, Client()
    browser.force_login(member.user)
    return browser, Client(headers={"Authorization": f"Bearer {Token.issue(member)}"})


def send(client, method, path, body):
    """The response, its text and whether it wrote anything. Whatever it did is undone."""
    cookies, statements = copy.deepcopy(client.cookies), []

    def noted(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with transaction.atomic(), connection.execute_wrapper(noted):
        if path.endswith("/attachments") and method == "POST":
            response = client.post(path, {"file": pictures.upload(pictures.picture())})
        elif takes_token(path[1:]):
            response = client.generic(method, path, json.dumps(body), "application/json", headers=gateways.ACCEPT)
        else:
            response = client.post(path, body) if method == "POST" else client.generic(method, path)
        text = response.getvalue().decode(errors="replace")
        transaction.set_rollback(True)
    client.cookies = cookies
    return response, text, any(sql.startswith(("INSERT", "UPDATE", "DELETE")) for sql in statements)


@pytest.mark.parametrize("name", [*sorted(ANYONE), "stranger"])
def test_each_route_lets_in_only_whom_it_should(cast, world, gateway, name):
    (ids, bodies), (browser, api), wrong = world, visitor(cast, name), []
    writes = 0
    for route, path in paths(ids).items():
        body = bodies.get(route) or bodies.get(route.rpartition("/")[2], {})
        body = {"to": "other" if name == "stranger" else "shop"} if route == "tenants" else body
        for method, allowed in ROUTES[route].items():
            is_ours = any(f"<{kind}>" in route for kind in ids)
            should = bool(allowed) and not is_ours if name == "stranger" else name in allowed
            response, text, wrote = send(api if takes_token(route) else browser, method, path, body)
            status, writes = response.status_code, writes + wrote
            is_refused = status in (401, 403, 404, 405) or (status == 302 and response.url.startswith("/login?"))
            problems = {
                "was refused" if should else "was let in": is_refused == should,
                "wrote": wrote and (is_refused or method == "GET"),
                "saw our data": "canary" in text and name in ("stranger", "anonymous"),
                "learnt that an id exists": name == "stranger" and is_ours and bool(allowed) and status != 404,
            }
            wrong += [f"{method} {route}: {problem} ({status})" for problem, is_so in problems.items() if is_so]
    assert not wrong, "\n".join(wrong)
    assert writes or name == "anonymous"  # so a write would have been seen


def test_a_session_opens_nothing_that_takes_a_token_nor_a_token_any_page(cast, world, gateway):
    (browser, api), opened = visitor(cast, "stranger"), []
    for route, path in paths(world[0]).items():
        for method in (method for method, allowed in ROUTES[route].items() if allowed and allowed != ANYONE):
            response = (browser if takes_token(route) else api).generic(method, path)
            is_shut = response.status_code == 401 or response.get("Location", "").startswith("/login?")
            opened += [] if is_shut else [f"{method} {route} ({response.status_code})"]
    assert opened == []


def paths(ids):
    values = ids | {
        "order": "1001",
        "currency": "GBP",
        "version": 1,
        "step": 0,
        "target": "tool:issue_refund",
        "batch": "none",
        "tenant": "shop",
        "name": "shipped",
    }
    return {route: "/" + re.sub(r"<(\w+)>", lambda match: str(values[match[1]]), route) for route in ROUTES}


def test_no_page_takes_a_post_without_its_csrf_token(cast, world):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(cast.ada.user)
    pages = {route: path for route, path in paths(world[0]).items() if "POST" in ROUTES[route]}
    taken = {route for route, path in pages.items() if "The form is out of date" not in browser.post(path).text}
    assert {route for route in taken if not route.startswith("api/")} == {"webhooks/stripe/<tenant>", "mcp/<name>"}


@pytest.mark.parametrize(
    ("step", "exempt"), [("/login/code", {"login/code"}), ("/account/totp", {"login/code", "account/totp", "tenants"})]
)
def test_no_page_opens_before_the_second_step(cast, world, step, exempt):
    browser, passed = visitor(cast, "ada")[0], set()
    if step == "/login/code":
        seed = get_adapter().encrypt("A" * 32)
        Authenticator.objects.create(user=cast.ada.user, type="totp", data={"secret": seed})
        Authenticator.objects.create(user=cast.ada.user, type="recovery_codes", data={"seed": seed, "used_mask": 0})
    else:
        TotpRequirement.objects.create(tenant=cast.ada.tenant)
    for route, path in paths(world[0]).items():
        guarded = [method for method, allowed in ROUTES[route].items() if allowed and allowed != ANYONE]
        for method in [] if takes_token(route) else guarded:
            if not browser.generic(method, path).get("Location", "").startswith(f"{step}?"):
                passed.add(route)
    assert passed == exempt
