"""Where Consul is and how to speak to it: the manifest's `consul` section, then Consul's usual variables."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from reconciler.engine import Check, Model, Problem, ReconError, Sensitive, matches, model
from reconciler.engine.references import SECRETS, Reference, parse, texts
from reconciler.files import read_text
from reconciler.targets.terraform import provider_arguments

DATACENTER = matches(r"[a-z0-9_-]{1,64}", "a datacenter's name: lower-case letters, digits, _ and -")
_ADDRESS = re.compile(r"(?:(https?)://)?((?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?(?:/[\w./~-]*)?)", re.ASCII)


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):  # not quoted, as it may hold a password
        raise ValueError("must be HOST:PORT, or an http:// or https:// URL with no user name")
    return text


class Connection(NamedTuple):
    url: str
    token: str
    basic_auth: str
    query: Mapping[str, str]
    tls: Mapping[str, Any]
    """As urllib3 names them."""

    def __repr__(self) -> str:
        return f"<Connection to {self.url}>"


@model
class ConsulSettings(Model):
    """How to reach Consul. What is unset comes from Consul's usual environment variables."""

    address: Annotated[str | None, Check(_address), "HOST:PORT or a URL. Unset: CONSUL_HTTP_ADDR."] = None
    scheme: Annotated[
        Literal["http", "https"] | None, "Unset: https if the address, CONSUL_HTTP_SSL or a file given here asks."
    ] = None
    token: Annotated[
        str | None, Sensitive, "The token to run with. Unset: CONSUL_HTTP_TOKEN_FILE or CONSUL_HTTP_TOKEN."
    ] = None
    datacenter: Annotated[str | None, DATACENTER, "Unset: the agent's own."] = None
    ca_file: Annotated[str | None, "The CA that signed the agent's certificate. Unset: CONSUL_CACERT."] = None
    client_cert: Annotated[str | None, "The certificate to present. Unset: CONSUL_CLIENT_CERT."] = None
    client_key: Annotated[str | None, "That certificate's key. Unset: CONSUL_CLIENT_KEY."] = None
    tls_server_name: Annotated[str | None, "The name in the agent's certificate. Unset: CONSUL_TLS_SERVER_NAME."] = None
    verify: Annotated[bool | None, "false accepts any certificate. Unset: CONSUL_HTTP_SSL_VERIFY, or true."] = None

    def validate(self) -> Iterator[Problem]:
        if self.scheme and "://" in (self.address or "") and not str(self.address).startswith(f"{self.scheme}:"):
            yield Problem("contradicts the address", "Remove one of the two schemes.", ("scheme",))
        for path, text in texts(self):
            try:
                sound = all(part.source == SECRETS for part in parse(text) if isinstance(part, Reference))
            except ValueError:
                sound = False
            if not sound:
                yield Problem("can refer only to variables and to the environment", path=path)

    def environment(self) -> Mapping[str, str]:
        return os.environ

    def connection(self, folder: Path) -> Connection:
        """Files that the section names are relative to `folder`."""
        usual = {name: value for name, value in self.environment().items() if value}

        def file(given: str | None, variable: str) -> str | None:
            path = str(folder / Path(given).expanduser()) if given else usual.get(variable)
            if path and not os.access(path, os.R_OK):
                raise ReconError(f"cannot read {path}", remedy=f"Check {'the consul section' if given else variable}.")
            return path

        def switch(variable: str, default: bool) -> bool:
            word = usual.get(variable, str(default)).lower()
            if word not in ("1", "t", "true", "0", "f", "false"):
                raise ReconError(f"{variable} must be true or false")
            return word in ("1", "t", "true")

        try:
            address = _address(self.address or usual.get("CONSUL_HTTP_ADDR", "127.0.0.1:8500"))
        except ValueError as error:
            raise ReconError(f"CONSUL_HTTP_ADDR {error}") from None
        asked_here = self.scheme == "https" if self.scheme else bool(self.ca_file or self.client_cert)
        secure = address.startswith("https:") or asked_here or (not self.scheme and switch("CONSUL_HTTP_SSL", False))
        tls = {}
        if secure:
            verify = switch("CONSUL_HTTP_SSL_VERIFY", True) if self.verify is None else self.verify
            tls = {
                "cert_reqs": "CERT_REQUIRED" if verify else "CERT_NONE",
                "ca_certs": file(self.ca_file, "CONSUL_CACERT"),
                "ca_cert_dir": None if self.ca_file else file(None, "CONSUL_CAPATH"),
                "cert_file": file(self.client_cert, "CONSUL_CLIENT_CERT"),
                "key_file": file(self.client_key, "CONSUL_CLIENT_KEY"),
                "server_hostname": self.tls_server_name or usual.get("CONSUL_TLS_SERVER_NAME"),
            }

        token = self.token
        if token is None:
            token_file = file(None, "CONSUL_HTTP_TOKEN_FILE")
            token = read_text(Path(token_file)) if token_file else usual.get("CONSUL_HTTP_TOKEN", "")
        if not re.fullmatch(r"[ -~]*", token := token.strip()):
            raise ReconError("the Consul token holds a line break or a character that is not ASCII")
        query = {"dc": self.datacenter, "ns": usual.get("CONSUL_NAMESPACE"), "partition": usual.get("CONSUL_PARTITION")}
        return Connection(
            f"{'https' if secure else 'http'}://{address.rpartition('://')[2].rstrip('/')}",
            token,
            usual.get("CONSUL_HTTP_AUTH", ""),
            {name: value for name, value in query.items() if value},
            tls,
        )


@provider_arguments.register
def _(settings: ConsulSettings) -> dict[str, Any]:
    return {"datacenter": settings.datacenter} if settings.datacenter else {}
