"""A throwaway moto server, and a session that can reach nothing else."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

from botocore.config import Config

from reconciler.errors import ReconError
from reconciler.targets.aws.session import Session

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


class _SandboxSession(Session):
    """It reads no profile, and gives each client the endpoint and keys, where no variable can override them."""

    def __init__(self, port: int, scratch_folder: str) -> None:
        unread = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
        super().__init__(settings={name: (None, None, value, None) for name, value in unread.items()})
        self.core.set_credentials("sandbox", "sandbox")
        self.scratch_folder = scratch_folder
        self._endpoint = f"http://127.0.0.1:{port}"

    def client(self, service: str, **options: Any) -> Any:
        options["config"] = options["config"].merge(Config(proxies={}))
        return super().client(service, **options, endpoint_url=self._endpoint)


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
            with TemporaryDirectory() as folder:
                yield _SandboxSession(int(port), folder)
        finally:
            server.kill()
