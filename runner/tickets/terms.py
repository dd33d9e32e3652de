"""What a ticket says: its action, and the rule that its signatures must meet."""

import logging
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from runner import money
from runner.graph.actions import Action
from runner.graph.rules import Rule
from runner.models import Signature, Ticket

logger = logging.getLogger("signoff.tickets")


def set_action(ticket: Ticket, action: Action[Any]) -> None:
    args = action.args
    ticket.tool, ticket.args, ticket.digest = action.tool.name, action.stored, action.digest
    ticket.scope = action.tool.scope_of(action)
    ticket.label = _label(action)
    ticket.amount, ticket.currency = None, ""
    if type(args.get("amount")) in (Decimal, int, float):
        amount = Decimal(str(args["amount"]))
        if amount.is_finite() and amount.copy_abs() < money.LARGEST:
            ticket.amount, ticket.currency = amount, str(action.stored.get("currency", ""))


def set_rule(ticket: Ticket, rule: Rule) -> None:
    ticket.role, ticket.signers, ticket.including = rule.role, rule.signers, rule.including or ""
    ticket.editable, ticket.valid_for = list(rule.editable), rule.valid_for
    ticket.rule_version, ticket.rule_reason = str(rule.version), rule.reason


def rule_of(ticket: Ticket) -> Rule:
    return Rule(ticket.role, signers=ticket.signers, including=ticket.including or None)


def admits(rule: Rule, roles: Iterable[str]) -> bool:
    """Whether someone with these roles can give one of the rule's signatures."""
    return not {rule.role, rule.including}.isdisjoint(roles)


def is_met(rule: Rule, signatures: Iterable[Signature]) -> bool:
    counted = [signature for signature in signatures if signature.counts and admits(rule, signature.roles)]
    includes = rule.including is None or any(rule.including in signature.roles for signature in counted)
    return includes and len({signature.member_id for signature in counted}) >= rule.signers


def _label(action: Action[Any]) -> str:
    if action.tool.describer:
        try:
            return str(action.tool.describer(**action.args))
        except Exception:
            logger.exception("`%s` could not describe its action", action.tool.name)
    return action.tool.name.replace("_", " ").capitalize()
