from django.http import HttpRequest
from ninja.security import HttpBearer

from console.models import Token
from runner import people
from runner.models import Member


class Request(HttpRequest):
    auth: Member


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Member | None:
        return people.members().filter(tokens__digest=Token.digest_of(token)).first()
