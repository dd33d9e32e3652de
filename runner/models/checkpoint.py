from django.db import models

from runner.models.fields import JsonField
from runner.models.run import Run


class Checkpoint(models.Model):
    """A run's state and position at a node boundary. Step 0 holds its input."""

    pk = models.CompositePrimaryKey("run_id", "step")
    run = models.ForeignKey(Run, models.CASCADE, related_name="checkpoints", db_index=False, db_constraint=False)
    step = models.IntegerField()
    changes = JsonField()  # since the step before: see runner.graph.changes
    snapshot = JsonField(null=True)  # the whole state, now and then, so that reading never replays a long history
    position = JsonField()
    versions = JsonField()
    created_at = models.DateTimeField()

    class Meta:
        indexes = [
            # Read by checkpoints.read.
            models.Index(name="checkpoint_snapshot", fields=["run", "step"], condition=models.Q(snapshot__isnull=False))
        ]
