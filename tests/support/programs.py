"""Finding the programs that some tests need. A test skips if one is missing or cannot do its job; under CI it fails."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest

# Arguments that a program accepts only if it can do what the tests ask of it. Any other is tried with --version.
TRIALS = {
    "curl": "--fail-with-body --version",  # since 7.76
    "jq": "-n IN(null)",  # since 1.6
    "redis-cli": "-e --version",  # since 6.2
    # The LibreSSL that macOS calls openssl makes no such certificate.
    "openssl": "req -x509 -newkey ed25519 -nodes -keyout key -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
}
# Compose is tried on a file, since some builds give their version as "dev". The condition came with 1.29.
COMPOSE_TRIAL = "services: {a: {image: a}, b: {image: b, depends_on: {a: {condition: service_completed_successfully}}}}"
POSTGRES_PROGRAMS = ("postgres", "initdb", "pg_ctl", "pg_dump", "pg_restore", "pg_isready", "psql")
OLDEST_POSTGRES = (14, 0)  # that Django supports
OLDEST_NODE = (20, 0)  # that MCP's client supports
NODE_FOLDER = Path(__file__).parents[1] / "node"
DEBIAN_POSTGRES = Path("/usr/lib/postgresql")
are_allowed = True  # conftest.py says, for each test: the README's command must need nothing but Python


def find(name, package):
    """The path of a program that has passed its trial."""
    path = shutil.which(name)
    if path is None:
        _give_up(f"Needs `{name}`", package)
    if _output(path, *TRIALS.get(name, "--version").split()) is None:
        _give_up(f"Needs a newer or working `{name}` than {path}", package)
    return path


def compose():
    """The words that start Compose. Docker's client is often installed without it."""
    for name, *words in (["docker-compose"], ["docker", "compose"]):
        if (path := shutil.which(name)) and _output(path, *words, "-f", "-", "config", stdin=COMPOSE_TRIAL):
            return [path, *words]
    return _give_up("Needs Compose 1.29 or later", "docker-compose")


def chromium():
    """The headless shell if there is one: the same engine, which opens a window at a fraction of the cost."""
    shell = shutil.which("chromium-headless-shell")
    return shell if shell and _output(shell, "--version") is not None else find("chromium", "chromium")


def node():
    """Node.js, provided that the packages of tests/node are installed."""
    path = find("node", "nodejs")
    if _version(_output(path, "--version")) < OLDEST_NODE:
        _give_up(f"Needs Node.js 20 or later, and {path} is older", "nodejs")
    if not (NODE_FOLDER / "node_modules/.package-lock.json").exists():
        _go_without("Needs MCP's clients and reference server: run `npm ci --ignore-scripts --prefix tests/node`.")
    return path


def postgres(name):
    """One of PostgreSQL's programs, all from one installation that has the server.

    A newer client may be installed beside it, whose dumps that server could not load.
    """
    debian = sorted(DEBIAN_POSTGRES.glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    on_path = [Path(path).resolve().parent for path in [shutil.which("postgres")] if path]
    user = "nobody" if os.geteuid() == 0 else None  # as the tests run the server, which refuses root
    for folder in (*debian, *on_path):
        is_whole = all((folder / program).exists() for program in POSTGRES_PROGRAMS)
        if is_whole and _version(_output(folder / "postgres", "--version", user=user)) >= OLDEST_POSTGRES:
            return str(folder / name)
    return _give_up("Needs the server and clients of PostgreSQL 14 or later", "postgresql")


def _output(*command, user=None, stdin=""):
    """What a command prints, or None if it fails."""
    _require_mark()
    return _trial(command, user, stdin)


def _require_mark():
    assert are_allowed, "A test that needs another program must have @pytest.mark.integration."


@cache
def _trial(command, user, stdin):
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, cwd=folder, user=user, input=stdin, capture_output=True, text=True, timeout=120
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
    return None if done.returncode else done.stdout


def _version(printed):
    return tuple(map(int, re.findall(r"\d+", printed or "")[:2]))


def _give_up(need, package):
    return _go_without(f"{need}: install {package} (on Debian or Ubuntu, `apt-get install {package}`).")


def _go_without(message):
    _require_mark()
    return pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, seconds=60, what=None, pause=None):
    """Wait for another process, and return what `condition` gave. The limit only ends a test that would hang.

    With no `pause` it asks less often the longer it waits, since each asking takes time from the process it awaits.
    """
    began = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise AssertionError(f"Gave up waiting for {what or condition}")
        time.sleep(pause or min(0.05 + waited / 8, 1))
    return result
