"""Exporting stored traces over OTLP/HTTP. `shaping` and `sending` need the `otel` extra."""
