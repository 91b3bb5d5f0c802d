"""botocore's debug log quotes whole requests and replies, so recon's own calls are kept out of it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOGGERS = [
    logging.getLogger(f"botocore.{name}")
    for name in ("auth", "awsrequest", "endpoint", "handlers", "httpchecksum", "httpsession", "parsers", "regions")
]
_in_our_call = ContextVar("in_our_call", default=False)


def _is_the_hosts(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _in_our_call.get()


@contextmanager
def without_wire_logs() -> Iterator[None]:
    """The host program's own calls are logged as before."""
    for logger in _LOGGERS:
        if logger.isEnabledFor(logging.DEBUG):
            logger.addFilter(_is_the_hosts)
    token = _in_our_call.set(True)
    try:
        yield
    finally:
        _in_our_call.reset(token)
