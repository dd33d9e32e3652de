import os

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")

from shop.celery import app as celery_app

__all__ = ["celery_app"]
