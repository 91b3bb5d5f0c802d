"""An environment in which no client can find a real account."""

import os
import socket
from functools import cache

MASKED = ("AWS_", "CONSUL_", "TF_", "MOTO_", "RECON_", "BOTO_")
SWITCHES = ("RECON_EXAMPLES", "RECON_EVERY_WRITE")  # the suite's own


@cache
def _dead_socket():
    """Bound, so that nothing else can take the port, but never listening."""
    dead = socket.socket()
    dead.bind(("127.0.0.1", 0))
    return dead


def dead_url():
    return f"http://127.0.0.1:{_dead_socket().getsockname()[1]}"


def isolate():
    for name in [name for name in os.environ if name.startswith(MASKED) and name not in SWITCHES]:
        del os.environ[name]
    unproxied = ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))]))
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL=dead_url(),
        BOTO_CONFIG=os.devnull,
        CHECKPOINT_DISABLE="1",
        CONSUL_HTTP_ADDR=dead_url(),
        NO_PROXY=unproxied,
        no_proxy=unproxied,
    )
