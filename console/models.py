import hashlib
import secrets

from django.db import models

from runner.models import Member


class Token(models.Model):
    """An API token. Only its hash is kept."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="tokens")
    digest = models.TextField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    @classmethod
    def issue(cls, member: Member) -> str:
        secret = f"so_{secrets.token_urlsafe(32)}"
        cls.objects.create(member=member, digest=cls.digest_of(secret))
        return secret

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
