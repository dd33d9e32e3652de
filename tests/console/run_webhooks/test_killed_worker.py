from collections import Counter

from runner.workflows.approval.scenarios import ASKED
from tests.support import programs
from tests.support.fake_receiver import FakeReceiver


def test_what_a_killed_worker_was_sending_is_sent_again_and_two_workers_double_nothing(production):
    with FakeReceiver("hang") as receiver:
        production.env |= {"SIGNOFF_WEBHOOK_SHOP": receiver.setting, "SIGNOFF_LOG_LEVEL": "debug"}
        (rosa,) = production.members(rosa="requester")
        production.serve("web")
        doomed = production.worker(SIGNOFF_WEBHOOKS_TIMEOUT_SECONDS="4", SIGNOFF_LEASE_SECONDS="3")
        first = rosa.start("approval", ASKED)
        programs.eventually(lambda: receiver.heard)
        doomed.kill()
        assert production.query("SELECT attempts, error FROM run_webhooks_delivery") == [(1, "")]

        receiver.status = 204
        for worker in [production.spawn("worker"), production.spawn("worker")]:
            worker.wait_for("Worker is running")
        others = [rosa.start("approval", ASKED) for _ in range(20)]
        programs.eventually(lambda: len(receiver.heard) >= 22)
        programs.eventually(lambda: not production.query("SELECT 1 FROM run_webhooks_delivery"))

    assert Counter(heard.event["data"]["id"] for heard in receiver.heard) == Counter([first, first, *others])
    assert len({heard.id for heard in receiver.heard}) == 21
    logs = "".join(process.output() for process in production.processes)
    assert "private" not in logs
    assert receiver.secret[6:] not in logs
