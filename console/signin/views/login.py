"""The first step of signing in."""

from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpResponse

from console.demo import logins
from console.signin import identities, sessions


class Login(LoginView):
    template_name = "signin/login.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        sessions.begin(self.request)
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        provider = identities.configured()
        demo = {"people": logins.PEOPLE, "password": logins.PASSWORD} if settings.SIGNOFF_DEMO else None
        return super().get_context_data(demo=demo, sso=provider and provider.name, **kwargs)
