"""The real web server, told and not told that a proxy is in front of it. The test plays the proxy."""

import httpx
import pytest
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

from console import urls, wsgi
from console.serving.web import Web
from tests.support import programs

SITE = "signoff.example.com"
FORWARDED = {"X-Forwarded-For": "192.0.2.66, 192.0.2.7", "X-Forwarded-Proto": "https", "X-Forwarded-Host": SITE}


def echo(request):
    return JsonResponse([request.scheme, request.get_host().partition(":")[0], request.META["REMOTE_ADDR"]], safe=False)


urlpatterns = [path("echo", echo), *urls.urlpatterns]


@pytest.fixture
def serve(settings, monkeypatch, db):
    """`serve(...)` gives a function that makes one request."""
    settings.ROOT_URLCONF, settings.ALLOWED_HOSTS = __name__, [SITE, "127.0.0.1"]
    servers = []

    def start(**changes):
        for name, value in changes.items():
            setattr(settings, name, value)
        monkeypatch.setattr(wsgi, "application", get_wsgi_application())  # middleware reads its settings once
        servers.append(web := Web("127.0.0.1", 0))
        web.thread.start()
        return lambda path, headers: httpx.get(web.address + path, headers=headers, trust_env=False)

    yield start
    for web in servers:
        web.server.task_dispatcher.shutdown()
        programs.eventually(lambda web=web: not web.server.active_channels)
        web.server.trigger.pull_trigger(web.server.close)
        web.thread.join()


@pytest.mark.parametrize(
    ("proxy", "count", "seen"),
    [
        ("", 1, ["http", "127.0.0.1", "127.0.0.1"]),
        ("192.0.2.1", 1, ["http", "127.0.0.1", "127.0.0.1"]),
        ("127.0.0.1", 1, ["https", SITE, "192.0.2.7"]),  # what the client itself wrote before that is not believed
        ("*", 2, ["https", SITE, "192.0.2.66"]),
    ],
)
def test_forwarded_headers_count_only_from_the_named_proxy(serve, proxy, count, seen):
    get = serve(SIGNOFF_TRUSTED_PROXY=proxy, SIGNOFF_PROXY_COUNT=count)
    assert get("/echo", FORWARDED).json() == seen


def test_a_health_check_needs_no_host_name_and_all_else_does(serve):
    get = serve()
    assert get("/healthz", {"Host": "192.0.2.9:8000"}).status_code == 200
    for address in ("/login", "/api/v1/runs"):
        refusal = get(address, {"Host": "192.0.2.9:8000"})
        assert (refusal.status_code, "Set SIGNOFF_URL" in refusal.text) == (400, True)


def test_an_https_site_redirects_plain_visitors_but_no_health_check_and_never_loops(product):
    product.serve(SIGNOFF_URL=f"https://{SITE}", SIGNOFF_TRUSTED_PROXY="127.0.0.1")
    plain = FORWARDED | {"X-Forwarded-Proto": "http"}
    with httpx.Client(base_url=product.url, trust_env=False) as proxy:
        assert proxy.get("/login", headers=plain).headers["Location"] == f"https://{SITE}/login"
        assert proxy.get("/readyz", headers=plain).status_code == 200
        for headers in (FORWARDED, {"Host": SITE}):
            page = proxy.get("/login", headers=headers).raise_for_status()
            assert "max-age=31536000" in page.headers["Strict-Transport-Security"]
            assert "; Secure" in page.headers["Set-Cookie"]
            assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert "DEBUG" not in proxy.get("/nowhere", headers=FORWARDED).text
