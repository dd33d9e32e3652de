"""Django's settings for signing in."""

from typing import Any

APPS: list[str] = []
MIDDLEWARE: list[str] = []  # after all others
BUILTINS = ["console.signin.tags"]


def read(site: str) -> dict[str, Any]:
    """`site` is the deployment's own address."""
    return {
        "AUTHENTICATION_BACKENDS": ["django.contrib.auth.backends.ModelBackend", "console.demo.logins.DemoBackend"],
        "LOGIN_URL": "login",
        "LOGOUT_REDIRECT_URL": "login",
        "LOGIN_REDIRECT_URL": "home",
    }
