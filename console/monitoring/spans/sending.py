"""Handing spans to the OTLP exporter."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from uuid import UUID

from django.conf import settings
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from console.monitoring.spans import shaping
from runner.errors import Invalid
from runner.models import Run, TraceEntry


def send(entries: Sequence[TraceEntry]) -> bool:
    """Send the entries' spans in one request. False unless the receiver took it."""
    by_run: dict[UUID, list[TraceEntry]] = defaultdict(list)
    for entry in entries:
        by_run[entry.run_id].append(entry)
    runs = Run.objects.filter(pk__in=list(by_run), erased_at=None).select_related("tenant")
    spans = [span for run in runs for span in shaping.spans(run, by_run[run.pk])]
    return not spans or _exporter(settings.SIGNOFF_OTLP_ENDPOINT).export(spans) == SpanExportResult.SUCCESS


@lru_cache(maxsize=1)
def _exporter(endpoint: str) -> OTLPSpanExporter:
    """It reads the other OTEL_EXPORTER_OTLP_* variables itself."""
    if not endpoint:  # the library would fall back on an address of its own
        raise Invalid("There is nowhere to send spans. Set OTEL_EXPORTER_OTLP_ENDPOINT.")
    return OTLPSpanExporter(endpoint=endpoint)
