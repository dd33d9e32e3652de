"""A whole trace, read a batch at a time."""

import json
from collections.abc import Iterator

from django.core.serializers.json import DjangoJSONEncoder

from console import listing
from runner import traces
from runner.models import Run

BATCH = 1000
_RUN_FIELDS = (
    *("id", "graph", "version", "key", "thread", "title", "order", "status", "stop_reason", "tokens", "cost"),
    *("fork_of", "fork_step", "created_at", "erased_at"),
)


def batches(run: Run) -> Iterator[list[traces.Item]]:
    cursor = None
    while True:
        entries, cursor = listing.page(run.trace.all(), cursor, BATCH)
        yield traces.expand(run, entries)
        if cursor is None:
            return


def as_json(run: Run) -> Iterator[str]:
    """One document, with an entry on each line. It is ASCII, so a customer's text cannot steer a terminal."""
    about = {name: getattr(run, name) for name in _RUN_FIELDS}
    about |= {"stop_reason": run.stop_reason or None, "error": traces.error(run) or None, "state": traces.state(run)}
    yield f'{{"run": {_dumps(about)},\n"trace": ['
    separator = "\n"
    for items in filter(None, batches(run)):
        yield separator + ",\n".join(_dumps({k: v for k, v in vars(item).items() if k != "id"}) for item in items)
        separator = ",\n"
    yield "\n]}\n"


def _dumps(value: object) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder)
