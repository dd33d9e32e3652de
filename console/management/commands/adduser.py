import getpass
import sys
from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandParser
from django.db import transaction

from console.management.base import SignoffCommand
from console.staff import accounts
from runner import staffing
from runner.errors import Invalid
from runner.staffing import COMMAND_LINE


class Command(SignoffCommand):
    help = "Add a member to a tenant, or give a member more roles. A new tenant or role is created."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--tenant", required=True)
        parser.add_argument(
            "--role", action="append", required=True, help="requester, operator, admin, or a reviewer role; repeatable"
        )
        parser.add_argument("--email")
        parser.add_argument("--password-stdin", action="store_true", help="read the password from standard input")

    def handle(self, *args: Any, **options: Any) -> None:
        user = User.objects.filter(username=options["name"]).first() or User(username=options["name"])
        is_new, old_email = user.pk is None, user.email
        if options["email"] is not None:
            user.email = options["email"]
        accounts.checked(user)
        if is_new and User.objects.filter(username=user.username).exists():  # checking has normalised the name
            raise Invalid(f"The name {user.username} is taken.")
        password = self._password(options["password_stdin"], is_new=is_new)
        if password or is_new:
            user.set_password(password)
        with transaction.atomic():
            user.save()
            member, created = staffing.add(options["tenant"], user, options["role"], by=COMMAND_LINE)
            accounts.drop_unsafe_tokens(member, by=COMMAND_LINE)
            for what, has_changed in (("email", user.email != old_email), ("password", password)):
                if has_changed and not is_new:
                    accounts.record_change(user, what, by=COMMAND_LINE)
        for thing in created:
            self.stdout.write(f"Created {thing}.")
        self.stdout.write(f"{user.username} is a member of {member.tenant}, as {', '.join(sorted(member.role_names))}.")
        if not user.has_usable_password():
            self.stdout.write("They have no password, so they can only use the API. Set one with --password-stdin.")

    def _password(self, from_stdin: bool, *, is_new: bool) -> str | None:
        if from_stdin:
            if password := sys.stdin.readline().rstrip("\r\n"):
                return password
            raise Invalid("--password-stdin was given, but standard input held no password.")
        if is_new and sys.stdin.isatty():
            password = getpass.getpass("Password (empty for API only): ")
            if password and getpass.getpass("Again: ") != password:
                raise Invalid("The two passwords differ.")
            return password or None
        return None
