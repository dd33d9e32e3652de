from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from runner import staffing
from tests.support.programs import eventually
from tests.support.shop import add_order, ask, decide, open_ticket

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock.")
CHANGES = {
    "grant": lambda cast: staffing.change_roles(cast.fiona, grant=["operator"], by=cast.ada),
    "revoke": lambda cast: staffing.change_roles(cast.fiona, revoke=["finance"], by=cast.ada),
    "add": lambda cast: staffing.add("shop", cast.fiona.user, ["operator"], by=staffing.COMMAND_LINE),
    "remove": lambda cast: staffing.remove(cast.fiona, by=cast.ada),
}


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
        return cursor.fetchone()[0]


@pytest.mark.parametrize(("change", "counts"), [("grant", True), ("revoke", False), ("add", True), ("remove", False)])
def test_a_member_is_changed_while_their_signature_commits(transactional_db, cast, change, counts):
    add_order(amount="5000.00")
    run = ask("2000")

    def meanwhile():
        try:
            CHANGES[change](cast)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            decide(run, "fiona")
            changed = pool.submit(meanwhile)
            eventually(someone_waits_for_a_lock)
        changed.result()
    assert [signature.counts for signature in open_ticket(run).signatures.all()] == [counts]


def test_a_process_that_freezes_while_it_takes_a_role_away_holds_the_runs_only_for_a_lease(cast, settings):
    settings.SIGNOFF_LEASE_SECONDS = 77
    CHANGES["revoke"](cast)
    with connection.cursor() as cursor:
        assert cursor.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("77s",)
