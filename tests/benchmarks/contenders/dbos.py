"""DBOS. In mode `direct` a run starts in the process that will do it; in `queued`, on a queue polled every 10 ms."""

from contextlib import contextmanager

from dbos import DBOS, DBOSClient, SetWorkflowID

from tests.benchmarks import ledger
from tests.benchmarks.rig import split, two_processes

APPLICATION, QUEUE = "benchmark", "work"


@DBOS.step()
def add_one(number, batch=None):
    if batch:
        ledger.mark(batch, "end")
    return number + 1


@DBOS.step()
def speak(batch=None):
    if batch:
        ledger.mark(batch, "end")
    return ledger.kilobyte()


@DBOS.step()
def act(batch, effect):
    ledger.mark(batch, effect)


@DBOS.workflow()
def count(batch, steps):
    done = 0
    while done < steps:
        done = add_one(done, batch if done == steps - 1 else None)


@DBOS.workflow()
def grow(batch, steps):
    messages = []
    while len(messages) < steps:
        messages.append(speak(batch if len(messages) == steps - 1 else None))


@DBOS.workflow()
def refund(batch):
    add_one(0)
    for effect in ledger.EFFECTS:
        if effect == "pay":
            assert DBOS.recv(timeout_seconds=3600)
        act(batch, effect)


@contextmanager
def running(rig, mode):
    with two_processes() as processes:
        for number, process in enumerate(processes):  # in turn, since the first makes the tables
            process.apply(_launch, (rig.database, f"worker-{number}", mode))
        yield Dbos(rig, mode, processes)


class Dbos:
    def __init__(self, rig, mode, processes):
        self.rig, self.mode, self.processes = rig, mode, processes
        self.client = DBOSClient(system_database_url=rig.database, application_name=APPLICATION)

    def count(self, batch, steps):
        self._start("count", [batch], batch, steps)

    def grow(self, batch, steps):
        self._start("grow", [batch], batch, steps)

    def start(self, batch, names):
        self._start("refund", names, batch)

    def prepare(self, names):
        pass

    def approve(self, names):
        for name in names:
            self.client.send(name, True)

    def are_paused(self, names):
        """`recv` records its deadline as a sleep."""
        return self._has_all(names, "operation_outputs", "function_name = 'DBOS.sleep'")

    def are_done(self, names):
        return self._has_all(names, "workflow_status", "status = 'SUCCESS'")

    def _start(self, workflow, names, *args):
        if self.mode == "direct":
            split(self.processes, _start_here, names, workflow, args)
        else:
            for name in names:
                self.client.enqueue({"workflow_name": workflow, "workflow_id": name, "queue_name": QUEUE}, *args)

    def _has_all(self, names, table, condition):
        query = f"SELECT count(*) FROM dbos.{table} WHERE workflow_uuid = ANY(%s) AND {condition}"
        return self.rig.value(query, names) == len(names)


def _launch(database, executor, mode):
    identity = {"name": APPLICATION, "application_version": "1", "executor_id": executor}
    DBOS(config=identity | {"system_database_url": database, "enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()
    if mode == "queued":
        DBOS.register_queue(QUEUE, polling_interval_sec=0.01)


def _start_here(names, workflow, args):
    for name in names:
        with SetWorkflowID(name):
            DBOS.start_workflow(globals()[workflow], *args)
