"""Options that several commands share, and the deployment that they select."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from reconciler.cli.logs import configure_logs
from reconciler.cli.source import Source
from reconciler.engine.marks import DIRECT
from reconciler.engine.registry import all_kinds, file_targets

Command = Callable[..., Any]


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter(f"must be {option.metavar}")  # the value may be a secret, so it is not quoted
    return dict(value.split("=", 1) for value in values)


def _lifecycles(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    return pairs(context, option, tuple(part for value in values for part in value.split(",")))


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", "form", type=click.Choice(formats), default=formats[0], help="How to print the result."
    )


aws_options = stacked(
    click.option("--region", help="The AWS region, if the manifest names none."),
    click.option("--profile", help="The AWS profile."),
    click.option("-v", "--verbose", count=True, help="Log each step and call to standard error."),
    click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="How to write logs."),
)

only_option = click.option("--only", multiple=True, metavar="ID", help="Only this task and what it needs. May repeat.")
adopt_option = click.option(
    "--adopt", is_flag=True, help="Take over what is unmarked, or was deployed from emitted files."
)

plan_options = stacked(
    click.option("--prune", is_flag=True, help="Delete what is owned but no longer declared."),
    click.option("--max-deletes", type=click.IntRange(0), metavar="N", help="Let --prune delete up to N things."),
    adopt_option,
    only_option,
    click.option("--replace", multiple=True, metavar="ID", help="Delete this task's resource and create it anew."),
    click.option("--change-sets", is_flag=True, help="Add CloudFormation's own preview for each changed Stack."),
)

apply_options = stacked(
    click.option("-y", "--yes", is_flag=True, help="Carry out the plan. Without it, nothing changes."),
    click.option("--no-lock", is_flag=True, help="Apply without taking the deployment's lease."),
    click.option(
        "--lock-timeout",
        type=click.FloatRange(0),
        default=120,
        metavar="SECONDS",
        help="How long to wait for another apply.",
    ),
)


def with_source(command: Command) -> Command:
    """Adds the options that select a manifest, and passes their Source as the first argument."""

    @click.option(
        "-f",
        "--file",
        "files",
        multiple=True,
        type=click.Path(),
        help="A manifest, a folder of them or a Python file. May repeat.  [default: recon.yaml]",
    )
    @click.option("--var", "variables", multiple=True, metavar="NAME=VALUE", callback=pairs, help="Set a variable.")
    @click.option(
        "--var-file", "var_files", multiple=True, type=click.Path(), help="Set variables from a YAML or JSON file."
    )
    @click.option(
        "--lifecycle-overrides",
        multiple=True,
        metavar="KIND=LIFECYCLE",
        callback=_lifecycles,
        help="Set the lifecycle of all tasks of a kind.",
    )
    @aws_options
    @wraps(command)
    def gathering(verbose: int, log_format: str, **options: Any) -> Any:
        configure_logs(verbose, log_format)
        return command(Source(*map(options.pop, Source._fields)), **options)

    return gathering


def with_deployment(command: Command) -> Command:
    """As `with_source`, with the deployment loaded."""
    return with_source(wraps(command)(lambda source, **options: command(source.load(), **options)))


def complete_kind(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    return [kind.__name__ for kind in all_kinds() if kind.__name__.lower().startswith(typed.lower())]


def complete_target(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    return [name for name in (DIRECT, *file_targets()) if name.startswith(typed)]
