from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "console.notifications"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from console.notifications import chat

        chat.check_settings()
