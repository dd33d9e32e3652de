from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand, add_address, link_to
from console.serving import process
from console.serving.web import Web
from console.serving.worker import Worker


class Command(SignoffCommand):
    help = "Migrate, then run the web server and a worker in one process."
    migrates = loads_graphs = True

    def add_arguments(self, parser: CommandParser) -> None:
        add_address(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        web = Web(options["host"], options["port"])
        link_to(web.address)
        process.run([web, Worker()], lambda: self.stdout.write(f"Signoff is serving at {web.address}"))
