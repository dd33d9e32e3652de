"""Temporal's development server, on SQLite with every commit synced, and two workers.

Its one mode is `tuned`: eager activities and no limit on polling for transfers. Its defaults are far slower.
"""

import asyncio
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.benchmarks import ledger
from tests.benchmarks.rig import two_processes, until
from tests.support.programs import free_port

QUEUE = "work"
SERVER = (
    "server start-dev --headless --ip 127.0.0.1 --db-filename temporal.db --log-level error "
    "--sqlite-pragma journal_mode=wal --sqlite-pragma synchronous=full "
    "--dynamic-config-value system.enableActivityEagerExecution=true "
    "--dynamic-config-value history.transferProcessorMaxPollRPS=10000"
)


@activity.defn
async def advance(speaks: bool, ends: str) -> str:
    if ends:
        ledger.mark(ends, "end")
    return ledger.kilobyte() if speaks else ""


@activity.defn
def act(batch: str, effect: str) -> None:
    ledger.mark(batch, effect)


def _do(function, *args):
    return workflow.execute_activity(function, args=args, start_to_close_timeout=timedelta(minutes=1))


@workflow.defn
class Loop:
    @workflow.run
    async def run(self, batch: str, steps: int, speaks: bool) -> None:
        kept = []
        while len(kept) < steps:
            kept.append(await _do(advance, speaks, batch if len(kept) == steps - 1 else ""))


@workflow.defn
class Refund:
    def __init__(self):
        self.approval = asyncio.Event()

    @workflow.signal
    def approve(self) -> None:
        self.approval.set()

    @workflow.run
    async def run(self, batch: str) -> None:
        await _do(advance, False, "")
        for effect in ledger.EFFECTS:
            if effect == "pay":
                await self.approval.wait()
            await _do(act, batch, effect)


@contextmanager
def running(rig, mode):
    port = free_port()
    command = [shutil.which("temporal"), *SERVER.split(), "--port", str(port)]
    with subprocess.Popen(command, cwd=rig.folder, stdout=subprocess.DEVNULL) as server:
        try:
            client = until(lambda: _connected(port), pause=0.2)
            with two_processes() as processes:
                for process in processes:
                    process.apply(_work, (port,))
                yield Temporal(client)
        finally:
            server.kill()


class Temporal:
    def __init__(self, client):
        self.client, self.grown = client, []

    def count(self, batch, steps):
        self._start(Loop, [batch], batch, steps, False)

    def grow(self, batch, steps):
        self._start(Loop, [batch], batch, steps, True)
        self.grown.append(batch)

    def stored_bytes(self):
        """The size of the histories as the server reports it, with no index and no page overhead."""
        return sum(found.raw_info.history_size_bytes for found in self._each(self.grown, lambda run: run.describe()))

    def start(self, batch, names):
        self._start(Refund, names, batch)

    def prepare(self, names):
        pass

    def approve(self, names):
        self._each(names, lambda run: run.signal(Refund.approve))

    def are_paused(self, names):
        return True  # it records no pause, and keeps a signal that comes early

    def are_done(self, names):
        return self._each(names, lambda run: run.result())

    def _start(self, kind, names, *args):
        _wait(*(self.client.start_workflow(kind.run, args=args, id=name, task_queue=QUEUE) for name in names))

    def _each(self, names, ask):
        return _wait(*(ask(self.client.get_workflow_handle(name)) for name in names))


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _wait(*calls):
    async def together():
        return await asyncio.gather(*calls)

    return asyncio.run_coroutine_threadsafe(together(), _loop()).result(ledger.PATIENCE)


def _connected(port):
    with suppress(RuntimeError):
        return _wait(Client.connect(f"127.0.0.1:{port}"))[0]
    return None


def _work(port):
    async def start(client):
        options = {"activity_executor": ThreadPoolExecutor(100), "workflow_runner": UnsandboxedWorkflowRunner()}
        worker = Worker(client, task_queue=QUEUE, workflows=[Loop, Refund], activities=[advance, act], **options)
        _work.task = asyncio.create_task(worker.run())

    _wait(start(_connected(port)))
