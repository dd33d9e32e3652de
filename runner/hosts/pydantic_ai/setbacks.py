"""A tool's ways of declining, which the journal keeps as refusals and gives back as Pydantic AI's own exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed

from runner import Refused

_RETRY = "The model was asked to try again: "
_APPROVAL = "It needs approval first."


class OutcomeUnknown(Exception):
    """The tool would have the model try again, though its first try may have worked."""


@contextmanager
def as_refusals(*, is_effect: bool) -> Iterator[None]:
    try:
        yield
    except ApprovalRequired as error:
        why = "; ".join(f"{name}: {value}" for name, value in (error.metadata or {}).items())
        raise Refused(f"{_APPROVAL} {why}".strip()) from None
    except (ModelRetry, ToolFailed) as error:
        if is_effect and _follows_silence(error):
            raise OutcomeUnknown(error.message) from error
        raise Refused(_RETRY + error.message if isinstance(error, ModelRetry) else error.message) from None


def restored(refusal: Refused) -> Exception:
    message = str(refusal)
    if message.startswith(_APPROVAL):
        why = message.removeprefix(_APPROVAL).strip()
        return ApprovalRequired({"why": why} if why else None)
    return ModelRetry(message.removeprefix(_RETRY)) if message.startswith(_RETRY) else ToolFailed(message)


def _follows_silence(error: BaseException | None) -> bool:
    """Pydantic AI turns a tool's timeout into `ModelRetry`, and many tools do the same with a lost connection."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        # By name, since each HTTP library has classes of its own.
        names = " ".join(kind.__name__ for kind in type(error).__mro__)
        if any(word in names for word in ("Timeout", "ConnectionError", "TransportError")):
            return True
        error = error.__cause__ or error.__context__
    return False
