"""The `recon` command: a thin client of the library."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

import click

from reconciler import __version__
from reconciler.cli.console import report
from reconciler.errors import Problem, ReconError, suggest

_M_ARENA_MAX = -8

# Each command is `command` in the module of its name, and is imported only to run.
COMMANDS = {
    "update": "Show the plan and, with --yes, apply it; or write files.",
    "diff": "Show the plan. Exit 2 if anything differs.",
    "delete": "Show what the deployment owns and, with --yes, delete it.",
    "validate": "Report every error in the manifest, offline.",
    "outputs": "Print the live values of the outputs.",
    "import": "Write a manifest from what exists.",
    "graph": "Draw the tasks and their order.",
    "permissions": "Print the IAM policies that planning and applying need.",
    "init": "Write a starter manifest.",
    "explain": "List the kinds, or describe one.",
    "schema": "Print the manifest's JSON Schema, for editors.",
    "completion": "Print a shell's completion script.",
    "resolve": "Evaluate a CloudFormation template offline.",
}
_ELSEWHERE_CALLED = {"plan": "update", "apply": "update --yes", "destroy": "delete", "help": "--help"}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"reconciler.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (name := args[0]) not in COMMANDS and not ctx.resilient_parsing:
            meant = _ELSEWHERE_CALLED.get(name)
            remedy = f"Did you mean {meant!r}?" if meant else suggest(name, COMMANDS)
            ctx.fail(f"No such command {name!r}. {remedy}".strip())
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="recon")
def recon() -> None:
    """Make infrastructure match a manifest, with no state file."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command. Every error gives 1, so that 2 only ever means "differs"."""
    try:
        return int(recon.main(arguments, prog_name="recon", standalone_mode=False) or 0)
    except ReconError as error:
        report(error.problems)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and "dry" in error.option_name:  # click would offer --prune
            error = click.UsageError(f"{error.message} Without --yes, nothing changes.", error.ctx)
        error.show()
    except click.Abort:
        click.echo("Interrupted.", err=True)
    except Exception as error:
        report([_defect(error)])
    return 1


def _defect(error: Exception) -> Problem:
    """Python's own traceback would show the message with any secret in it."""
    import traceback

    from reconciler.engine.secrets import redact

    frames = traceback.extract_tb(error.__traceback__)[-3:]
    where = ", from ".join(f"{frame.name} ({frame.filename}:{frame.lineno})" for frame in reversed(frames))
    return Problem(redact(f"unexpected {error!r}"), f"This is a defect in recon, at {where}.")


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and what one has freed no other can use."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job stops as after Ctrl-C
    gc.set_threshold(200_000)  # start-up makes many objects and little garbage
    _share_one_heap()
    status = run()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # nobody reads it any more
            stream.flush()
    os._exit(status)  # tearing down the interpreter costs more than a small plan's API calls
