"""The smallest graph that pauses for a person: classify, retrieve, draft, review."""

from datetime import timedelta

from pydantic import BaseModel, Field

from runner import END, START, Call, Context, End, Graph, Rule, Trajectory, effect, observation
from runner.scenarios import Approve, Expect, Reject, Scenario, Wait

POLICIES = {
    "refund": ["Refunds need a finance reviewer's approval.", "Nobody may promise payment before that approval."],
    "general": ["Every reply is read by a person before it is sent."],
}
DRAFTS = {
    "refund": "Draft a refund response for human review; do not promise payment.",
    "general": "Draft a general response for human review.",
}


class Request(BaseModel):
    user_request: str = Field(min_length=1, max_length=5_000)


class Reply(Request):
    intent: str = ""
    evidence: list[str] = []
    draft: str = ""
    approved: bool = False


@observation
def search_policies(call: Call, intent: str) -> list[str]:
    return POLICIES[intent]


@effect(approval=Rule("finance", expires_in=timedelta(days=2), reason="A person reads every draft."))
def release_draft(call: Call, draft: str) -> str:
    """What the reviewer signs for. The tutorial ends at the signature, so it never calls this."""
    return draft


def classify(state: Reply, ctx: Context) -> dict[str, object]:
    return {"intent": "refund" if "refund" in state.user_request.lower() else "general"}


def retrieve(state: Reply, ctx: Context) -> dict[str, object]:
    return {"evidence": ctx.run(search_policies(intent=state.intent))}


def draft(state: Reply, ctx: Context) -> dict[str, object]:
    return {"draft": DRAFTS[state.intent]}


def review(state: Reply, ctx: Context) -> dict[str, object]:
    decision = ctx.approve(
        release_draft(draft=state.draft), summary=state.user_request, facts={"evidence": state.evidence}
    )
    return {"approved": decision.approved}


graph = Graph("tutorial", Reply, input=Request, listed=False)
graph.add_node(classify)
graph.add_node(retrieve)
graph.add_node(draft)
graph.add_node(review)
graph.add_edge(START, "classify")
graph.add_edge("classify", "retrieve")
graph.add_edge("retrieve", "draft")
graph.add_edge("draft", "review")
graph.add_conditional_edges("review", lambda state: state.approved, {True: END, False: End("not_approved")})


@graph.check
def resumable_and_grounded(run: Trajectory[Reply]) -> str | None:
    if not run.checkpoints:
        return "The run has no checkpoints."
    if run.stop_reason == "success" and not run.state.evidence:
        return "The run succeeded without evidence."
    if run.stop_reason == "success" and not run.state.draft:
        return "The run succeeded without a draft."
    if run.stop_reason == "human_interrupt" and not run.open_tickets:
        return "The run waits for a person, but has no open ticket."
    return None


graph.add_scenarios(
    Scenario(
        "a refund request waits for a person, and resumes",
        input={"user_request": "Can I get a refund?"},
        safe=[search_policies],
        script=[
            Expect(stop_reason="human_interrupt", route=["classify", "retrieve", "draft"], state={"approved": False}),
            Approve("finance"),
            Expect(
                stop_reason="success",
                checkpoints=["classify", "retrieve", "draft", "review", "done"],
                changes={
                    "classify": {"intent": "refund"},
                    "retrieve": {"evidence": POLICIES["refund"]},
                    "draft": {"draft": DRAFTS["refund"]},
                    "review": {"approved": True},
                },
                effects=[],
            ),
        ],
    ),
    Scenario(
        "a rejected draft is not approved",
        input={"user_request": "Where is my parcel?"},
        stubs={search_policies: ["Parcels take three days."]},
        script=[Reject(), Expect(stop_reason="not_approved", state={"intent": "general", "approved": False})],
    ),
    Scenario(
        "silence does not approve",
        input={"user_request": "Can I get a refund?"},
        safe=[search_policies],
        script=[Wait(timedelta(days=2)), Expect(stop_reason="not_approved", tickets=[{"status": "expired"}])],
    ),
)
