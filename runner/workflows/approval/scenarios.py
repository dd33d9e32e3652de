"""How the approval graph must behave. `signoff gate` plays these."""

from datetime import timedelta

from runner.scenarios import Approve, Crash, Expect, Reject, RequestChanges, Scenario, Wait
from runner.workflows.approval.action import nothing_to_find, release_approval

ACTION = {"action": "refund_order", "args": {"order": "1001", "amount": "64.50", "currency": "GBP"}}
ASKED = ACTION | {"role": "finance"}
WAITING = Expect(stop_reason="human_interrupt", state={"decision": None}, effects=[])
APPROVED = Expect(
    stop_reason="success",
    route=["review"],
    state={"decision": ACTION | {"outcome": "approved", "approved": True}},
    effects=[release_approval],
)


def _refused(outcome: str, comment: object) -> Expect:
    decision = {"outcome": outcome, "approved": False, "comment": comment}
    return Expect(stop_reason=outcome, state={"decision": decision}, effects=[])


SCENARIOS = [
    Scenario(
        "an approval names the exact action",
        input=ASKED,
        safe=[release_approval],
        script=[WAITING, Approve("finance"), APPROVED],
    ),
    Scenario(
        "one signature of two approves nothing",
        input=ASKED | {"signers": 2},
        safe=[release_approval],
        script=[Approve("finance"), WAITING, Approve("finance"), APPROVED],
    ),
    Scenario(
        "a crash while passing an approval on needs nobody",
        input=ASKED,
        safe=[release_approval, nothing_to_find],
        crashes=[Crash(release_approval)],
        script=[Approve("finance"), APPROVED],
    ),
    Scenario("a rejection says why", input=ASKED, script=[Reject("Not ours."), _refused("rejected", "Not ours.")]),
    Scenario(
        "asking for changes approves nothing",
        input=ASKED,
        script=[RequestChanges("Half."), _refused("changes_requested", "Half.")],
    ),
    Scenario(
        "silence does not approve",
        input=ASKED | {"expires_in": 3600},
        script=[Wait(timedelta(minutes=59)), WAITING, Wait(timedelta(minutes=1)), _refused("expired", ...)],
    ),
]
