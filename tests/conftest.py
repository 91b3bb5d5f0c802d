"""The fixtures that every test shares. Each xdist worker has servers of its own."""

import gc
import os
from contextlib import ExitStack, closing, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from support import clients
from support.aws import Aws
from support.cli import Recon
from support.consul import Consul
from support.environment import isolate
from support.terraform import Terraform
from support.tools import MissingToolError, search_path

MISSING = "not installed: "

isolate()

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=20_000, derandomize=False)
settings.load_profile("quick")  # --hypothesis-profile=long fuzzes for a while


@contextmanager
def skipping_without_tools():
    try:
        yield
    except MissingToolError as error:
        pytest.skip(f"{MISSING}{error}")


def export(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def aws_server():
    with closing(Aws()) as server:
        yield server


@pytest.fixture
def aws(aws_server, monkeypatch):
    """An empty account, which the environment points at."""
    aws_server.reset()
    export(monkeypatch, aws_server.environment)
    monkeypatch.setattr("reconciler.targets.aws.session.make_client", clients.make_client)
    return aws_server


@pytest.fixture
def start_consul(tmp_path_factory, monkeypatch):
    """Starts an agent, with `tls=True` and `verify_clients=True` if asked, and points the environment at it."""

    def start(**options):
        with skipping_without_tools():
            agent = agents.enter_context(closing(Consul(tmp_path_factory.mktemp("consul"), **options)))
        export(monkeypatch, {**agent.environment, "PATH": search_path()})  # --sandbox looks for `consul` there
        return agent

    with ExitStack() as agents:
        yield start


@pytest.fixture
def consul(start_consul):
    return start_consul()


@pytest.fixture(scope="session")
def terraform(tmp_path_factory):
    with skipping_without_tools():
        return Terraform(tmp_path_factory.mktemp("terraform"))


@pytest.fixture
def recon():
    with closing(Recon()) as command:
        yield command


def pytest_collection_modifyitems(items):
    """Terraform spends minutes in fixed waits, so its tests start early, spread among the workers."""
    gc.freeze()
    gc.set_threshold(100_000)
    slow = [item for item in items if "terraform" in item.fixturenames]
    rest = [item for item in items if item not in slow]
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    items[:] = [item for n in range(workers) for item in (*slow[n::workers], *rest[n::workers])]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))


def fail_skips_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI", "").lower() in ("true", "1"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip. {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])]
    if tools := [reason.partition(MISSING)[2] for reason in reasons if MISSING in reason]:
        terminalreporter.write_line(
            f"Skipped {len(tools)} tests; {MISSING}{'; '.join(sorted(set(tools)))}", yellow=True
        )
