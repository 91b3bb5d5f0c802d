"""TLS contexts that many connections can share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reconciler.engine.cloud import Memo


def loading_once(context: Any) -> Any:
    """urllib3 loads its files into the context for every connection.

    A CA bundle takes longer to parse than a call does, and OpenSSL crashes if a key is loaded during a handshake.
    """
    once = Memo()

    def load(method: Callable[..., None], *files: object) -> None:
        once((method, files), partial(method, *files))

    context.load_verify_locations = partial(load, context.load_verify_locations)
    context.load_cert_chain = partial(load, context.load_cert_chain)
    return context
