"""The HTTP API. A route parses, calls one verb of `runner`, and returns."""

from functools import lru_cache
from typing import Any

from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema

from console import plugins
from console.api import attachments, calls, errors, runs, schedules, switches, tickets
from console.api.auth import bearer_token


class Api(NinjaAPI):
    def get_openapi_schema(
        self, *, path_prefix: str | None = None, path_params: dict[str, Any] | None = None
    ) -> OpenAPISchema:
        return _schema(self.get_root_path(path_params or {}) if path_prefix is None else path_prefix)


@lru_cache(maxsize=1)
def _schema(path_prefix: str) -> OpenAPISchema:
    """Made once, since anyone may ask for it and it is slow to make."""
    return NinjaAPI.get_openapi_schema(api, path_prefix=path_prefix)


api = Api(
    title="Signoff",
    version="1",
    description="Start runs, read their traces and decide their tickets. Get a token with `signoff token`.",
    auth=bearer_token,
    parser=errors.StrictParser(),
    renderer=errors.StrictRenderer(),
)
errors.handle(api)
api.add_router("", runs.router, tags=["runs"])
api.add_router("", attachments.router, tags=["attachments"])
api.add_router("", tickets.router, tags=["tickets"])
api.add_router("", calls.router, tags=["calls"])
api.add_router("", switches.router, tags=["switches"])
api.add_router("", schedules.router, tags=["schedules"])
for app in plugins.installed():
    for router in app.api_routers():
        api.add_router("", router, tags=[app.label])
