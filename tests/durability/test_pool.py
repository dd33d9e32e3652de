"""A worker with more runs than connections."""

from tests.durability.conftest import Staged
from tests.support.programs import eventually

RUNS, CONNECTIONS = 30, 2
OPEN = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pooled'"


def test_runs_that_wait_for_a_provider_hold_no_connection_and_outlive_a_restart(cluster, stage):
    cluster.stop_workers()
    url = f"{cluster.product.env['DATABASE_URL']}?application_name=pooled"
    options = ("--concurrency", RUNS, "--connections", CONNECTIONS)
    worker = cluster.product.worker(*options, DATABASE_URL=url, SIGNOFF_LEASE_SECONDS="3600")
    try:
        runs = [stage(hold="email") for _ in range(RUNS)]
        assert set(map(Staged.holder, runs)) == {worker.popen.pid}
        assert CONNECTIONS <= cluster.product.query(OPEN)[0][0] < RUNS / 2  # the rest are the sweeper's and the chores'

        cluster.postgres.stop()
        cluster.postgres.start()
        eventually(lambda: cluster.rosa.get("runs").is_success)
        for run in runs:
            run.go()
        for run in runs:
            run.assert_did_everything_once()
    finally:
        worker.kill()
