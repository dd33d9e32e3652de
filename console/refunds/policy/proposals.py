"""A proposed change to the policy, for the page of its request and for writing it again."""

from uuid import UUID

from django.urls import reverse

from console import listing
from console.refunds.policy import stash
from runner import runs
from runner.errors import Missing
from runner.models import Run
from runner.runs import again
from runner.workflows.refund.policy import changes, sentences, versions
from runner.workflows.refund.policy.changes import Proposal


def of(run: Run) -> Proposal | None:
    if run.graph != changes.graph.name or run.erased_at:
        return None
    return Proposal.model_validate(again.first_input(run))


def find(tenant_id: int, run_id: UUID, currency: str) -> Proposal:
    proposal = of(listing.one(runs.of_graphs(tenant_id, [changes.graph.name]), run_id, "proposal"))
    if not (proposal and proposal.policy and proposal.policy.currency == currency):
        raise Missing("There is no such proposal.")
    return proposal


def is_overtaken(run: Run) -> bool:
    """Whether the version that it was written to replace has itself been replaced."""
    if (proposal := of(run)) is None or proposal.policy is None:
        return False
    return versions.current(run.tenant_id, proposal.policy.currency).number != proposal.replacing


def in_words(run: Run) -> dict[str, object]:
    if (proposal := of(run)) is None:
        return {}
    if (policy := proposal.policy) is None:
        return {"Change": "Any admin could change the refund policy, with no finance lead's approval."}
    history = versions.history(run.tenant_id, policy.currency)
    differences = [
        f"{difference.label}: {difference.words}"
        for version in history
        if version.number == proposal.replacing
        for difference in sentences.differences(version.document, policy)
    ]
    said = {
        f"Changes to version {proposal.replacing}": differences,
        "Proposed rules": [*sentences.of_rules(policy), sentences.OTHERWISE],
        "Window, time and caps": sentences.of_settings(policy),
        "Text": [policy.text] if policy.text else [],
    }
    return {label: lines for label, lines in said.items() if lines}


def again_url(run: Run) -> str:
    if (proposal := of(run)) is None:
        return ""
    if proposal.policy is None:
        return reverse("policy")
    return f"{reverse('policy_edit', args=[proposal.policy.currency])}?proposal={run.pk}&draft={stash.new_name()}"
