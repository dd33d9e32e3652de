"""What a process needs before it can talk to Stripe: the SDK, and secrets that live only in its environment."""

import os
import re
from importlib.util import find_spec

_API_KEY = re.compile(r"[sr]k_(test|live)_[A-Za-z0-9_]+")
_QUOTED_SECRET = re.compile(r"([spr]k_(test|live)|whsec)_[\w*.]*")


class NotSetUp(Exception):
    """Its message says what to do, and never holds a secret."""


def require_sdk() -> None:
    if find_spec("stripe") is None:
        raise NotSetUp("Stripe's SDK is not installed. Run `pip install '.[stripe]'`.")


def secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise NotSetUp(f"The environment variable {variable} is not set.")


def api_key(variable: str) -> str:
    key = secret(variable)
    # Anything else would not say whether money is real, and an error about a malformed header would quote it.
    if not _API_KEY.fullmatch(key):
        raise NotSetUp(f"{variable} does not hold a Stripe secret or restricted key, which starts with sk_ or rk_.")
    return key


def is_test_key(key: str) -> bool:
    return key.startswith(("sk_test_", "rk_test_"))


def redact(text: str) -> str:
    """Stripe's errors quote both ends of the key that they were sent."""
    return _QUOTED_SECRET.sub("[key]", text)
