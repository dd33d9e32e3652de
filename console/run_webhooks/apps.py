from django.apps import AppConfig


class RunWebhooksConfig(AppConfig):
    name = "console.run_webhooks"
    default_auto_field = "django.db.models.BigAutoField"
