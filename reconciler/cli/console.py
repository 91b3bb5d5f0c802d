"""Writing to the terminal, where other people's text must not act as control codes."""

import os
import re
from collections.abc import Iterable

import click

from reconciler.errors import Problem

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def styled(text: str, colour: str | None) -> str:
    return click.style(printable(text), fg=colour) if colour and not os.environ.get("NO_COLOR") else printable(text)


def say(text: str, colour: str | None = None, *, err: bool = False) -> None:
    """Results go to standard output; logs and progress (`err`) to standard error."""
    click.echo(styled(text, colour), err=err)


def report(problems: Iterable[Problem], label: str = "error") -> None:
    for problem in problems:
        say(f"{label}: {problem}", "red" if label == "error" else "yellow", err=True)
