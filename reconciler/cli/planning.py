"""Showing a plan and carrying it out: what `update`, `diff` and `delete` share."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import click

from reconciler.cli.console import printable, report, say
from reconciler.cli.progress import progress
from reconciler.engine.plan import ApplyError, Plan, Result
from reconciler.engine.run import Event
from reconciler.errors import raise_any
from reconciler.views.data import plan_data, result_data
from reconciler.views.text import Line, output_lines, plan_lines, result_lines

FORMATS = ("text", "json")

Applier = Callable[[Callable[[Plan], None], Callable[[Event], None]], Result]
"""Applies, given what to call with each plan and with each event."""


def print_lines(lines: Iterable[Line]) -> None:
    styled = (click.style(printable(text), fg=colour) if colour else printable(text) for text, colour in lines)
    if text := "\n".join(styled):
        click.echo(text)


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, default=str))


def show_plan(plan: Plan, form: str) -> None:
    report(plan.warnings, "warning")
    if form == "json":
        print_json(plan_data(plan))
    else:
        print_lines(plan_lines(plan))


def preview(plan: Plan, form: str) -> None:
    show_plan(plan, form)
    raise_any(plan.refusals)
    if plan.work:
        say("Nothing was changed. Pass --yes to apply this plan.", err=True)


def apply_and_show(apply: Applier, form: str) -> None:
    plans: list[Plan] = []

    def on_plan(plan: Plan) -> None:
        if plans:
            say("Something changed while waiting for the lease, so the plan was made again.", err=True)
        plans.append(plan)
        if form == "json":  # standard output takes one document, at the end
            report(plan.warnings, "warning")
        else:
            show_plan(plan, form)

    def show_result(result: Result) -> None:
        report(result.warnings, "warning")
        if form == "json":
            print_json(plan_data(plans[-1]) | {"result": result_data(result)})
            return
        print_lines(result_lines(result) if plans[-1].work else ())
        if not (result.failed or result.skipped or plans[-1].run.options.destroy):
            print_lines(output_lines(result.outputs))

    try:
        with progress() as on_event:
            result = apply(on_plan, on_event)
    except ApplyError as error:
        show_result(error.result)
        raise
    show_result(result)
