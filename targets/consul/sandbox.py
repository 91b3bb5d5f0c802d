"""A throwaway agent, and settings that can reach nothing else."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import urllib3

from reconciler.errors import ReconError
from reconciler.targets.consul.settings import ConsulSettings

# It stops the agent once its standard input closes, so that the agent cannot outlive a recon that is killed.
_KEEPER = """
import os, subprocess, sys, threading
agent = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), agent.kill()), daemon=True).start()
agent.wait()
"""
_START_SECONDS = 30


class _SandboxSettings(ConsulSettings):
    def environment(self) -> Mapping[str, str]:
        return {}


@contextmanager
def sandbox_agent(datacenter: str | None) -> Iterator[ConsulSettings]:
    if not (binary := shutil.which("consul")):
        remedy = "Install Consul. The sandbox runs an agent of its own, and never uses yours."
        raise ReconError("--sandbox needs the `consul` program on PATH", remedy=remedy)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CONSUL_", "HCP_"))}
    environment["CHECKPOINT_DISABLE"] = "1"
    version = subprocess.run([binary, "version"], env=environment, capture_output=True, text=True).stdout
    unused = ["serf_wan", "dns", "grpc"]
    if [int(number) for number in re.findall(r"\d+", version)[:2]] >= [1, 14]:
        unused.append("grpc_tls")

    for _ in range(3):  # another process may take a port before the agent binds it
        ports = _free_ports("http", "server", "serf_lan")
        configuration = (
            f"datacenter = {json.dumps(datacenter or 'dc1')} disable_update_check = true "
            'bind_addr = "127.0.0.1" client_addr = "127.0.0.1" acl { enabled = true default_policy = "deny" } '
            f"ports {{ {' '.join(f'{name} = {port}' for name, port in (dict.fromkeys(unused, -1) | ports).items())} }}"
        )
        command = [sys.executable, "-I", "-c", _KEEPER, binary, "agent", "-dev", "-hcl", configuration]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as keeper:
            address = f"http://127.0.0.1:{ports['http']}"
            if token := _first_token(address, keeper):
                yield _SandboxSettings(address=address, token=token, datacenter=datacenter)
                return
    raise ReconError("the Consul sandbox did not start", remedy="Check that `consul agent -dev` runs.")


def _free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


def _first_token(address: str, keeper: "subprocess.Popen[bytes]") -> str | None:
    """An agent answers before its ACL system takes writes."""
    deadline = time.monotonic() + _START_SECONDS
    with urllib3.PoolManager(retries=False, timeout=5) as http:
        while keeper.poll() is None and time.monotonic() < deadline:
            try:
                if (reply := http.request("PUT", f"{address}/v1/acl/bootstrap")).status == 200:
                    return str(reply.json()["SecretID"])
            except urllib3.exceptions.HTTPError:
                pass
            time.sleep(0.02)
    return None
