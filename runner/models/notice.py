from django.db import models

from runner.models.alert import Alert
from runner.models.people import Tenant
from runner.models.ticket import Ticket


class NoticeKind(models.TextChoices):
    OPENED = "opened"
    EXPIRING = "expiring"
    ESCALATED = "escalated"
    ALERT = "alert"


class Notice(models.Model):
    """The outbox: news that people should hear, written with the change that it reports.

    The runner sends nothing. Whoever does, as the console does, deletes the notices that it has dealt with.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_constraint=False)
    kind = models.TextField(choices=NoticeKind)
    ticket = models.ForeignKey(Ticket, models.CASCADE, null=True, related_name="notices")
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="notices")
    created_at = models.DateTimeField()
    is_taken = models.BooleanField(default=False)  # only ever inside the transaction that deletes it
