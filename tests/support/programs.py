"""Finding the programs that some tests need."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest


def find(name, package, *folders):
    """The program's path. Without it the test is skipped, or under CI fails."""
    for folder in folders:
        if (folder / name).exists():
            return str(folder / name)
    if path := shutil.which(name):
        return path
    message = f"Needs `{name}`: install {package} (on Debian or Ubuntu, `apt-get install {package}`)."
    return pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)


def postgres(name):
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    return find(name, "postgresql", *debian)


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
