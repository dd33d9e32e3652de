from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


class MonitoringConfig(AppConfig):
    name = "console.monitoring"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        if settings.SIGNOFF_OTLP_ENDPOINT:
            try:
                import opentelemetry.exporter.otlp.proto.http.trace_exporter  # noqa: F401
            except ImportError:
                raise ImproperlyConfigured(
                    "An OTLP endpoint is set, and exporting needs `pip install '.[otel]'`. "
                    "To go without, set OTEL_TRACES_EXPORTER=none."
                ) from None
