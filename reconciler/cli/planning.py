"""Showing a plan and carrying it out: what `update`, `diff` and `delete` share."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import click

from reconciler.cli.console import report, say, styled
from reconciler.cli.progress import progress
from reconciler.deployment import Deployment
from reconciler.engine.plan import ApplyError, Plan, Result
from reconciler.errors import raise_any
from reconciler.views.data import plan_data, result_data
from reconciler.views.markdown import plan_markdown, result_markdown
from reconciler.views.text import Line, output_lines, plan_lines, result_lines

FORMATS = ("text", "json", "markdown")


def print_lines(lines: Iterable[Line]) -> None:
    if text := "\n".join(styled(*line) for line in lines):
        click.echo(text)


def print_json(data: Any, one_line: bool = False) -> None:
    click.echo(json.dumps(data, indent=None if one_line else 2, default=str))


def show_plan(plan: Plan, form: str, one_line: bool = False) -> None:
    report(plan.warnings, "warning")
    if form == "json":
        print_json(plan_data(plan), one_line)
    elif form == "markdown":
        say(plan_markdown(plan))
    else:
        print_lines(plan_lines(plan))


def planned(deployment: Deployment, options: dict[str, Any]) -> Plan:
    """A plan may have to wait for a service, and then says so."""
    with progress() as on_event:
        return deployment.plan(on_event=on_event, **options)


def preview(plan: Plan, form: str) -> None:
    show_plan(plan, form)
    raise_any(plan.refusals)
    if plan.work:
        say("Nothing was changed. Pass --yes to apply this plan.", err=True)


def plan_and_apply(
    deployment: Deployment, yes: bool, form: str, locking: dict[str, Any], options: dict[str, Any]
) -> None:
    if not yes:
        preview(planned(deployment, options), form)
        return
    with Applying(form) as applying:
        applying.result = deployment.apply(on_event=applying.on_event, on_plan=applying.on_plan, **locking, **options)


class Applying(ExitStack):
    """Shows an apply: its plan, its progress, and at the end its result, complete or not."""

    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form
        self.plan: Plan | None = None
        self.result: Result | None = None
        self.push(self._show_result)
        self.on_event = self.enter_context(progress())

    def on_plan(self, plan: Plan) -> None:
        if self.plan:
            say("Something changed before the lease was taken, so the plan was made again.", err=True)
        self.plan = plan
        if self.form == "json":  # standard output takes one document, at the end
            report(plan.warnings, "warning")
        else:
            show_plan(plan, self.form)

    def _show_result(self, type_: object, error: BaseException | None, trace: object) -> None:
        result = error.result if isinstance(error, ApplyError) else self.result
        if not (result and self.plan):
            return
        report(result.warnings, "warning")
        if self.form == "json":
            print_json(plan_data(self.plan) | {"result": result_data(result)})
        elif self.form == "markdown":
            say(result_markdown(result))
        else:
            print_lines(result_lines(result) if self.plan.work else ())
            print_lines(() if error or self.plan.run.options.destroy else output_lines(result.outputs))
