"""Encrypting authenticators' secrets with a key that is not in the database."""

from base64 import urlsafe_b64encode

from allauth.mfa.adapter import DefaultMFAAdapter
from cryptography.fernet import Fernet, InvalidToken
from django.contrib.auth.models import User
from django.utils.crypto import salted_hmac

from runner.errors import Conflict

SALT = "console.signin.sealing"  # with any other, no stored secret could be read


def cipher(purpose: str) -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac(SALT, purpose, algorithm="sha256").digest()))


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return cipher("stored").encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        try:
            return cipher("stored").decrypt(encrypted_text).decode()
        except InvalidToken:
            raise Conflict(
                "Your codes cannot be checked, because SIGNOFF_SECRET_KEY has changed. Ask whoever runs Signoff to put"
                " it back, or to run `signoff unlock` with your name and --forget-totp."
            ) from None

    def get_totp_label(self, user: User) -> str:
        return user.username
