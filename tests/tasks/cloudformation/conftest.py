import boto3
import pytest

from reconciler.tasks import Stack
from support.stacks import Stacks


@pytest.fixture(scope="session")
def shared_session():
    return boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing")


@pytest.fixture
def stacks(aws, recon, tmp_path, monkeypatch, shared_session):
    """For speed, service models load once, and no other service is searched for leftovers."""
    monkeypatch.setattr("reconciler.targets.aws.session.open_session", lambda settings: shared_session)
    monkeypatch.setattr("reconciler.engine.planner.all_kinds", lambda: [Stack])
    return Stacks(aws, recon, tmp_path)
