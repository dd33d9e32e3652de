"""The test database, real servers, and the cast: one shop's people, and a stranger from another."""

import gc
import os
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.contrib.auth.models import User

from runner import registry
from runner.models import Member, Role, Tenant
from runner.store import clock, wakeups
from tests.support import programs
from tests.support.migrated import Migrated, fingerprint
from tests.support.product import ForkedProduct, Product
from tests.support.servers import Postgres, Redis

CAST = {
    "rosa": ["requester"],
    "fiona": ["finance"],
    "frank": ["finance"],
    "leo": ["finance_lead"],
    "otto": ["operator"],
    "ada": ["admin"],
}
SLOW_FOLDERS = ["browser", "durability"]
INTEGRATION_FOLDERS = [*SLOW_FOLDERS, "deploying"]
ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgresql"

gc.set_threshold(50_000)  # collecting the tests imports thousands of modules, which are no garbage


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Under `-n`, tests that share servers stay in one process, and the slow ones go first so that none ends alone."""
    for item in items:
        if "db" in item.fixturenames and not item.get_closest_marker("django_db"):
            item.add_marker(pytest.mark.django_db)  # so that `-m django_db` finds all that touch the database
        if item.path.parent.name == "browser":
            item.add_marker(pytest.mark.xdist_group("browser"))
        elif "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        if item.path.parent.name in INTEGRATION_FOLDERS or {"postgres", "redis_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.integration)
    yield
    if hasattr(config, "workerinput"):
        items.sort(key=_turn)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    programs.are_allowed = ON_POSTGRES or item.path.parent.name == "benchmarks" or "integration" in item.keywords


def _turn(item):
    if item.path.parent.name in SLOW_FOLDERS:
        return SLOW_FOLDERS.index(item.path.parent.name)
    return len(SLOW_FOLDERS) + {"product", "new_product", "production"}.isdisjoint(item.fixturenames)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def migrated(pytestconfig):
    return Migrated(pytestconfig.cache.mkdir(f"migrated-{fingerprint()}"))


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Django takes the copy that the next fixture makes, and does not migrate its own."""
    return True


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, tmp_path_factory, migrated):
    database = settings.DATABASES["default"]
    if ON_POSTGRES:
        server = request.getfixturevalue("postgres")
        migrated.postgres(server, f"test_{database['NAME']}")
        database["PORT"] = server.port
    else:  # a file, since tools run in threads with connections of their own
        migrated.sqlite(path := tmp_path_factory.mktemp("sqlite") / "test.db")
        database["TEST"]["NAME"] = str(path)
        database["OPTIONS"]["init_command"] = (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA temp_store=MEMORY"
        )


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """A graph that one test registers is unknown to the next, and no in-process message outlives its test."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "_children", {})
    muted = wakeups.muted.set(True)
    yield
    wakeups.muted.reset(muted)


@pytest.fixture
def cast(db):
    """Made in bulk, since a thousand tests begin with it."""
    shop, other = Tenant.objects.bulk_create([Tenant(slug="shop"), Tenant(slug="other")])
    names = sorted({role for roles in CAST.values() for role in roles})
    roles = Role.objects.bulk_create(Role(tenant=tenant, name=name) for tenant in (shop, other) for name in names)
    held = {name: (shop, own) for name, own in CAST.items()} | {"stranger": (other, names)}
    users = User.objects.bulk_create(User(username=name, email=f"{name}@example.com", password="!") for name in held)
    members = Member.objects.bulk_create(Member(tenant=held[user.username][0], user=user) for user in users)
    Member.roles.through.objects.bulk_create(
        Member.roles.through(member=member, role=role)
        for member in members
        for role in roles
        if role.tenant == member.tenant and role.name in held[member.name][1]
    )
    return SimpleNamespace(**{member.name: member for member in members})


@pytest.fixture
def later():
    """`later(days=2)` moves this thread's clock on."""
    before = clock.shift.set(timedelta())
    yield lambda **span: clock.shift.set(clock.shift.get() + timedelta(**span))
    clock.shift.reset(before)


@pytest.fixture
def new_product(tmp_path):
    """An installation that has never run, each of whose commands starts a new interpreter."""
    with Product(tmp_path) as installed:
        yield installed


@pytest.fixture
def product(tmp_path, migrated):
    """A migrated installation with nothing but Python: SQLite and the in-process broker."""
    migrated.sqlite(tmp_path / "home/signoff.db")
    with ForkedProduct(tmp_path) as installed:
        yield installed


@pytest.fixture
def production(tmp_path, migrated, postgres, redis_server):
    """A migrated installation on PostgreSQL and Redis."""
    with ForkedProduct(tmp_path, DATABASE_URL=migrated.postgres(postgres), REDIS_URL=redis_server.url) as installed:
        yield installed
