from django.db import models

from runner.models.fields import ProseField
from runner.models.people import Tenant
from runner.models.run import Run


class Switch(models.Model):
    """A graph, node, route or tool that is switched off. Whatever has no row is on."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    target = models.TextField()
    reason = ProseField()
    set_by = ProseField()
    set_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(name="switch_once", fields=["tenant", "target"])]


class Vouched(models.Model):
    """A run that was open at a restore, and that the provider's records show to have done nothing since the backup."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="vouched")
