"""Dumps of both databases as SQL, with the schema and the record of migrations as they were."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support import programs
from tests.support.product import ROOT, ForkedProduct

FOLDER = Path(__file__).with_name("dumps")
GRAPHS = ",".join(f"tests.compatibility.graphs:{name}" for name in ("native", "hosted", "agent", "paced", "batch"))


def installation(folder, postgres=None, billing=None):
    """With a `FakeBilling`, it has the gateway too."""
    url = postgres.new_database() if postgres else f"sqlite:///{folder}/signoff.db"
    product = ForkedProduct(folder, DATABASE_URL=url, SIGNOFF_GRAPHS=GRAPHS)
    if billing:
        product.env |= {"SIGNOFF_GRAPHS": f"{GRAPHS},tests.compatibility.gateway:graph", "BILLING_URL": billing.url}
    return product


def call(product, name):
    return product.command("shell", "-v0", "-c", f"from tests.compatibility import stored; stored.{name}()").stdout


def write(product, path):
    if path.name.endswith(".sqlite.sql"):
        with closing(sqlite3.connect(product.folder / "signoff.db")) as database:
            lines = list(database.iterdump())
    else:
        command = [programs.postgres("pg_dump"), "--no-owner", "--rows-per-insert=1000", product.env["DATABASE_URL"]]
        lines = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split("\n")
        lines = [line for line in lines if line and not line.startswith(("--", "\\", "SET transaction_timeout"))]
    script = "\n".join(lines).replace(f"{ROOT}/", "")  # a stored traceback names the checkout
    path.write_text(f"{script}\n", encoding="utf-8")


def load(product, path):
    execute(product, path.read_text(encoding="utf-8"))


def execute(product, script):
    if product.env["DATABASE_URL"].startswith("sqlite"):
        with closing(sqlite3.connect(product.folder / "signoff.db")) as database:
            database.executescript(script)
    else:
        with psycopg.connect(product.env["DATABASE_URL"]) as database:
            database.execute(script)
