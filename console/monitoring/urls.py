from django.urls import path

from console.monitoring import metrics, page, probes

urlpatterns = [
    path("health", page.show, name="health"),
    path("healthz", probes.alive, name="healthz"),
    path("readyz", probes.ready, name="readyz"),
    path("metrics", metrics.show, name="metrics"),
]
