from django.db import models

from runner.models.fields import JsonField, ProseField
from runner.models.people import Tenant


class AuditEntry(models.Model):
    """One thing that a person did."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    at = models.DateTimeField()
    actor = ProseField()
    action = models.TextField()
    run_id = models.UUIDField(null=True)
    detail = JsonField()
