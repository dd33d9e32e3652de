"""Saying no: as JSON under /api/, and as a page elsewhere."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from runner.errors import Conflict, Forbidden, Invalid, Missing, SignoffError, TooLarge

STATUSES = {Forbidden: 403, Missing: 404, Conflict: 409, TooLarge: 413, Invalid: 422}
HEADINGS = {403: "You cannot do that", 404: "Not found", 413: "That is too large", 500: "Something went wrong"}


def status_of(error: SignoffError) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)


def respond(request: HttpRequest, error: SignoffError, status: int | None = None) -> HttpResponse:
    status = status or status_of(error)
    if request.path.startswith("/api/"):
        return JsonResponse({"error": error.code, "message": error.message}, status=status)
    context = {"heading": HEADINGS.get(status, "That did not work"), "message": error.message}
    return render(request, "problem.html", context, status=status)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, Missing("There is nothing at this address."))


def server_error(request: HttpRequest) -> HttpResponse:
    message = "The server could not finish this request, and has logged why. Check whether it took effect."
    return respond(request, SignoffError(message, code="server_error"))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return respond(request, Forbidden("The form is out of date, so nothing was done. Reload the page and try again."))
