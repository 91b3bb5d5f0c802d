from typing import Any

import click

from reconciler.cli.console import report
from reconciler.cli.options import format_option, plan_options, with_deployment
from reconciler.cli.planning import FORMATS, show_plan
from reconciler.cli.sandbox import sandbox_option, sandboxed
from reconciler.deployment import Deployment

DIFFERS = 2


@click.command("diff")
@plan_options
@sandbox_option
@format_option(*FORMATS)
@with_deployment
def command(deployment: Deployment, sandbox: bool, form: str, **options: Any) -> int:
    """Show the plan, and write nothing. Exits 0 if nothing differs, 2 if something does, 1 on an error."""
    with sandboxed(deployment, sandbox) as deployment:
        plan = deployment.plan(**options)
    show_plan(plan, form)
    report(plan.refusals, "warning")
    return DIFFERS if plan.changes else 0
