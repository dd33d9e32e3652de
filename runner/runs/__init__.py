"""Starting, cancelling and resuming runs. Each verb joins the caller's transaction."""

from runner.runs.operating import alert, cancel, resume
from runner.runs.starting import start, state

__all__ = ["alert", "cancel", "resume", "start", "state"]
