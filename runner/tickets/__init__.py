"""Tickets: opening them, deciding them, and spending the approvals that they become."""

from runner.tickets.deciding import decide

__all__ = ["decide"]
