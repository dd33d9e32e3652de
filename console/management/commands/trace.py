from typing import Any

from django.core.management import CommandParser

from console import listing, narration
from console.management.base import SignoffCommand
from runner import traces
from runner.models import Run


class Command(SignoffCommand):
    help = "Print a run's trace."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", help="the run's id")

    def handle(self, *args: Any, **options: Any) -> None:
        run = listing.one(Run.objects.all(), options["run"], "run")
        self.stdout.write(
            _printable(f"{run.graph} v{run.version}, {run.title}: {run.status} {run.stop_reason}".strip())
        )
        cursor = None
        while True:
            entries, cursor = listing.page(run.trace.all(), cursor, 500)
            for item in traces.expand(run, entries):
                when, what = f"{item.ended_at:%Y-%m-%d %H:%M:%S.%f}"[:-3], f"{item.kind}:{item.name}"
                self.stdout.write(_printable(f"{when}  {what:<32} {narration.sentence(item)}".rstrip()))
            if cursor is None:
                return


def _printable(line: str) -> str:
    """A customer's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
