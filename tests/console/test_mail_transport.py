"""How EMAIL_URL chooses between TLS from the first byte and STARTTLS."""

import ssl
import subprocess

import pytest

from console import environment
from tests.support import programs
from tests.support.fake_mail import FakeMail

SEND = "from django.core.mail import send_mail; send_mail('Hello', 'Text', None, ['ann@example.com'])"


@pytest.mark.parametrize(
    ("url", "port", "is_implicit", "upgrades"),
    [
        ("smtps://ann:secret@mail.example.com", 465, True, False),
        ("SMTPS://mail.example.com:2465", 2465, True, False),
        ("smtps://mail.example.com:587", 587, False, True),
        ("smtps://mail.example.com:2525?tls=true", 2525, False, True),
        ("submission://mail.example.com", 587, False, True),
        ("smtp://mail.example.com", 25, False, False),
    ],
)
def test_each_scheme_has_its_port_and_its_tls(monkeypatch, url, port, is_implicit, upgrades):
    monkeypatch.setenv("EMAIL_URL", url)
    mail = environment.mail()
    assert (mail["EMAIL_PORT"], mail["EMAIL_USE_SSL"], mail["EMAIL_USE_TLS"]) == (port, is_implicit, upgrades)


@pytest.mark.integration
def test_smtps_reaches_a_server_that_speaks_only_tls_once_its_certificate_is_trusted(product, tmp_path):
    make = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([programs.find("openssl", "openssl"), *make.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with FakeMail(tls) as server:
        untrusted = product.command("shell", "-c", SEND, check=False, **server.env)
        assert ("CERTIFICATE_VERIFY_FAILED" in untrusted.stderr, server.messages) == (True, [])
        product.command("shell", "-c", SEND, SSL_CERT_FILE=str(tmp_path / "cert"), **server.env)
        assert [message["Subject"] for message in server.to("ann@example.com")] == ["Hello"]
