"""Threads for tools and parallel branches.

They are daemons, made as needed and reused. A `ThreadPoolExecutor` would let one hung tool keep the process from
exiting, and enough of them starve the rest.
"""

import contextvars
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from django.db import close_old_connections, connection, connections

from runner.store.sql import pooling

T = TypeVar("T")
Inbox = queue.SimpleQueue[Callable[[], None]]
IDLE_SECONDS = 30
_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    if connection.in_atomic_block:  # a test's transaction, whose rows no other thread could see
        job()
        return future
    pooling.let_go()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="signoff-call", daemon=True).start()
    inbox.put(job)
    return future


def _serve(inbox: Inbox) -> None:
    while job := _next(inbox):
        pooling.let_go()
        job()
        close_old_connections()
        _idle.append(inbox)
    connections.close_all()


def _next(inbox: Inbox) -> Callable[[], None] | None:
    try:
        return inbox.get(timeout=IDLE_SECONDS)
    except queue.Empty:
        try:
            _idle.remove(inbox)
        except ValueError:  # taken at this very moment, so a job is on its way
            return inbox.get()
        return None
