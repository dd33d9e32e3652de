from decimal import Decimal
from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand
from console.templatetags.signoff import total
from runner import people, switches
from runner.errors import Invalid
from runner.models import Tenant
from runner.staffing import COMMAND_LINE


class Command(SignoffCommand):
    help = "Switch off, or on again, graph:G, node:G.NODE, route:G.FROM:TO or tool:NAME."
    loads_graphs = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("position", choices=["on", "off"])
        parser.add_argument("target")
        parser.add_argument("--tenant", help="needed if there is more than one")
        parser.add_argument("--reason", default="", help="needed to switch off")
        parser.add_argument("--dry-run", action="store_true", help="only show what it holds or would hold")

    def handle(self, *args: Any, **options: Any) -> None:
        tenant, target = _tenant(options["tenant"]), options["target"]
        impact = switches.impact(tenant.pk, target)
        self.stdout.write(f"Unfinished runs that can reach {target}: {impact.runs:,}, of which held: {impact.held:,}")
        self.stdout.write(f"Approved and not yet sent: {_sums(impact.approved)}")
        self.stdout.write(f"Awaiting sign-off: {_sums(impact.awaiting)}")
        if options["dry_run"]:
            return
        if options["position"] == "on":
            count = switches.turn_on(tenant, target, by=COMMAND_LINE, reason=options["reason"])
            self.stdout.write(f"{target} is on. Runs being released: {count:,}")
            return
        switches.turn_off(tenant, target, by=COMMAND_LINE, reason=options["reason"])
        self.stdout.write(f"{target} is off.")
        for call in switches.impact(tenant.pk, target).under_way:
            self.stdout.write(f"Already under way: {call.tool}, key {call.key}, run {call.run_id}")


def _tenant(slug: str | None) -> Tenant:
    if slug:
        return people.find_tenant(slug)
    tenants = list(Tenant.objects.all()[:2])
    if len(tenants) != 1:
        raise Invalid("Say which tenant with --tenant.")
    return tenants[0]


def _sums(totals: dict[str, Decimal]) -> str:
    return ", ".join(total(amount, currency) for currency, amount in totals.items()) or "nothing"
