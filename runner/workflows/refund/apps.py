from django.apps import AppConfig


class RefundConfig(AppConfig):
    name = "runner.workflows.refund"
    default_auto_field = "django.db.models.BigAutoField"
