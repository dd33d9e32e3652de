"""Signoff as its users run it: real processes, started by its commands and reached over HTTP."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import psycopg

from tests.support import programs

ROOT = Path(__file__).parents[2]
SETTINGS = ("DJANGO_SETTINGS_MODULE", "DATABASE_URL", "SIGNOFF_SECRET_KEY")

# In one process, where `adduser` and `token` would take two for each person.
ADD_MEMBERS = """
from django.core.management import call_command
from io import StringIO
for name, roles in {roles!r}.items():
    call_command("adduser", name, *("--role=" + role for role in roles.split()), tenant={tenant!r}, stdout=StringIO())
    call_command("token", name, tenant={tenant!r})
"""


class Process:
    def __init__(self, command, env, log, user=None):
        self.log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                command,
                env=env,
                cwd=log.parent,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                user=user,
            )

    def output(self):
        return self.log.read_text()

    def wait_for(self, text):
        programs.eventually(lambda: text in self.output() or not self.is_alive(), what=text)
        assert text in self.output(), self.output()
        return self

    def is_alive(self):
        return self.popen.poll() is None

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        return self.popen.wait(60)

    def kill(self):
        """With any children."""
        if self.is_alive():
            os.killpg(self.popen.pid, signal.SIGKILL)
        return self.popen.wait(60)


class Api(httpx.Client):
    def items(self, path, **query):
        """Every item of a list, over all of its pages."""
        found, cursor = [], {}
        while True:
            page = self.get(path, params={"limit": 500, **query, **cursor}).raise_for_status().json()
            found += page["items"]
            if page["next"] is None:
                return found
            cursor = {"cursor": page["next"]}

    def start(self, graph, input, **options):
        return self.post("runs", json={"graph": graph, "input": input, **options}).raise_for_status().json()["id"]

    def run(self, run_id):
        return self.get(f"runs/{run_id}").raise_for_status().json()

    def wait_for(self, run_id, *statuses):
        return programs.eventually(lambda: (run := self.run(run_id))["status"] in statuses and run, what=statuses)

    def decide(self, ticket, decision="approve", **more):
        body = {"decision": decision, "resume_token": ticket["resume_token"], **more}
        return self.post(f"tickets/{ticket['id']}/decision", json=body)


class Product:
    """One installation, in `folder`. Leaving it kills whatever it started."""

    def __init__(self, folder, **env):
        self.folder, self.port, self.processes, self.clients = folder, programs.free_port(), [], []
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if name not in SETTINGS}
        self.env = inherited | {"SIGNOFF_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT), **env}

    def command(self, *words, stdin="", check=True, **env):
        command = [sys.executable, str(ROOT / "manage.py"), *map(str, words)]
        done = subprocess.run(command, env=self.env | env, cwd=self.folder, input=stdin, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def spawn(self, *words, program=ROOT / "manage.py", **env):
        log = self.folder / f"{words[0]}-{len(self.processes)}.log"
        self.processes.append(Process([sys.executable, str(program), *map(str, words)], self.env | env, log))
        return self.processes[-1]

    def serve(self, command="serve", **env):
        return self.spawn(command, "--port", self.port, **env).wait_for("is serving at")

    def worker(self, *words, **env):
        return self.spawn("worker", *words, **env).wait_for("Worker is running")

    def members(self, tenant="shop", **roles):
        """Add people, or give them more roles, and return the API as each of them sees it."""
        tokens = self.command("shell", "-v0", "-c", ADD_MEMBERS.format(tenant=tenant, roles=roles)).stdout.split()
        return [self.api(token) for token in tokens]

    def api(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.clients.append(Api(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False))
        return self.clients[-1]

    def query(self, sql):
        url = self.env.get("DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.folder / "home/signoff.db")) as database:
            rows = database.execute(sql).fetchall()
            database.commit()
            return rows

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        for process in self.processes:
            process.kill()
