import re
import time
from pathlib import Path
from typing import Any

import click

from reconciler.cli.console import report, say
from reconciler.cli.options import format_option, plan_options, with_source
from reconciler.cli.planning import FORMATS, planned, show_plan
from reconciler.cli.sandbox import sandbox_option, sandboxed
from reconciler.cli.source import Source
from reconciler.deployment import Deployment
from reconciler.engine.apply import fingerprints
from reconciler.errors import ReconError
from reconciler.saved_plans import save_plan

DIFFERS = 2


def _seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh]?)", text)) or not float(match[1]):
        raise click.BadParameter("must be a time such as 30s, 5m or 1h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


@click.command("diff")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Save the plan, for `update --plan`.")
@click.option("--watch", metavar="INTERVAL", callback=_seconds, help="Plan again and again, and print what is new.")
@plan_options
@sandbox_option
@format_option(*FORMATS)
@with_source
def command(source: Source, save: Path | None, watch: float | None, sandbox: bool, form: str, **options: Any) -> int:
    """Show the plan, and write nothing. Exits 0 if nothing differs, 2 if something does, 1 on an error."""
    if watch and (save or options["change_sets"]):
        raise click.UsageError("--watch does not go with --save or --change-sets")
    with sandboxed(source.load(), sandbox) as deployment:
        if watch:
            return _watch(deployment, watch, form, options)
        plan = planned(deployment, options)
    show_plan(plan, form)
    report(plan.refusals, "warning")
    if save:
        save_plan(plan, save, source.saved(plan.run.graph, save))
        say(f"Saved the plan. To apply it: recon update --plan {save} --yes", err=True)
    return DIFFERS if plan.changes else 0


def _watch(deployment: Deployment, seconds: float, form: str, options: dict[str, Any]) -> int:
    """Runs until Ctrl-C, and then exits as the last plan would have. Only the first plan's error ends it."""
    status, shown = 1, None
    try:
        while True:
            try:
                plan = planned(deployment, options)
                status, now = DIFFERS if plan.changes else 0, (fingerprints(plan), [each.id for each in plan.changes])
                if now != shown:
                    say(time.strftime("--- %Y-%m-%d %H:%M:%S"), err=True)
                    show_plan(plan, form, one_line=True)
                shown = now
            except ReconError as error:
                if shown is None:
                    raise
                report(error.problems)
                status, shown = 1, ({}, ["unknown"])
            time.sleep(seconds)
    except KeyboardInterrupt:
        return status
