from django.http import HttpRequest
from ninja.security import HttpBearer

from console.staff import tokens
from runner.models import Member


class Request(HttpRequest):
    auth: Member


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Member | None:
        return tokens.bearer(token)
