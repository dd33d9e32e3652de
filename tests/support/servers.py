"""Throwaway PostgreSQL and Redis servers on loopback, from the installed programs."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support import programs


class Postgres:
    def __init__(self, *, fsync=False):
        initdb, self.pg_ctl = programs.postgres("initdb"), programs.postgres("pg_ctl")
        self.port, self.fsync = programs.free_port(), fsync
        self.folder = Path(tempfile.mkdtemp(prefix="signoff-postgres-"))
        self.user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.version = (self.folder / "data/PG_VERSION").read_text().strip()
        self.start()

    def start(self):
        options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' "
            f"-c max_connections=300 -c fsync={'on' if self.fsync else 'off'}"
        )
        self._run(self.pg_ctl, "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self, mode="immediate"):
        """By default as a crash would: no checkpoint, and recovery from the log at the next start."""
        self._run(self.pg_ctl, "-D", "data", "-w", "-m", mode, "stop")

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self, name=None, template="template1"):
        name = name or f"signoff_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class Redis:
    """It saves nothing, so stopping it loses every message."""

    def __init__(self, *options):
        self.options = options
        self.program, self.port = programs.find("redis-server", "redis-server"), programs.free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", "", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        programs.eventually(self._answers, what="Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def client(self):
        return redis.Redis(port=self.port, host="127.0.0.1", socket_timeout=5, retry=None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False
