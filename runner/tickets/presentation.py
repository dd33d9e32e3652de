"""What a ticket's page asks of its tool. A tool's mistake here must not keep anyone from the ticket."""

import logging
import zlib
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from runner.errors import Invalid
from runner.graph.actions import Report
from runner.graph.encoding import ForForms
from runner.graph.rules import Deny
from runner.graph.tools import find_tool
from runner.models import Call, Ticket
from runner.models.call import CallStatus
from runner.models.run import Status
from runner.tickets import approvals, inputs, policy, rechecks, terms

logger = logging.getLogger("signoff.tickets")
ERASED_CARD = "auditing/_erased.html"
_TURN = "Not carried out yet. The provider takes only so many requests at a time. This goes when its turn comes."
_OTHERS = "Not carried out yet. It waits until the other tickets of the same request have been decided."


@dataclass(frozen=True)
class Progress:
    """What became of an approved action."""

    status: str  # pending, done, failed, held, unknown or unused
    word: str
    detail: str = ""

    @property
    def version(self) -> int:
        return zlib.crc32(ascii(self).encode())

    @property
    def may_change(self) -> bool:
        return self.status in ("pending", "held", "unknown")


def card(ticket: Ticket) -> tuple[str, dict[str, Any]]:
    """The tool's own template, if it has one, and today's figures for it."""
    if ticket.run.erased_at:
        return ERASED_CARD, {}
    tool = find_tool(ticket.call.source)
    if tool is None:
        return "", {}
    try:
        action = tool.restore(ticket.args)
        call = policy.handle(ticket.run, ticket.spent_by or ticket.call, action, approval=ticket)
        figures = tool.presenter(call, **action.args) if tool.presenter else {}
        assert isinstance(figures, Mapping)
        return tool.template, {"args": action.args, **figures}
    except Exception:
        logger.exception("`%s` could not present ticket %s", tool.name, ticket.pk)
        return "", {}


def editable_schema(ticket: Ticket) -> dict[str, Any]:
    """A JSON schema of the arguments that the rule lets a reviewer change."""
    tool = find_tool(ticket.call.source)
    types = tool.signature.types if tool else {}
    schemas, definitions = TypeAdapter.json_schemas(
        [(name, "validation", types[name]) for name in ticket.editable if name in types], schema_generator=ForForms
    )
    return definitions | {
        "properties": {name: part for (name, _), part in schemas.items()},
        "required": ticket.editable,
    }


def if_edited(ticket: Ticket, args: Mapping[str, object]) -> Ticket | None:
    """A copy of the ticket as this edit would leave it, which must not be saved. Raises if the edit is refused."""
    tool = find_tool(ticket.call.source)
    if tool is None or not args:
        return None
    action = tool.restore(tool.signature.store(**ticket.args | dict(args)))
    if action.digest == ticket.digest:
        return ticket
    inputs.check_edit(ticket, tool.restore(ticket.args), action)
    edited = copy(ticket)
    terms.set_action(edited, action)
    terms.reserve(edited, [])
    rechecks.apply_rule(edited, [])
    return edited


def first_label(ticket: Ticket) -> str:
    """The action as it was asked for, if a reviewer has edited it since."""
    if ticket.args == ticket.proposed_args or (tool := find_tool(ticket.call.source)) is None:
        return ""
    try:
        return terms.label(tool.restore(ticket.proposed_args))
    except Invalid:  # the tool has changed since
        return ""


def is_denied_by_what_waits(ticket: Ticket) -> bool:
    """Whether the rule refuses the action only once the approved actions that are still to be sent are counted."""
    tool = find_tool(ticket.call.source) if ticket.is_open and ticket.denial else None
    with suppress(Exception):  # `rechecks.apply_rule` has logged it
        if tool and (action := tool.restore(ticket.args)):
            return not isinstance(tool.verdict(policy.handle(ticket.run, ticket.call, action), action), Deny)
    return False


def progress(ticket: Ticket) -> Progress:
    run, call = ticket.run, ticket.spent_by
    if call and call.status == CallStatus.DONE:
        return _reported(ticket, call)
    if call and call.status in (CallStatus.UNKNOWN, CallStatus.IN_DOUBT):
        who = "An operator has been asked to check." if call.status == CallStatus.IN_DOUBT else "Checking with it now."
        if call.status == CallStatus.UNKNOWN and run.status == Status.HELD:
            who = "The request is held, and this is checked when it goes on."
        return Progress("unknown", "Not known yet", f"The provider's answer was lost. {who} It will not be done twice.")
    if call and call.status == CallStatus.FAILED:
        return Progress("failed", "Failed", "The provider kept turning it away, so nothing was done.")
    if call and call.status == CallStatus.REFUSED:
        return Progress("failed", "Failed", call.error)
    if ticket.void:
        return Progress("unused", "Not carried out", ticket.void)
    if run.status == Status.CANCELLED:
        return Progress("unused", "Not carried out", "The request was withdrawn or cancelled.")
    if run.status == Status.DONE:
        return Progress("done", "Finished", "The request ended without needing to carry this out.")
    if run.stop_reason == "switched_off":
        return Progress("held", "Held", "An operator has stopped this for now. It goes on when they allow it.")
    if run.status in (Status.HELD, Status.FAILED):
        return Progress("held", "Held", "It has not been carried out. An operator has been told.")
    lapsed = " This approval has run out meanwhile, and will be asked for again." * approvals.has_lapsed(ticket)
    if run.stop_reason == "rate_limit":
        return Progress("pending", "Waiting its turn", _TURN + lapsed)
    if call is None and run.stop_reason == "human_interrupt":
        return Progress("pending", "Waiting for others", _OTHERS + lapsed)
    if call and call.status == CallStatus.PENDING:
        return Progress("pending", "Queued", "The provider asked to be tried later. Nothing has been done yet.")
    return Progress("pending", "Queued", "It is about to be carried out.")


def _reported(ticket: Ticket, call: Call) -> Progress:
    tool = find_tool(call.source)
    if tool and tool.reporter and (call.scope or not ticket.run.erased_at):  # erasure keeps only scoped results
        try:
            handle = policy.handle(ticket.run, call, tool.restore(call.args))
            report = tool.reporter(handle, tool.signature.load_result(call.result))
            assert isinstance(report, Report)
            return Progress(report.status, report.word, report.detail)
        except Exception:
            logger.exception("`%s` could not report on call %s", tool.name, call.pk)
    return Progress("done", "Done", call.result if isinstance(call.result, str) and len(call.result) < 200 else "")
