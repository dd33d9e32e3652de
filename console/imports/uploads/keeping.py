"""Storing an uploaded file, and letting it go."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from tempfile import TemporaryFile
from typing import IO

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from console.imports import limits
from console.models import Stage, Upload, UploadPart
from runner.models import Member
from runner.store import clock

KEPT_FOR = timedelta(days=7)
MOST_UNSTARTED = 10  # for each member


@transaction.atomic
def keep(member: Member, graph: str, file: UploadedFile) -> Upload:
    if (size := file.size or 0) > limits.MOST_BYTES:
        raise limits.too_many_bytes()
    now = clock.now()
    upload = member.uploads.create(graph=graph, name=file.name or "", size=size, created_at=now, moved_at=now)
    for offset in range(0, size, limits.MB):
        upload.parts.create(reading=UploadPart.FILE, offset=offset, data=file.read(limits.MB))
    unstarted = member.uploads.filter(stage__in=[Stage.READING, Stage.PREVIEW])
    oldest = list(unstarted.order_by("-moved_at").values_list("pk", flat=True)[MOST_UNSTARTED:])
    unstarted.filter(pk__in=oldest).only("pk").delete()
    return upload


@contextmanager
def opened(upload: Upload) -> Iterator[IO[bytes]]:
    pieces = upload.parts.filter(reading=UploadPart.FILE)
    with TemporaryFile() as file:
        for offset in range(0, upload.size, limits.MB):
            file.writelines(pieces.filter(offset=offset).values_list("data", flat=True))
        yield file


def forget_old() -> None:
    """One that is starting stays, however long the servers were off: someone was told that it would carry on."""
    old = Upload.objects.filter(moved_at__lt=clock.now() - KEPT_FOR).exclude(stage=Stage.STARTING)
    old.only("pk").delete()
