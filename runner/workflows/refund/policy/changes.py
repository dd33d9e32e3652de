"""Changing a policy, by oneself or with a second person. That is a run of this graph, with a finance lead's ticket."""

from datetime import date, timedelta
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from django.db import transaction
from django.db.models import QuerySet
from pydantic import BaseModel, Field, model_validator

from runner import (
    END,
    START,
    Call,
    Context,
    Deny,
    End,
    Graph,
    NotApproved,
    Refused,
    Report,
    Rule,
    audit,
    calls,
    effect,
    observation,
    people,
    runs,
)
from runner.errors import Conflict
from runner.scenarios import Approve, Expect, Scenario
from runner.workflows.refund.models import PolicyVersion
from runner.workflows.refund.policy import advice, backtests, sentences, versions
from runner.workflows.refund.policy.backtests import Backtest
from runner.workflows.refund.policy.documents import Document
from runner.workflows.refund.policy.versions import Version
from runner.workflows.refund.queries import OVER

if TYPE_CHECKING:
    from runner.models import Member, Run

SECOND_PERSON = Rule(
    "finance_lead",
    expires_in=timedelta(days=7),
    reason="A change to the refund policy needs a finance lead who did not propose it.",
    flag="This changes how refunds are approved.",  # so it is never signed in bulk
)
FOR_EVER = timedelta(days=36_500)  # each effect finds by its run whether it has been done
TEMPLATE = "refund/policy_change.html"


class Proposal(BaseModel):
    policy: Document | None = Field(default=None, description="With none, the proposal is to need no second person.")
    replacing: int = 0
    since: date | None = Field(default=None, description="The first day of the back-test.")
    until: date | None = None

    @model_validator(mode="after")
    def _has_a_period(self) -> Self:
        first, last = backtests.FIRST_DAY, backtests.LAST_DAY
        if not first <= (self.since or first) <= (self.until or last) <= last:
            raise ValueError("The back-test's period must not end before it begins, nor begin before 1971.")
        return self


class Change(Proposal):
    backtest: Backtest | None = None
    outcome: str = ""
    explanation: str = ""


def propose(
    document: Document, *, replacing: int, by: "Member", since: date | None = None, until: date | None = None
) -> "Version | Run":
    """Publish the policy, or if the tenant needs a second person, start the run that asks for one."""
    backtests.period(by.tenant, since, until)
    try:
        return versions.publish(document, replacing=replacing, by=by)
    except Conflict as conflict:
        if conflict.code != "needs_second_person":
            raise
    if versions.current(by.tenant_id, document.currency).number != replacing:
        raise Conflict(versions.STALE, code="stale_version")
    return _start(Proposal(policy=document, replacing=replacing, since=since, until=until), by)


@transaction.atomic
def require_second_person(*, by: "Member") -> None:
    people.require_role(by, "admin", "change who approves the refund policy")
    guard = versions.locked_guard(by.tenant_id)
    if guard.needs_second_person:
        return
    if not people.members().filter(tenant_id=by.tenant_id, roles__name="finance_lead").exclude(pk=by.pk).exists():
        raise Conflict("Nobody else is a finance lead, so no change could be approved. Give someone that role first.")
    guard.needs_second_person = True
    guard.save()
    audit.record(by.tenant_id, "policy.second_person_required", by=by)


def propose_no_second_person(*, by: "Member") -> "Run":
    if not versions.needs_second_person(by.tenant_id):
        raise Conflict("A change to the refund policy already needs no second person.")
    return _start(Proposal(), by)


def open_proposals(tenant_id: int) -> QuerySet["Run"]:
    return runs.of_graphs(tenant_id, [graph.name]).exclude(status__in=OVER)


@transaction.atomic
def _start(proposal: Proposal, by: "Member") -> "Run":
    """The same proposal, while it is open, is the same run."""
    versions.locked_guard(by.tenant_id)
    prefix = f"policy-{sha256(f'{by.pk} {proposal.model_dump_json()}'.encode()).hexdigest()[:16]}-"
    same = runs.of_graphs(by.tenant_id, [graph.name]).filter(key__startswith=prefix)
    earlier = same.exclude(status__in=OVER).first()
    return earlier or runs.start(graph.name, proposal, tenant=by.tenant, by=by, key=f"{prefix}{same.count() + 1}")


@observation(timeout=timedelta(minutes=10))
def run_backtest(call: Call, policy: Document, since: date | None, until: date | None) -> Backtest:
    return backtests.run(people.find_tenant(call.tenant), policy, since, until)


def _may_publish(call: Call, currency: str, replacing: int, policy: Document) -> Rule | Deny:
    now = versions.current(people.find_tenant(call.tenant).pk, currency).number
    if now != replacing:
        return Deny(f"This was written to replace version {replacing}, and version {now} is now in force.")
    return _may_change(call)


def _may_change(call: Call) -> Rule | Deny:
    return SECOND_PERSON if _proposer(call) else Deny("Whoever proposed this is not an admin.")


def _proposer(call: Call) -> "Member | None":
    member = people.find_member(people.find_tenant(call.tenant).pk, calls.request_of(call)[0])
    return member if member and "admin" in member.role_names else None


@effect(approval=_may_publish, scope="currency", key_lifetime=FOR_EVER, template=TEMPLATE)
def publish_refund_policy(call: Call, currency: str, replacing: int, policy: Document) -> int:
    with transaction.atomic():
        versions.locked_guard(people.find_tenant(call.tenant).pk)
        if done := PolicyVersion.objects.filter(run_id=call.run_id).first():
            return done.version
        by, approved_by = _parties(call)
        try:
            before, after = versions.add(
                policy, replacing=replacing, by=by, run_id=call.run_id, approved_by=approved_by
            )
        except Conflict:
            raise Refused("Another version was published first.") from None
        versions.record(before, after, by)
    return after.number


@publish_refund_policy.describe
def _publishing_in_words(currency: str, replacing: int, policy: Document) -> str:
    return f"Publish version {replacing + 1} of the {currency} refund policy"


@publish_refund_policy.present
def _difference(call: Call, currency: str, replacing: int, policy: Document) -> dict[str, object]:
    tenant_id = people.find_tenant(call.tenant).pk
    known = next((each for each in versions.history(tenant_id, currency) if each.number == replacing), None)
    return {
        "proposed": policy,
        "differences": sentences.differences(known.document, policy) if known else [],
        "warnings": advice.on(policy, tenant_id),
        "backtest": next(reversed(calls.results_of(run_backtest, call.run_id)), None),
        "offers_changes": False,
    }


@publish_refund_policy.report
def _published(call: Call, version: int) -> Report:
    return Report("done", "Published", f"It became version {version}.")


@effect(approval=_may_change, key_lifetime=FOR_EVER, template=TEMPLATE)
def stop_requiring_second_person(call: Call) -> None:
    with transaction.atomic():
        guard = versions.locked_guard(people.find_tenant(call.tenant).pk)
        if guard.dropped_by_run != call.run_id:  # a resend must not undo an admin's turning it on again
            by, approved_by = _parties(call)
            guard.needs_second_person, guard.dropped_by_run = False, call.run_id
            guard.save()
            audit.record(by.tenant_id, "policy.second_person_dropped", by=by, approved_by=approved_by)


@stop_requiring_second_person.describe
def _stopping_in_words() -> str:
    return "Let admins change the refund policy alone"


@stop_requiring_second_person.present
def _nothing_to_redraft(call: Call) -> dict[str, object]:
    return {"offers_changes": False}


def _parties(call: Call) -> tuple["Member", str]:
    if (by := _proposer(call)) is None:
        raise Refused("Whoever proposed this is no longer an admin.")
    return by, ", ".join(calls.signers_of(call))


def back_test(state: Change, ctx: Context) -> dict[str, object]:
    if state.policy is None:
        return {}
    return {"backtest": ctx.run(run_backtest(policy=state.policy, since=state.since, until=state.until))}


def change(state: Change, ctx: Context) -> dict[str, object]:
    try:
        if policy := state.policy:
            ctx.run(publish_refund_policy(currency=policy.currency, replacing=state.replacing, policy=policy))
        else:
            ctx.run(stop_requiring_second_person())
    except NotApproved as refusal:
        return {"outcome": refusal.decision.outcome, "explanation": refusal.decision.comment}
    except Refused as refusal:
        return {"outcome": "denied", "explanation": str(refusal)}
    return {"outcome": "changed"}


def title(proposal: Proposal) -> str:
    if proposal.policy is None:
        return _stopping_in_words()
    return _publishing_in_words(proposal.policy.currency, proposal.replacing, proposal.policy)


def outcome(state: Change) -> str:
    return state.outcome


graph = Graph("refund_policy", Change, input=Proposal, title=title, started_by="admin", listed=False)
graph.add_node(back_test)
graph.add_node(change)
graph.add_edge(START, "back_test")
graph.add_edge("back_test", "change")
_REFUSALS = {name: End(name) for name in ("rejected", "expired", "denied")} | {"changes_requested": End("rejected")}
graph.add_conditional_edges("change", outcome, {"changed": END, **_REFUSALS})
graph.add_scenarios(
    Scenario(
        "the second person is dropped only once a finance lead has signed",
        safe=[stop_requiring_second_person],
        script=[
            Expect(tickets=[{"status": "open", "role": "finance_lead"}], effects=[]),
            Approve(),
            Expect(stop_reason="success", effects=[stop_requiring_second_person]),
        ],
    )
)
