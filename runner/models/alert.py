from django.db import models

from runner.models.fields import ProseField
from runner.models.people import Tenant
from runner.models.run import Run


class Alert(models.Model):
    """Something about a run that its operators, and perhaps the people who signed for it, must hear of."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, related_name="alerts")
    kind = ProseField()
    message = ProseField()
    for_signers = models.BooleanField(default=False)
    created_at = models.DateTimeField()
    settled_at = models.DateTimeField(null=True)  # when an operator said that it was dealt with

    class Meta:
        ordering = ["id"]
