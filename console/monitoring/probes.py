"""What a load balancer asks. Anyone may, so the answers name no address, user or database."""

import logging
from functools import cache

from django.db import Error, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

logger = logging.getLogger("signoff.probes")


@never_cache
@require_safe
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@never_cache
@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    """The broker is not asked. Decisions are saved without it, so its outage must not take the console away too."""
    try:
        applied = MigrationRecorder(connection).applied_migrations()
    except Error as error:
        logger.warning("Not ready, since the database is away: %s", str(error).partition("\n")[0])
        return _unready("database_unreachable", "The database cannot be reached. The server's log says why.")
    if not _migrations() <= applied.keys():
        return _unready("not_migrated", "The database is not up to date. Run `signoff migrate`.")
    return JsonResponse({"status": "ok"})


def _unready(code: str, message: str) -> JsonResponse:
    return JsonResponse({"status": "unready", "error": code, "message": message}, status=503)


@cache
def _migrations() -> frozenset[tuple[str, str]]:
    return frozenset(MigrationLoader(None).graph.nodes)
