"""Running the `recon` command, in this process or as a process of its own."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass

from click.testing import CliRunner

from reconciler import cli
from support import ROOT


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expect(self, code=0):
        assert self.code == code, f"recon exited {self.code}, not {code}:\n{self.out}\n{self.err}"
        return self


class Process(subprocess.Popen):
    def result(self, timeout=120):
        out, err = self.communicate(timeout=timeout)
        return Result(self.returncode, out, err)


class Recon:
    def __init__(self):
        self._processes = []

    def __call__(self, *arguments, stdin=None):
        with CliRunner().isolation(stdin) as (out, err, _):
            code = cli.run([str(argument) for argument in arguments])
            sys.stdout.flush()
            sys.stderr.flush()
            return Result(code, out.getvalue().decode(), err.getvalue().decode())

    def spawn(self, *arguments, env=None, **options):
        """Start a real process. `env` adds to the environment; other options are Popen's."""
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "reconciler", *map(str, arguments)]
        self._processes.append(Process(command, env=environment, text=True, **pipes | options))
        return self._processes[-1]

    def kill_at_write(self, wire, number, *arguments, after=False):
        """Run until the Nth write, and die just before or after it takes effect. The code is -9 if it got that far."""
        started = threading.Event()

        def kill():
            started.wait()
            process.kill()

        wire.at_write(number, kill, after=after, drop=True)
        process = self.spawn(*arguments)
        started.set()
        result = process.result()
        wire.settle()
        wire.cancel_write_hooks()
        return result

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
