from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand, progress
from runner import erasure, people
from runner.erasure import retention
from runner.errors import Invalid
from runner.models import Tenant
from runner.staffing import COMMAND_LINE


class Command(SignoffCommand):
    help = "Erase the content of runs that are past their retention period, or of one run or thread. It is final."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--tenant", help="default: every tenant that has a retention period")
        what = parser.add_mutually_exclusive_group()
        what.add_argument("--run", metavar="ID", help="erase this run and its forks now")
        what.add_argument("--thread", metavar="NAME", help="erase all of this thread's runs and their forks now")

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = None if options["tenant"] is None else people.find_tenant(options["tenant"])
        run, thread = options["run"], options["thread"]
        if run is None and thread is None:
            self._purge([tenant] if tenant else retention.tenants())
            return
        if tenant is None:
            raise Invalid("--run and --thread need --tenant.")
        if thread is None:
            erased = erasure.erase_run(run, tenant=tenant, by=COMMAND_LINE)
        else:
            erased = erasure.erase_thread(thread, tenant=tenant, by=COMMAND_LINE)
        self.stdout.write(f"Erased {_runs(len(erased))}." if erased else "That was already erased.")

    def _purge(self, tenants: list[Tenant]) -> None:
        if not any(tenant.retention_days for tenant in tenants):
            self.stdout.write("No retention period is set, so nothing was erased. An admin sets one at /retention.")
            return
        for tenant in tenants:
            erased = passed = 0
            for count in progress(retention.purge(tenant), f"Erasing in {tenant}", "runs"):
                erased, passed = erased + count, passed + (not count)
            self.stdout.write(f"{tenant}: erased {_runs(erased)} past the {tenant.retention_days:,}-day period.")
            if passed:
                self.stdout.write(f"{tenant}: kept {_runs(passed)} in use, in doubt or with an unfinished fork.")


def _runs(count: int) -> str:
    return f"{count:,} run{'' if count == 1 else 's'}"
