from django.db import models

from runner.models.fields import ProseField
from runner.models.people import Tenant


class Switch(models.Model):
    """A graph, node, route or tool that is switched off. Whatever has no row is on."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    target = models.TextField()
    reason = ProseField()
    set_by = ProseField()
    set_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(name="switch_once", fields=["tenant", "target"])]
