from django.db import models
from django.db.models import Q

from runner.models.fields import JsonField, ProseField
from runner.models.people import Tenant


class AuditEntry(models.Model):
    """One thing that a person did, as a link of its tenant's hash chain: see runner.audit.chain."""

    # No constraint, whose check would wait for the tenant's row with the chain's lock in hand.
    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    number = models.BigIntegerField()  # from 1 in each tenant, with no gaps
    at = models.DateTimeField()
    actor = ProseField()
    action = models.TextField()
    run_id = models.UUIDField(null=True)
    detail = JsonField()
    content = JsonField(null=True)  # free text about the run, and a salt; both go when the run is erased
    content_digest = models.TextField(default="")  # stands for `content` in the hash
    hash = models.TextField()

    class Meta:
        # Even a writer that cannot see the latest entry cannot fork the chain.
        constraints = [models.UniqueConstraint(name="audit_number_once", fields=["tenant", "number"])]
        indexes = [
            # Read by the export and the page, for a period.
            models.Index(name="audit_by_time", fields=["tenant", "at"]),
            # Read by erasure, verification and the page.
            models.Index(name="audit_by_run", fields=["run_id", "number"], condition=Q(run_id__isnull=False)),
        ]

    @property
    def facts(self) -> dict[str, object]:
        """The detail, with whatever content has not been erased."""
        return {**self.detail, **(self.content["values"] if self.content else {})}

    @property
    def is_erased(self) -> bool:
        return bool(self.content_digest) and self.content is None
