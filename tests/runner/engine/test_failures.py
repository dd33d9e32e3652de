import pytest
from django.db import DatabaseError, connection, transaction

from runner.engine import failures


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("code", "is_outage"),
    [*((code, True) for code in ("25P03", "25006", "26000", "55P03", "57014", "57P01", "40P01")), ("23505", False)],
)
def test_a_session_that_the_server_ended_is_an_outage_and_not_the_run_s_error(code, is_outage):
    if connection.vendor != "postgresql":
        pytest.skip("These are PostgreSQL's codes. Run with TEST_DATABASE=postgresql.")
    with pytest.raises(DatabaseError) as caught, transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"DO $$ BEGIN RAISE EXCEPTION USING ERRCODE = '{code}'; END $$")
    assert failures.is_outage(caught.value) == is_outage
