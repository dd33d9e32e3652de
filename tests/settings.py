"""The product's settings on a throwaway database, which conftest.py provides."""

import os

for name in list(os.environ):
    if name.startswith(("SIGNOFF_", "STRIPE_", "OTEL_")) or name in ("REDIS_URL", "EMAIL_URL"):
        del os.environ[name]
os.environ["SIGNOFF_SECRET_KEY"] = "only for tests"
os.environ["DATABASE_URL"] = {
    "sqlite": "sqlite:///unused",
    "postgresql": "postgresql://postgres@127.0.0.1/signoff",
}[os.environ.get("TEST_DATABASE", "sqlite")]

from console.settings import *  # noqa: E402, F403
from console.settings import DATABASES  # noqa: E402

DATABASES["default"]["CONN_MAX_AGE"] = 0  # or a tool's idle thread would keep the test database from being dropped
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
