from django.apps import AppConfig


class HostsConfig(AppConfig):
    name = "runner.hosts"
    default_auto_field = "django.db.models.BigAutoField"
