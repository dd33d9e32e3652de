"""Running a Python program in a process of its own without paying for its libraries' imports each time."""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")  # by the interpreter, so too early for a fork to have its own
SERVER_ENV = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
SERVER_ENV["PYTHONPATH"] = str(ROOT)


def can_have(env):
    return all(env.get(name) == SERVER_ENV.get(name) for name in {*env, *SERVER_ENV} if name.startswith(READ_AT_START))


class Fork:
    """Like `Popen([sys.executable, *argv], start_new_session=True)`, with paths for its standard streams."""

    def __init__(self, argv, env, cwd, *, stdout, stderr, stdin=os.devnull):
        self.args = argv
        self._process = _server().Process(target=_become, args=[argv, env, cwd, stdin, stdout, stderr], daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)


@cache
def _server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.support.preloaded"])
    with mock.patch.dict(os.environ, SERVER_ENV, clear=True):
        forkserver.ensure_running()
    return context


def _become(argv, env, cwd, stdin, stdout, stderr):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    appending = os.O_WRONLY | os.O_APPEND
    for number, (path, flags) in enumerate([(stdin, os.O_RDONLY), (stdout, appending), (stderr, appending)]):
        os.dup2(os.open(path, flags), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = argv
    sys.path.insert(0, str(Path(argv[0]).resolve().parent))
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
    finally:
        atexit._run_exitfuncs()  # multiprocessing ends its processes without them
