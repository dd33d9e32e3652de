from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand, find_member
from console.signin import tokens
from runner.staffing import COMMAND_LINE


class Command(SignoffCommand):
    help = "Print a new API token, which acts as this member. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--label", default="Command line", help="what the console calls the token")
        parser.add_argument("--revoke", action="store_true", help="revoke all of the member's tokens instead")

    def handle(self, *args: Any, **options: Any) -> None:
        member = find_member(options["tenant"], options["name"])
        if options["revoke"]:
            count = tokens.revoke(member, None, by=COMMAND_LINE)
            self.stdout.write(f"Tokens revoked: {count}")
        else:
            self.stdout.write(tokens.issue(member, options["label"], by=COMMAND_LINE))
