from runner import END, START, Context, End, Graph, NotApproved, Trajectory, calls
from runner.workflows.approval.action import action_for, in_words, label
from runner.workflows.approval.scenarios import SCENARIOS
from runner.workflows.approval.state import Answer, Approval, Request

ENDS = {"approved": END} | {outcome: End(outcome) for outcome in ("rejected", "changes_requested", "expired", "denied")}


def review(state: Approval, ctx: Context) -> dict[str, object]:
    """One node, so that the state shows no decision until the approval is spent and the run is done."""
    known = state.facts | state.args
    columns = {name: known[name] for name in ("customer", "order") if type(known.get(name)) in (str, int)}
    facts = columns | {"flags": state.facts.get("flags"), "summary": state.summary, "background": state.facts}
    # An inbox row shows a customer in place of the action's name.
    summary = f"{in_words(state.action)}. {state.summary}".strip() if "customer" in columns else state.summary
    decision = ctx.approve(action_for(state), summary=summary, facts=facts)
    if decision:
        try:
            ctx.run(decision.action)
            decision = calls.approvals_of(decision.action, ctx.run_id)[0] or decision
        except NotApproved as refusal:
            decision = refusal.decision
    signed = decision.action.args
    answer = Answer(
        outcome=decision.outcome,
        approved=decision.approved,
        by=decision.by,
        signers=list(decision.signers) if decision else [],
        comment=decision.comment,
        action=signed["action"],
        args=signed["args"],
    )
    return {"decision": answer}


graph = Graph("approval", Approval, input=Request, title=lambda asked: label(asked.action, asked.args), listed=False)
graph.add_node(review)
graph.add_edge(START, "review")
graph.add_conditional_edges("review", lambda state: state.decision and state.decision.outcome, ENDS)
graph.add_scenarios(*SCENARIOS)


@graph.check
def approves_only_what_was_signed(run: Trajectory[Approval]) -> str | None:
    state, answer = run.state, run.state.decision
    if run.is_dry_run or not (run.stop_reason == "success" or (answer and answer.approved)):
        return None
    spent = [effect.approval for effect in run.effects if effect.approval]
    if answer is None or len(spent) != 1:
        return "The run says that it is approved, but did not spend exactly one approval."
    if (spent[0].args["action"], spent[0].args["args"]) != (answer.action, answer.args):
        return "The action in the decision is not the one that was signed."
    if sum(state.role in signer.roles for signer in spent[0].signed_by) < state.signers:
        return f"The action was approved by fewer than {state.signers} from {state.role}."
    return None
