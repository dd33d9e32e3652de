from typing import Any

from django.core.management import CommandParser

from console.management.base import SignoffCommand, find_member
from console.models import Token


class Command(SignoffCommand):
    help = "Print a new API token, which acts as this member. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--revoke", action="store_true", help="revoke all of the member's tokens instead")

    def handle(self, *args: Any, **options: Any) -> None:
        member = find_member(options["tenant"], options["name"])
        if options["revoke"]:
            count, _ = Token.objects.filter(member=member).delete()
            self.stdout.write(f"Tokens revoked: {count}")
        else:
            self.stdout.write(Token.issue(member))
