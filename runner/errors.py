"""Why a request was turned down. The message is for the person who asked; nothing was changed."""

from pydantic import ValidationError


def kind_of(value: object) -> str:
    """For a message: "a list", "an int"."""
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


class SignoffError(Exception):
    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class Invalid(SignoffError, ValueError):
    """The input is wrong. `fields` says what is wrong with each field, where that is known."""

    code = "invalid"

    def __init__(self, message: str, *, code: str | None = None, fields: dict[str, str] | None = None) -> None:
        super().__init__(message, code=code)
        self.fields = fields or {}

    @classmethod
    def from_validation(cls, error: ValidationError, *, inside: str = "") -> "Invalid":
        fields: dict[str, str] = {}
        for problem in error.errors(include_url=False):
            place = ".".join(str(part) for part in (inside, *problem["loc"]) if part != "")
            cause = "Unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
            fields.setdefault(place, cause.removeprefix("Value error, "))
        message = "; ".join(f"{place}: {cause}" if place else cause for place, cause in fields.items())
        return cls(message, fields=fields)


class Forbidden(SignoffError):
    code = "forbidden"


class Missing(SignoffError):
    """No such thing. Another tenant's things get the same answer."""

    code = "not_found"


class Conflict(SignoffError):
    code = "conflict"


class TooLarge(SignoffError):
    code = "too_large"
