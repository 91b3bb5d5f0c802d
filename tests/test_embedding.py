"""The library inside someone else's long-lived process."""

import gc
import threading

import boto3
import botocore.session
import pytest
from urllib3.connection import HTTPConnection

from reconciler import Deployment, ReconError
from reconciler.tasks import ConsulPolicy, SQSQueue


@pytest.fixture
def sockets(monkeypatch):
    """Every socket that HTTP clients open, while the garbage collector is off."""
    opened, connect = [], HTTPConnection._new_conn
    monkeypatch.setattr(HTTPConnection, "_new_conn", lambda self: opened.append(connect(self)) or opened[-1])
    gc.disable()
    yield opened
    gc.enable()


def test_no_call_leaves_a_socket_or_a_thread(aws, consul, sockets):
    queue, policy = SQSQueue(name="orders"), ConsulPolicy(name="read", rules='operator = "read"')
    deployment = Deployment(name="shop", tasks=[queue, policy], outputs={"url": queue.url}, session=boto3.Session())
    others = set(threading.enumerate())
    for call in (
        deployment.plan,
        lambda: deployment.plan().apply(),
        deployment.live_outputs,
        lambda: deployment.apply(destroy=True),
    ):
        call()
        for thread in set(threading.enumerate()) - others:
            if thread.name.startswith("recon"):
                thread.join(30)
                assert not thread.is_alive()
        ours = [each for each in sockets if each.fileno() >= 0 and f":{each.getpeername()[1]}" in aws.url + consul.url]
        assert sockets
        assert ours == []


@pytest.mark.parametrize("session", [boto3, botocore.session.Session(), "prod"])
def test_what_is_no_boto3_session_is_refused(session):
    with pytest.raises(ReconError, match=r"session: must be a boto3\.Session"):
        Deployment(name="shop", session=session).graph()
