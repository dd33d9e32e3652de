from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from console.imports import loading, tables
from console.management.base import SignoffCommand, progress
from runner import people
from runner.errors import Invalid
from runner.workflows.refund.orders import OrderRow


class Command(SignoffCommand):
    help = (
        "Load orders from a file with order, customer, paid_at, amount and currency; optionally email and payment_id."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--tenant", required=True)

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = people.find_tenant(options["tenant"])
        rows = tables.read(options["file"], OrderRow)
        refused = loading.load_orders(tenant, progress(rows, "Loading"))
        self.stdout.write(f"Loaded {len(rows) - len(refused):,} orders.")
        if refused:
            raise Invalid(tables.listed("These orders were left as they were", refused))
