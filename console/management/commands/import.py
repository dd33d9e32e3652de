import json
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from console.imports import loading, tables
from console.management.base import SignoffCommand, find_member, progress
from runner import people, registry
from runner.errors import Invalid


class Command(SignoffCommand):
    help = "Start a run for each row of a file, keyed by its request_id. Importing it again starts nothing."
    loads_graphs = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("graph")
        parser.add_argument("file", type=Path)
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--as", dest="name", required=True, help="the requester, who cannot sign for these runs")
        parser.add_argument("--dry-run", action="store_true", help="print the rows as read, and start nothing")

    def handle(self, *args: Any, **options: Any) -> None:
        graph, member = registry.get(options["graph"]), find_member(options["tenant"], options["name"])
        people.require_role(member, "requester", "start a run")
        rows = tables.read(options["file"], graph.input, key="request_id")
        if options["dry_run"]:
            for row in rows:
                self.stdout.write(json.dumps({"request_id": row.key} | row.value.model_dump(mode="json")))
            return
        tally = loading.start_runs(graph, member, progress(rows, "Starting"))
        self.stdout.write(f"Started {tally.started:,} runs. {tally.repeated:,} had been started before.")
        if tally.refused:
            raise Invalid(tables.listed("These rows started nothing", tally.refused))
