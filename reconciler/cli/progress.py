"""An apply's progress on standard error: live on a terminal, plain lines in a pipe."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from reconciler.cli.console import printable, say
from reconciler.cli.logs import log
from reconciler.engine.run import Event

_PAST = {
    "create": "created",
    "update": "updated",
    "adopt": "adopted",
    "replace": "replaced",
    "delete": "deleted",
    "recheck": "rechecked",
}
_SHOWN_AT_ONCE = 8


def _line(event: Event) -> str:
    if event.what == "note":
        return f"{event.task}: {event.text}" if event.task else event.text
    return f"{_PAST[event.text]} {event.task}" if event.what == "done" else f"failed to {event.text} {event.task}"


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    """Gives the listener. Where logs are on, they are the progress."""
    running: dict[str, str] = {}
    lock = threading.Lock()
    displays: list[Any] = []

    def listen(event: Event) -> None:
        with lock, suppress(OSError):  # a reader that has gone, as `head` does, must not fail the tasks
            if event.what == "started":
                running[event.task] = event.text
                if not displays and sys.stderr.isatty():
                    displays.append(stack.enter_context(_live_display(running)))
                return
            if event.what != "note":
                running.pop(event.task, None)
            if displays:
                displays[0].console.out(
                    printable(_line(event)), style="red" if event.what == "failed" else None, highlight=False
                )
            else:
                say(_line(event), err=True)

    with ExitStack() as stack:
        yield (lambda event: None) if log.handlers else listen


def _live_display(running: dict[str, str]) -> Any:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def current() -> Spinner:
        now = list(running.copy().items())
        lines = [f"{len(now)} running", *(f"  {verb} {task}" for task, verb in now[:_SHOWN_AT_ONCE])]
        spinner.update(text=Text(printable("\n".join(lines)), style="dim"))
        return spinner

    return Live(console=Console(stderr=True), get_renderable=current, transient=True, redirect_stdout=False)
