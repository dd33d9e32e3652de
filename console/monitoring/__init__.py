"""How an installation is doing: the Health page, probes, metrics, and traces as OpenTelemetry spans."""
