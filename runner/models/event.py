from django.db import models

from runner.models.fields import ProseField
from runner.models.people import Tenant
from runner.models.run import Run, new_id


class Event(models.Model):
    """The outbox for programs: a run has paused or ended. It is written with that move, while webhooks are set.

    The runner sends nothing. Whoever does, as the console does, deletes the events that it has dealt with.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    epoch = models.BigIntegerField()  # the run's, which puts its events in order
    status = models.TextField()
    stop_reason = ProseField()
    created_at = models.DateTimeField()
