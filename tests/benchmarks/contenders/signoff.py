"""Signoff: two `signoff worker` processes at their defaults, and a caller. The mode names the graph that loops."""

from contextlib import contextmanager

from tests.benchmarks.installation import installed


@contextmanager
def running(rig, mode):
    with installed(rig) as (product, members):
        for worker in [product.spawn("worker") for _ in range(2)]:
            worker.wait_for("Worker is running")
        yield Signoff(rig, mode, product, members)


class Signoff:
    def __init__(self, rig, mode, product, members):
        from runner import runs, tickets

        self.rig, self.mode, self.product, self.members = rig, mode, product, members
        self.runs, self.tickets, self.ids, self.open = runs, tickets, {}, {}

    def count(self, batch, steps):
        self._start(self.mode, batch, batch=batch, steps=steps)

    grow = count

    def start(self, batch, names):
        for name in names:
            self._start("six_steps", name, batch=batch)

    def prepare(self, names):
        query = "SELECT run_id, id, resume_token FROM runner_ticket WHERE status = 'open' AND run_id = ANY(%s)"
        self.open |= {run: ticket for run, *ticket in self.rig.sql.execute(query, [self._ids(names)])}

    def approve(self, names):
        for run_id in self._ids(names):
            ticket, token = self.open[run_id]
            self.tickets.decide(ticket, by=self.members["fiona"], decision="approve", resume_token=token)

    def are_paused(self, names):
        return self._all_stopped(names, "human_interrupt")

    def are_done(self, names):
        return self._all_stopped(names, "success")

    def _start(self, graph, name, **input):
        rosa = self.members["rosa"]
        self.ids[name] = self.runs.start(graph, input, tenant=rosa.tenant, by=rosa, key=name).pk

    def _ids(self, names):
        return [self.ids[name] for name in names]

    def _all_stopped(self, names, reason):
        query = "SELECT count(*) FROM runner_run WHERE id = ANY(%s) AND stop_reason = %s"
        return self.rig.value(query, self._ids(names), reason) == len(names)
