"""Cutting the release gate's process off from the installation that its environment describes."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from django.conf import settings

from console.environment import SQLITE

# By how their names start.
DROPPED = (
    "REDIS_URL",
    "EMAIL_URL",
    "SIGNOFF_MODEL",
    "SIGNOFF_SECRET_KEY",
    "SIGNOFF_CHAT_",
    "SIGNOFF_WEBHOOK",
    "STRIPE_",
    "OTEL_",
)


@contextmanager
def isolating() -> Iterator[None]:
    """Import the settings inside this, before Django is set up."""
    folder = tempfile.mkdtemp(prefix="signoff-gate-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name in [name for name in os.environ if name.startswith(DROPPED)]:
        del os.environ[name]
    os.environ.update(SIGNOFF_HOME=folder, DATABASE_URL=f"sqlite:///{quote(folder)}/default.db")
    yield
    # Someone's own settings module may name its servers without asking the environment.
    settings.DATABASES = {alias: _database(f"{folder}/{alias}.db") for alias in {"default", *settings.DATABASES}}
    settings.CACHES = {alias: {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"} for alias in settings.CACHES}
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
    settings.REDIS_URL = settings.SIGNOFF_MODEL = settings.SIGNOFF_OTLP_ENDPOINT = ""
    settings.SIGNOFF_CHAT, settings.SIGNOFF_WEBHOOKS = {}, []
    settings.SIGNOFF_ISOLATED = True


def is_isolated() -> bool:
    return getattr(settings, "SIGNOFF_ISOLATED", False)


def _database(path: str) -> dict[str, Any]:
    pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
    options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": pragmas}
    return {"ENGINE": SQLITE, "NAME": path, "OPTIONS": options}
