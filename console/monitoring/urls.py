from django.urls import path

from console.monitoring import health

urlpatterns = [path("healthz", health.alive)]
