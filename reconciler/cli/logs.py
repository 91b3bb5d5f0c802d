"""Logs on standard error. Only recon's own are shown: botocore's hold whole requests, secrets included."""

import logging
import sys

from reconciler.cli.console import printable
from reconciler.engine.secrets import redact

log = logging.getLogger("reconciler")


def configure_logs(verbose: int, form: str) -> None:
    log.handlers.clear()
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose and form == "text":
        return
    import structlog

    class Formatter(structlog.stdlib.ProcessorFormatter):
        def format(self, record: logging.LogRecord) -> str:
            return printable(redact(super().format(record)))

    renderer = structlog.processors.JSONRenderer() if form == "json" else structlog.processors.LogfmtRenderer()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        Formatter(
            foreign_pre_chain=[
                structlog.processors.TimeStamper("iso"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(),
            ],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, renderer],
        )
    )
    log.addHandler(handler)
