from django.apps import AppConfig


class RefundConfig(AppConfig):
    name = "runner.workflows.refund"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from runner.workflows.refund.drafting import model

        if name := model.configured():
            model.require_usable(name)  # or a slip in the name would quietly hand every draft to the template
