import signal

from tests.support.programs import eventually

OLD, NEW, CARELESS = ({"SIGNOFF_GRAPHS": f"tests.durability.renamed:{name}"} for name in ("old", "new", "careless"))


def test_a_field_is_renamed_while_tickets_are_open_and_old_and_new_workers_run(production):
    rosa, fiona = production.members(rosa="requester", fiona="finance")
    web, old_worker = production.serve("web", **OLD), production.worker(**OLD)
    before = [rosa.start("renamed", {"order": f"old{number}", "total": number}) for number in range(12)]
    eventually(lambda: len(fiona.items("tickets", status="open")) == 12)

    refused = production.command("stranded", check=False, **CARELESS)
    assert (refused.returncode, [run in refused.stdout for run in before]) == (1, [True] * 12)
    production.command("stranded", **NEW)

    def approve(*runs):
        for run in runs:
            (ticket,) = eventually(lambda run=run: fiona.items("tickets", status="open", run=run))
            fiona.decide(ticket).raise_for_status()
        return [rosa.wait_for(run, "done", "held", "failed") for run in runs]

    ended = approve(before[0])
    production.worker(**NEW)
    web.stop()
    production.serve("web", **NEW)
    after = [rosa.start("renamed", {"order": f"new{number}", "amount": number}) for number in range(4)]
    ended += approve(*before[1:9], *after)
    old_worker.stop(signal.SIGKILL)
    ended += approve(*before[9:])

    assert {run["stop_reason"] for run in ended} == {"success"}
    assert [run["version"] for run in (ended[0], *ended[9:])] == [1] + [2] * 7
    assert ended[-1]["state"] == {"order": "old11", "amount": 11}
    orders = [(f"{age}{number}", number) for age, count in (("old", 12), ("new", 4)) for number in range(count)]
    once = [line for order, amount in orders for line in (f"model {order}", f"paid {order} {amount}")]
    assert sorted((production.folder / "renamed.ledger").read_text().splitlines()) == sorted(once)
    assert len(fiona.items("tickets")) == 16
