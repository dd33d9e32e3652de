import pytest
from django.test import Client

from console.models import Token
from tests.support.shop import add_order


class ApiClient(Client):
    def generic(self, method, path, *args, **kwargs):
        return super().generic(method, f"/api/v1/{path}", *args, **kwargs)

    def post(self, path, data=None):
        return super().post(path, {} if data is None else data, content_type="application/json")


@pytest.fixture
def api(cast):
    """`api("fiona")` is the API as she sees it."""
    add_order("1001", "5000.00")
    return lambda name: ApiClient(headers={"Authorization": f"Bearer {Token.issue(getattr(cast, name))}"})


@pytest.fixture
def signed_in(cast):
    """`signed_in("fiona")` is her browser."""
    add_order("1001", "5000.00")

    def browser(name, **options):
        client = Client(**options)
        client.force_login(getattr(cast, name).user)
        return client

    return browser
