"""What the LangGraph checkpointer stores. The tables exist with or without LangGraph."""

from django.db import models

from runner.models import Run
from runner.models.fields import JsonField


class Serialized(models.Model):
    """Something of LangGraph's, in the form that its serializer gave it."""

    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")  # whose erasure takes this too
    thread = models.TextField()
    namespace = models.TextField()  # empty, but in a subgraph
    format = models.TextField()
    data = models.BinaryField()

    class Meta:
        abstract = True


class LangGraphCheckpoint(Serialized):
    checkpoint_id = models.TextField()
    parent_id = models.TextField(default="")
    metadata = JsonField()
    is_inherited = models.BooleanField(default=False)  # copied from the run before, in the same thread

    class Meta:
        constraints = [
            models.UniqueConstraint(name="langgraph_checkpoint_once", fields=["thread", "namespace", "checkpoint_id"])
        ]
        # Read for the latest. LangGraph's own ids follow each worker's clock, which may be behind the last one's.
        indexes = [models.Index(name="langgraph_checkpoint_latest", fields=["thread", "namespace", "id"])]


class LangGraphValue(Serialized):
    """One version of one channel, shared by all the checkpoints in which it did not change."""

    version = models.TextField()  # the channel's name and its version

    class Meta:
        constraints = [models.UniqueConstraint(name="langgraph_value_once", fields=["thread", "namespace", "version"])]


class LangGraphWrite(Serialized):
    """One thing that a node left after a checkpoint: part of its update, its interrupts or their answers."""

    checkpoint_id = models.TextField()
    task_id = models.TextField()
    task_path = models.TextField()
    slot = models.IntegerField()
    channel = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="langgraph_write_once", fields=["thread", "namespace", "checkpoint_id", "task_id", "slot"]
            )
        ]
