from secrets import token_hex

import pytest

from tests.durability.cluster import Cluster
from tests.support.programs import eventually


class Staged:
    """One run of the staged graph, as its test sees it."""

    def __init__(self, api, folder, **script):
        self.api, self.name = api, token_hex(4)
        self.path = folder / self.name
        self.id = api.start("staged", {"name": self.name, **script})

    def holder(self):
        """Wait for the run to reach its hold, and return its worker's process id."""
        eventually(self.path.with_suffix(".held").exists, what="the hold")
        return int(self.path.with_suffix(".held").read_text())

    def go(self):
        self.path.with_suffix(".go").touch()

    def ledger(self):
        return sorted(self.path.with_suffix(".ledger").read_text().split())

    def trace(self):
        return [f"{item['kind']}:{item['name']}" for item in self.api.items(f"runs/{self.id}/trace")]

    def ends(self):
        return self.api.wait_for(self.id, "done", "failed", "cancelled")

    def assert_did_everything_once(self):
        run = self.ends()
        assert (run["stop_reason"], run["state"]["results"]) == ("success", ["email sent", "letter sent", "paid"])
        assert self.ledger() == ["email", "letter", "model", "pay"]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("cluster"), migrated=migrated) as running:
        yield running


@pytest.fixture(scope="module")
def workers(cluster):
    cluster.start_workers()
    yield
    cluster.stop_workers()


@pytest.fixture
def stage(cluster):
    return lambda **script: Staged(cluster.rosa, cluster.folder, **script)
