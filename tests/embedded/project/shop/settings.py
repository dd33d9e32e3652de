"""Unlike the console's wherever a project may differ."""

import os
import sys

import dj_database_url

sys.modules["console"] = None  # importing it fails

SECRET_KEY = "only for tests"
DEBUG = True
TIME_ZONE = "Pacific/Auckland"
ROOT_URLCONF = "shop.urls"
AUTH_USER_MODEL = "accounts.Account"
DATABASES = {"default": dj_database_url.config() | {"ATOMIC_REQUESTS": True}}
CELERY_WORKER_CONCURRENCY = 2
CELERY_WORKER_MAX_TASKS_PER_CHILD = 1  # so that children are forked from a parent that is already sweeping
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "accounts"]

INSTALLED_APPS += ["runner"]
SIGNOFF_GRAPHS = ["shop.payouts:graph"]
CELERY_BROKER_URL = os.environ["REDIS_URL"]
