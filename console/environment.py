"""Reading settings from the environment. A bad value is reported under its variable's name."""

import ipaddress
import math
import os
import re
import secrets
import tempfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import dj_email_url
import kombu
import redis
from django.core.exceptions import ImproperlyConfigured

from console import postgres

SQLITE = "django.db.backends.sqlite3"
POSTGRESQL = "django.db.backends.postgresql"


def home() -> Path:
    folder = Path(os.environ.get("SIGNOFF_HOME") or ".signoff").expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"SIGNOFF_HOME: cannot use {folder}: {error.strerror}.") from None
    return folder


def secret_key() -> str:
    if key := os.environ.get("SIGNOFF_SECRET_KEY"):
        return key
    path = home() / "secret-key"
    try:
        if not path.exists():
            # Linked into place whole, so that processes which start together agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.link(draft.name, path)
        if key := path.read_text(errors="replace").strip():
            return key
        cause: str | None = "it is empty"
    except OSError as error:
        cause = error.strerror
    raise ImproperlyConfigured(f"Cannot use {path}: {cause}. Set SIGNOFF_SECRET_KEY, or another SIGNOFF_HOME.")


def database() -> dict[str, Any]:
    url = os.environ.get("DATABASE_URL")
    try:
        config = dict(dj_database_url.parse(url)) if url else {"ENGINE": SQLITE, "NAME": str(home() / "signoff.db")}
    except ValueError:
        config = {}
    if config.get("ENGINE") not in (SQLITE, POSTGRESQL) or config["NAME"] in ("", ":memory:"):
        raise ImproperlyConfigured("DATABASE_URL must look like postgresql://user:password@host:5432/name.")
    options: dict[str, Any] = postgres.OPTIONS
    if config["ENGINE"] == SQLITE:
        # A deferred transaction that reads and then writes fails at once under contention, whatever the timeout.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": pragmas}
        options["cached_statements"] = 1_000  # each savepoint has a new name, and would push out a run's statements
    given: Any = config.get("OPTIONS", {})
    return config | {"OPTIONS": options | given, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def url(name: str, default: str, *schemes: str) -> str:
    value = os.environ.get(name, "").rstrip("/")
    if not value:
        return default
    with suppress(ValueError):
        parts = urlsplit(value)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return value
    raise ImproperlyConfigured(f"{name} must be an address that starts with {' or '.join(f'{s}://' for s in schemes)}.")


def site() -> str:
    address = url("SIGNOFF_URL", "http://127.0.0.1:8000", "http", "https")
    parts = urlsplit(address)
    if parts.path or parts.query or parts.fragment or "@" in parts.netloc:
        raise ImproperlyConfigured("SIGNOFF_URL must be a host with no path, such as https://signoff.example.com.")
    return address


def proxy() -> str:
    """The trusted proxy's address, written as the server writes a peer's, since the two are compared as text."""
    if (given := text("SIGNOFF_TRUSTED_PROXY")) in ("", "*"):
        return given
    with suppress(ValueError):
        return str(ipaddress.ip_address(given))
    raise ImproperlyConfigured(f"SIGNOFF_TRUSTED_PROXY must be one IP address, or * for any, not {given!r}.")


def broker() -> str:
    if not (address := url("REDIS_URL", "", "redis", "rediss")):
        return ""
    with suppress(ValueError, TypeError, redis.RedisError):
        # Each of its two readers takes options that the other does not. Neither connects here.
        redis.ConnectionPool.from_url(address).make_connection()
        kombu.Connection(address)
        if (urlsplit(address).path.removeprefix("/") or "0").isdecimal():
            return address
    raise ImproperlyConfigured(
        "REDIS_URL must look like redis://:password@host:6379/0, with the password's punctuation percent-encoded. "
        "Only rediss:// takes options, and only those that start with ssl_."
    )


def seconds(name: str, default: float) -> float:
    with suppress(ValueError):
        value = float(os.environ.get(name) or default)
        if math.isfinite(value) and value > 0:
            return value
    raise ImproperlyConfigured(f"{name} must be a positive number of seconds, not {os.environ[name]!r}.")


def count(name: str) -> int | None:
    if not (given := text(name)):
        return None
    with suppress(ValueError):
        if (value := int(given)) > 0:
            return value
    raise ImproperlyConfigured(f"{name} must be a positive whole number, not {given!r}.")


def amount(name: str) -> Decimal | None:
    if not (given := text(name)):
        return None
    with suppress(ArithmeticError):
        if (value := Decimal(given)).is_finite() and value > 0:
            return value
    raise ImproperlyConfigured(f"{name} must be a positive number such as 0.50, not {given!r}.")


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def names(name: str) -> list[str]:
    return [part.strip() for part in os.environ.get(name, "").split(",") if part.strip()]


def family(prefix: str) -> dict[str, list[str]]:
    """The space-separated values of every variable that starts with `prefix`."""
    return {name: value.split() for name, value in os.environ.items() if name.startswith(prefix) and value.strip()}


def tenant_variable(prefix: str, tenant: str) -> str:
    """Empty if it can have none: `a-b` and `a_b` would share one, and a tenant must not hear another's news."""
    return "" if "_" in tenant else prefix + tenant.upper().replace("-", "_")


def mail() -> dict[str, Any]:
    address = url("EMAIL_URL", "console://", "smtp", "smtps", "submission")
    parts = urlsplit(address)
    try:
        # dj-email-url would take smtps for STARTTLS, which it is only on STARTTLS's own port, or with ?tls=true.
        config: dict[str, Any] = dj_email_url.parse(re.sub("(?i)^smtps:", "smtp:", address))
    except ValueError:
        raise ImproperlyConfigured("EMAIL_URL must look like submission://user:password@host:587.") from None
    if parts.scheme == "smtps":
        upgrades = config["EMAIL_USE_TLS"] or (parts.port == 587 and not config["EMAIL_USE_SSL"])
        port = parts.port or (587 if upgrades else 465)
        config |= {"EMAIL_PORT": port, "EMAIL_USE_TLS": upgrades, "EMAIL_USE_SSL": not upgrades}
    return {"DEFAULT_FROM_EMAIL": "signoff@localhost"} | config | {"EMAIL_TIMEOUT": config.get("EMAIL_TIMEOUT") or 20}


def choice(name: str, default: str, *others: str) -> str:
    """In lower case, however it was written."""
    value = text(name).lower() or default
    if value not in (default, *others):
        raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}, not {text(name)!r}.")
    return value


def otlp_endpoint() -> str:
    """Where spans go, by OpenTelemetry's own variables. Unlike its SDK, this has no default address."""
    if text("OTEL_SDK_DISABLED").lower() == "true" or text("OTEL_TRACES_EXPORTER").lower() == "none":
        return ""
    if url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", "http", "https"):
        endpoint = text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")  # as given, with any closing slash
    elif base := url("OTEL_EXPORTER_OTLP_ENDPOINT", "", "http", "https"):
        endpoint = f"{base}/v1/traces"
    else:
        return ""
    name = next(filter(text, ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"]), "OTEL_EXPORTER_OTLP_PROTOCOL")
    if text(name) not in ("", "http/protobuf"):
        raise ImproperlyConfigured(f"{name} must be http/protobuf. To export nothing, set OTEL_TRACES_EXPORTER=none.")
    return endpoint
