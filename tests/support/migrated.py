"""Databases that `signoff migrate` has made. It runs once for each kind, and every test gets a copy."""

import fcntl
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tests.support import programs
from tests.support.product import ROOT, Product


def fingerprint():
    """Of all that decides what `signoff migrate` makes, so that a later run of the tests can take the same copies."""
    ours = [path for package in ("runner", "console") for path in sorted((ROOT / package).rglob("migrations/*.py"))]
    theirs = [version(name) for name in ("django", "django-allauth", "django-axes")]
    read = [(path.name, path.read_bytes()) for path in (*ours, ROOT / "console/settings.py", Path(__file__))]
    return sha256(repr([read, theirs, sqlite3.sqlite_version]).encode()).hexdigest()[:16]


class Migrated:
    """Several processes may share the `folder`, which keeps the originals."""

    def __init__(self, folder):
        self.folder, self.servers = folder, set()

    def sqlite(self, path):
        def make(product, original):
            product.command("migrate")
            with closing(sqlite3.connect(product.folder / "home/signoff.db")) as database:
                database.execute("VACUUM INTO ?", [str(original)])

        path.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(self._original("migrated.db", make), path)
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode=WAL")  # as the product leaves it

    def postgres(self, server, name=None):
        """The address of a new database on that server."""

        def make(product, original):
            product.command("migrate", DATABASE_URL=(url := server.new_database()))
            _run("pg_dump", "--file", original, url)

        if server not in self.servers:
            dump = self._original(f"migrated-{server.version}.sql", make)
            _run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", dump, server.new_database("migrated"))
            self.servers.add(server)
        return server.new_database(name, template="migrated")

    def _original(self, name, make):
        original = self.folder / name
        with (self.folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not original.exists():
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch, Product(Path(scratch)) as product:
                    make(product, product.folder / name)
                    (product.folder / name).rename(original)
        return original


def _run(program, *words):
    done = subprocess.run([programs.postgres(program), *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
