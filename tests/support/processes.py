"""A program that runs beside a test, with its output in a file."""

import os
import signal
import subprocess
from contextlib import suppress

from tests.support import forks, programs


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
            self.send(signal.SIGKILL)  # a new fork may not lead its group yet
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        return self.popen.wait(60)


class ForkedProcess(Process):
    def __init__(self, argv, env, log):
        self.log = log
        log.write_text("")
        self.popen = forks.Fork(argv, env, log.parent, stdout=log, stderr=log)
