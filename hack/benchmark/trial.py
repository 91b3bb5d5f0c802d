"""One tool's run through one scenario, in a folder and against servers of its own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmark.contenders import CONTENDERS
from support.aws import Aws
from support.consul import Consul

METER = Path(__file__).with_name("meter.py")
# moto loads a service at its first call, which would be charged to the tool that makes it.
WARM_UP = {
    "autoscaling": "describe_auto_scaling_groups",
    "cloudformation": "describe_stacks",
    "ec2": "describe_vpcs",
    "elbv2": "describe_load_balancers",
    "events": "list_rules",
    "iam": "list_roles",
    "route53": "list_hosted_zones",
    "s3": "list_buckets",
    "sqs": "list_queues",
    "ssm": "describe_parameters",
    "sts": "get_caller_identity",
}


@dataclass
class Cost:
    wall: float
    cpu: float
    memory: float
    calls: float


class _FinishedError(Exception):
    """Every step that was asked for has its result."""


class Trial:
    def __init__(self, wanted, latency):
        self._wanted, self._latency = wanted, latency
        self._results = {}
        self._cleanup = ExitStack()
        self.wire = None

    def play(self, scenario, tool):
        """A Cost, or the reason for failing, for each wanted step."""
        with self._cleanup:
            self._cleanup.enter_context(patch.dict(os.environ))
            self.folder = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="recon-bench-")))
            try:
                self.tool = CONTENDERS[tool](self.folder)
                scenario(self)
            except _FinishedError:
                pass
            except Exception as error:
                return dict.fromkeys(self._wanted, f"{type(error).__name__}: {error}") | self._results
        return self._results

    def start_aws(self):
        aws = self._serve(Aws())
        for service, listing in WARM_UP.items():
            getattr(aws.client(service), listing)()
        return aws

    def start_consul(self):
        return self._serve(Consul(self.folder))

    def _serve(self, server):
        self._cleanup.enter_context(closing(server))
        os.environ.update(server.environment)
        self.wire = server.wire
        return server

    def prepare(self, command):
        """Run a command that later steps need, untimed and with no latency."""
        self._run(command, code=0, latency=0)

    def step(self, name, command, verify, *, code=0, needed=False):
        """Time a command. It counts only if `verify(output)` shows the work done.

        A step that later ones rely on is `needed`: it runs, untimed, even when its row was not asked for.
        """
        if name not in self._wanted:
            return self.prepare(command) if needed else None
        try:
            cost, output = self._run(command, code, self._latency)
            assert verify(output), f"{name} exited as it should, but did not do its work"
        except (AssertionError, FileNotFoundError) as error:
            if needed:
                raise
            cost = str(error)
        self._results[name] = cost
        if len(self._results) == len(self._wanted):
            raise _FinishedError
        return None

    def _run(self, command, code, latency):
        if self.wire:
            self.wire.clear()
            self.wire.latency = latency
        report, log = self.folder / "cost.report", self.folder / "output.log"
        with log.open("w") as output:
            subprocess.run(
                [sys.executable, "-IS", METER, report, *command],
                cwd=self.folder,
                env=self.tool.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                check=True,
            )
        cost, output = json.loads(report.read_text()), log.read_text()
        exited = cost.pop("code")
        assert exited == code, f"exited {exited}, not {code}: {' / '.join(output.splitlines()[-3:])}"
        return Cost(**cost, calls=len(self.wire.requests) if self.wire else 0), output
