from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand
from console.serving import process
from console.serving.worker import CONCURRENCY, Worker
from runner import registry
from runner.errors import Invalid


class Command(SignoffCommand):
    help = "Run a worker. Start as many as you need."
    loads_graphs = needs_redis = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--concurrency", type=int, default=CONCURRENCY, help="runs at once (default: %(default)s)")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["concurrency"] < 1:
            raise Invalid("--concurrency must be 1 or more.")
        graphs = ", ".join(f"{name} v{version}" for name, version in sorted(registry.loaded()))
        process.run([Worker(options["concurrency"])], lambda: self.stdout.write(f"Worker is running {graphs}"))
