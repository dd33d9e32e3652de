"""What the commands share."""

import os
from collections.abc import Iterable
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from tqdm import tqdm

from runner import new_database, people, registry
from runner.errors import Invalid, Missing
from runner.models import Member
from runner.models.fields import storable

T = TypeVar("T")


class SignoffCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--no-color", "--force-color", "--skip-checks")
    }
    migrates = False  # whether it may bring a database that is in use up to date
    loads_graphs = False
    needs_redis = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        _refuse_bytes([*args, *options.values()])
        if self.needs_redis and not settings.REDIS_URL:
            raise ImproperlyConfigured("Separate processes need REDIS_URL. Set it, or use `signoff serve`.")
        if self.loads_graphs:
            registry.loaded()
        self._prepare_database()
        return super().execute(*args, **options)

    def _prepare_database(self) -> None:
        is_new_file = connection.vendor == "sqlite" and not connection.introspection.table_names()
        if is_new_file and new_database.create():
            return
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return
        is_new_file |= connection.vendor == "sqlite" and not executor.loader.applied_migrations
        if not (self.migrates or is_new_file):
            raise ImproperlyConfigured("The database is not up to date. Run `signoff migrate`.")
        call_command("migrate", verbosity=0, skip_checks=True)


def _refuse_bytes(arguments: Iterable[object]) -> None:
    """Python keeps an argument's undecodable bytes as lone surrogates, which only a file's name may hold."""
    for argument in arguments:
        if isinstance(argument, list | tuple):
            _refuse_bytes(argument)
        elif isinstance(argument, str) and storable(argument) != argument and not os.path.lexists(argument):
            raise Invalid(f"The argument {storable(argument)!r} is not text. Set the terminal to UTF-8, and retype it.")


def add_address(parser: CommandParser) -> None:
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: loopback only)")


def link_to(address: str) -> None:
    """Have this process's notifications link to its own server, unless the deployment has named its address."""
    if not os.environ.get("SIGNOFF_URL"):
        settings.SIGNOFF_URL = address


def find_member(tenant: str, name: str) -> Member:
    member = people.find_member(people.find_tenant(tenant).pk, name)
    if member is None:
        raise Missing(f"{name!r} is not a member of {tenant}. Add them with `signoff adduser`.")
    return member


def progress(items: Iterable[T], doing: str, unit: str = "rows") -> Iterable[T]:
    """A bar on standard error, once the work has lasted long enough to need one."""
    return tqdm(items, desc=doing, unit=f" {unit}", delay=0.5, mininterval=0.5, leave=False)


def printable(line: str) -> str:
    """A customer's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
