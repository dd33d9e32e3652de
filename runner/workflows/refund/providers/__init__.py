"""Who pays a tenant's refunds."""

from runner.workflows.refund.models import ProviderChoice
from runner.workflows.refund.providers.base import Provider
from runner.workflows.refund.providers.sandbox import Sandbox


def for_tenant(tenant: str) -> Provider:
    choice = ProviderChoice.objects.filter(tenant__slug=tenant).first()
    if choice is None or choice.name == Sandbox.name:
        return Sandbox()
    raise LookupError(f"Tenant {tenant} is set to pay through {choice.name!r}, which is not a provider.")
