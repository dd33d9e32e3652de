"""What people did."""

from runner.graph.encoding import Json
from runner.models import AuditEntry, Member, Run
from runner.store import clock


def record(tenant_id: int, action: str, /, *, by: Member | str, run: Run | None = None, **detail: Json) -> None:
    """Call it last in the transaction that makes the change. `by` is text where no member acted: "command line"."""
    AuditEntry.objects.create(
        tenant_id=tenant_id, at=clock.now(), actor=str(by), action=action, run_id=run.pk if run else None, detail=detail
    )
