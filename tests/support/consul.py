"""A real Consul agent with ACLs, behind the fault proxy."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import urllib3

from support.tools import program
from support.wire import Wire

TOKEN = "00000000-0000-4000-8000-00000000c0de"


class ConsulError(Exception):
    pass


class Consul:
    """With `tls`, `url` is the agent's own HTTPS port, which the proxy does not see."""

    token = TOKEN

    def __init__(self, folder, *, tls=False, verify_clients=False):
        self._binary, self._folder = program("consul"), folder
        self._http = urllib3.PoolManager(retries=False, timeout=30)
        self.environment = {"CONSUL_HTTP_TOKEN": TOKEN}
        settings = self._certificates(verify_clients) if tls else {}
        for attempts_left in (2, 1, 0):  # another process may take a port before the agent binds it
            ports = dict(zip(["http", "https", "server", "serf_lan"], _free_ports(4), strict=True))
            self.direct_url = f"http://127.0.0.1:{ports['http']}"
            if self._start(ports if tls else {**ports, "https": -1}, settings):
                break
            assert attempts_left, f"Consul did not start:\n{(folder / 'consul.log').read_text()}"
        self.wire = Wire(self.direct_url)
        self.url = f"https://127.0.0.1:{ports['https']}" if tls else self.wire.url
        self.environment["CONSUL_HTTP_ADDR"] = self.url

    def api(self, method, path, body=None, *, token=TOKEN):
        """A call straight to the agent: it is not recorded, and meets no fault."""
        reply = self._http.request(method, self.direct_url + path, json=body, headers={"X-Consul-Token": token})
        if reply.status != 200:
            raise ConsulError(f"{reply.status} {reply.data.decode()}")
        return reply.json() if reply.data else None

    def close(self):
        self.wire.close()
        self._stop()

    def _stop(self):
        self._process.kill()
        self._process.wait()

    def _start(self, ports, settings):
        config = {
            "disable_update_check": True,
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "log_level": "warn",
            "limits": {"http_max_conns_per_client": 1000},
            "ports": {"serf_wan": -1, "dns": -1, "grpc": -1, **ports},
            "acl": {"enabled": True, "default_policy": "deny", "tokens": {"master": TOKEN}},
            **settings,
        }
        (self._folder / "consul.json").write_text(json.dumps(config))
        with (self._folder / "consul.log").open("w") as log:
            command = [self._binary, "agent", "-dev", "-config-file", "consul.json"]
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:  # the agent answers before its ACL system takes writes
                probe = self.api("PUT", "/v1/acl/policy", {"Name": "ready"})
            except (ConsulError, urllib3.exceptions.HTTPError):
                time.sleep(0.02)
            else:
                self.api("DELETE", f"/v1/acl/policy/{probe['ID']}")
                return True
        self._stop()
        return False

    def _certificates(self, verify_clients):
        for arguments in (["ca", "create"], ["cert", "create", "-server"], ["cert", "create", "-cli"]):
            subprocess.run([self._binary, "tls", *arguments], cwd=self._folder, check=True, capture_output=True)
        self.ca_file = self._folder / "consul-agent-ca.pem"
        self.environment["CONSUL_CACERT"] = str(self.ca_file)
        if verify_clients:
            self.environment["CONSUL_CLIENT_CERT"] = str(self._folder / "dc1-cli-consul-0.pem")
            self.environment["CONSUL_CLIENT_KEY"] = str(self._folder / "dc1-cli-consul-0-key.pem")
        return {
            "ca_file": str(self.ca_file),
            "cert_file": "dc1-server-consul-0.pem",
            "key_file": "dc1-server-consul-0-key.pem",
            "verify_incoming_https": verify_clients,
        }


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
