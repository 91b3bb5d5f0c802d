"""A throwaway moto server, and a session that can reach nothing else."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import boto3
import botocore.session

from reconciler.errors import ReconError

# It serves until its standard input closes, so it cannot outlive a recon that is killed.
_SERVER = """
import logging, sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

logging.disable()
moto, one_at_a_time = DomainDispatcherApplication(create_backend_app), threading.Lock()

def application(environ, start_response):
    with one_at_a_time:
        return list(moto(environ, start_response))

server = make_server("127.0.0.1", 0, application, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()
"""


class _SandboxSession(boto3.Session):
    """The endpoint and keys are given to each client, where no profile or variable can override them."""

    endpoint: str

    def client(self, *arguments: Any, config: Any, **options: Any) -> Any:  # type: ignore[override]
        direct = config.merge(type(config)(proxies={}))
        keys = {"aws_access_key_id": "sandbox", "aws_secret_access_key": "sandbox"}
        return super().client(*arguments, **options, **keys, endpoint_url=self.endpoint, config=direct)  # type: ignore[call-overload]


@contextmanager
def sandbox_session(account: str | None, needs_managed_policies: bool) -> Iterator[Any]:
    if not (find_spec("moto") and find_spec("flask")):
        raise ReconError("--sandbox needs moto", remedy="In recon's folder, run: pip install '.[sandbox]'")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MOTO_"))} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_ACCOUNT_ID": account or "123456789012",
        "MOTO_IAM_LOAD_MANAGED_POLICIES": str(needs_managed_policies).lower(),
    }
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVER], env=environment, start_new_session=True, **pipes
    ) as server:
        try:
            if not (port := server.stdout and server.stdout.readline().strip()):
                raise ReconError("the sandbox did not start", remedy="Check that `python -m moto.server` runs.")
            session = _SandboxSession(botocore_session=_without_profiles())
            session.endpoint = f"http://127.0.0.1:{int(port)}"
            yield session
        finally:
            server.kill()


def _without_profiles() -> Any:
    unread = {
        name: (None, None, default, None)
        for name, default in (("profile", None), ("config_file", os.devnull), ("credentials_file", os.devnull))
    }
    return botocore.session.Session(unread)
