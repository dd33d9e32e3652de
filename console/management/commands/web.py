from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand, add_address
from console.serving import process
from console.serving.web import Web


class Command(SignoffCommand):
    help = "Run the web server. Runs are executed by `signoff worker`."
    loads_graphs = needs_redis = True

    def add_arguments(self, parser: CommandParser) -> None:
        add_address(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        web = Web(options["host"], options["port"])
        process.run([web], lambda: self.stdout.write(f"Signoff is serving at {web.address}"))
