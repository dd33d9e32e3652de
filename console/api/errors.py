"""JSON in and out, and every error in one shape."""

import json
import math
from decimal import Decimal
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Schema
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.renderers import JSONRenderer

from console import problems
from runner.errors import Invalid, SignoffError

DEEPEST = 64


class Problem(Schema):
    error: str
    message: str


def responses(success: dict[int, Any], *refusals: int) -> dict[int, Any]:
    return success | dict.fromkeys((401, 422, 429, 503, *refusals), Problem)


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            body = json.loads(request.body, parse_constant=_finite, parse_float=_finite)
        except RecursionError:
            body = None
        except (ValueError, ArithmeticError) as error:
            raise Invalid(f"The body is not JSON: {error}") from None
        else:
            if not isinstance(body, dict):
                raise Invalid("The body must be a JSON object.")
        if body is None or _is_too_deep(body):
            raise Invalid(f"The body is nested more than {DEEPEST} levels deep.")
        return body


class StrictRenderer(JSONRenderer):
    """A state may hold an infinite float, which JSON has no number for. It is given as text."""

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> Any:
        text = super().render(request, data, response_status=response_status)
        return json.dumps(json.loads(text, parse_constant=str)) if "Infinity" in text or "NaN" in text else text


def handle(api: NinjaAPI) -> None:
    @api.exception_handler(SignoffError)
    def refused(request: HttpRequest, error: SignoffError) -> HttpResponse:
        return problems.respond(request, error)

    @api.exception_handler(AuthenticationError)
    def unauthorized(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
        problem = SignoffError("Send a valid token as `Authorization: Bearer TOKEN`.", code="unauthorized")
        response = problems.respond(request, problem, 401)
        response["WWW-Authenticate"] = "Bearer"
        return response

    @api.exception_handler(ValidationError)
    def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
        return problems.respond(request, Invalid("; ".join(map(_described, error.errors))))

    @api.exception_handler(HttpError)
    def unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
        cause = error.__cause__
        return problems.respond(request, cause if isinstance(cause, SignoffError) else Invalid(str(error)))


def _described(problem: dict[str, Any]) -> str:
    source, *place = problem["loc"]
    name = ".".join(map(str, place[1:] if source == "body" else place[-1:])) or source
    return f"{name}: {'Unknown field' if problem['type'] == 'extra_forbidden' else problem['msg']}"


def _finite(text: str) -> float | Decimal:
    """A number that a float would round stays exact, so that an amount with too many places is seen to have them."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _is_too_deep(body: Any) -> bool:
    level = [body]
    for _ in range(DEEPEST):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
