from django.contrib.auth.views import LogoutView
from django.urls import include, path

from console import health
from console.api import api
from console.pages import accounts, inbox, runs, start, ticket

urlpatterns = [
    path("", accounts.home, name="home"),
    path("login", accounts.Login.as_view(), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("inbox", inbox.show, name="inbox"),
    path("tickets/<uuid:ticket_id>", ticket.show, name="ticket"),
    path("tickets/<uuid:ticket_id>/progress", ticket.progress, name="ticket_progress"),
    path("tickets/<uuid:ticket_id>/decision", ticket.decide, name="decide"),
    path("runs", runs.index, name="runs"),
    path("runs/new", start.form, name="start"),
    path("runs/<uuid:run_id>", runs.show, name="run"),
    path("import/", include("console.imports.urls")),
    path("webhooks/", include("console.webhooks")),
    path("healthz", health.alive),
    path("api/v1/", api.urls),
]
handler404 = "console.problems.not_found"
handler500 = "console.problems.server_error"
