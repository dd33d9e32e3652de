"""Signoff with its own settings on the rig's servers. The case's process becomes one of its callers."""

import os
from contextlib import contextmanager

import django
from django.core.management import call_command

from tests.benchmarks import graphs
from tests.support.product import Product

CAST = {"rosa": ["requester"], "fiona": ["finance"], "leo": ["finance_lead"], "lena": ["legal"], "otto": ["operator"]}


@contextmanager
def installed(rig):
    """Yields the product, with no process started, and its members by name."""
    loaded = ",".join(f"{graphs.__name__}:{name}" for name in graphs.ALL)
    with Product(rig.folder, DATABASE_URL=rig.database, REDIS_URL=rig.broker, SIGNOFF_GRAPHS=loaded) as product:
        os.environ.update(product.env, DJANGO_SETTINGS_MODULE="console.settings")
        django.setup()
        from django.contrib.auth.models import User

        from runner import people

        call_command("migrate", verbosity=0)
        users = {name: User.objects.create_user(name) for name in CAST}
        yield product, {name: people.add_member("shop", user, CAST[name])[0] for name, user in users.items()}
