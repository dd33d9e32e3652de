"""The recommendation that a reviewer reads. It is only ever text: nothing is parsed out of it."""

from runner.workflows.refund.drafting.brief import INTENTS, Brief
from runner.workflows.refund.drafting.drafter import budget, versions, write
from runner.workflows.refund.drafting.model import ask_model
from runner.workflows.refund.drafting.template import from_template, write_draft
from runner.workflows.refund.drafting.wording import problems

__all__ = ["INTENTS", "Brief", "ask_model", "budget", "from_template", "problems", "versions", "write", "write_draft"]
