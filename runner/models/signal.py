from django.db import models
from django.db.models import Q

from runner.models.call import Call
from runner.models.fields import JsonField
from runner.models.run import Run


class Signal(models.Model):
    """News from outside for one run. It is kept until a `ctx.wait` of its name takes it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="signals", db_index=False)
    name = models.TextField()
    key = models.TextField(null=True)  # noqa: DJ001 - NULLs do not collide in the unique constraint
    payload = JsonField(null=True)
    digest = models.TextField()  # of the payload
    created_at = models.DateTimeField()
    taken_by = models.ForeignKey(Call, models.CASCADE, null=True, related_name="+", db_index=False)

    is_repeat = False  # runs.signal found this signal by its key, and stored nothing

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="signal_key_once", fields=["run", "name", "key"], condition=Q(key__isnull=False)
            )
        ]
        indexes = [
            # Read by signals.take, in the order of arrival.
            models.Index(name="signal_by_run", fields=["run", "name", "id"]),
            # Read when a run's calls are deleted.
            models.Index(name="signal_by_call", fields=["taken_by"], condition=Q(taken_by__isnull=False)),
        ]
