"""Choosing who writes the draft: the model if it can, and otherwise the template."""

from decimal import Decimal

from django.conf import settings

from runner import Budget, CallFailed, Context, Refused
from runner.workflows.refund.drafting import model, prompt, wording
from runner.workflows.refund.drafting.brief import Brief
from runner.workflows.refund.drafting.template import write_draft
from runner.workflows.refund.state import Draft

TRIES = 2
DEFAULT_TOKENS = 50_000
DEFAULT_COST = Decimal("1.00")  # US dollars
CUT_OFF = "It was cut off before its end."


def write(ctx: Context, brief: Brief) -> Draft:
    """A draft that passes the wording check, whatever the model does."""
    name = model.configured()
    if not name:
        return ctx.run(write_draft(brief=brief))
    faults: list[str] = []
    for _ in range(TRIES):
        request = model.ask_model(model=name, instructions=prompt.INSTRUCTIONS, prompt=prompt.write(brief, faults))
        try:
            reply = ctx.run(request)
        except Refused:
            return _stand_in(ctx, brief, "The model's provider refused the request, so the template stood in.")
        except CallFailed:
            return _stand_in(ctx, brief, "The model did not answer, so the template stood in.")
        faults = wording.problems(reply.text, brief) + ([CUT_OFF] if reply.is_cut_off else [])
        if not faults:
            return Draft(text=reply.text, author=name)
    return _stand_in(ctx, brief, " ".join(["The model's draft was discarded, so the template stood in.", *faults]))


def versions() -> dict[str, str]:
    name = model.configured()
    return {"model": name, "prompt": prompt.VERSION} if name else {}


def budget() -> Budget:
    return Budget(
        tokens=getattr(settings, "SIGNOFF_BUDGET_TOKENS", None) or DEFAULT_TOKENS,
        cost=getattr(settings, "SIGNOFF_BUDGET_COST", None) or DEFAULT_COST,
    )


def _stand_in(ctx: Context, brief: Brief, note: str) -> Draft:
    return ctx.run(write_draft(brief=brief)).model_copy(update={"note": note})
