from pathlib import Path
from typing import Any

import click

from reconciler.cli.console import say
from reconciler.cli.options import apply_options, complete_target, format_option, plan_options, with_source
from reconciler.cli.planning import FORMATS, Applying, plan_and_apply, preview, print_json, show_plan
from reconciler.cli.sandbox import sandbox_option, sandboxed
from reconciler.cli.source import Source
from reconciler.deployment import Deployment
from reconciler.engine.marks import DIRECT
from reconciler.errors import ReconError
from reconciler.saved_plans import PlanMoved, load_plan, read_saved
from reconciler.views.text import plan_lines


@click.command("update")
@click.option(
    "--target", default=DIRECT, shell_complete=complete_target, help="aws (default), terraform or cloudformation."
)
@click.option("--out", type=click.Path(file_okay=False), help="Where a file target writes.  [default: out/TARGET]")
@click.option("--imports", is_flag=True, help="With --target=terraform: add import blocks for what exists.")
@click.option("--plan", "saved", type=click.Path(dir_okay=False, path_type=Path), help="A plan from `diff --save`.")
@apply_options
@plan_options
@sandbox_option
@format_option(*FORMATS)
@with_source
def command(
    source: Source,
    target: str,
    out: str | None,
    imports: bool,
    saved: Path | None,
    yes: bool,
    no_lock: bool,
    lock_timeout: float,
    sandbox: bool,
    form: str,
    **options: Any,
) -> None:
    """Show the plan and, with --yes, apply it. With a file target, write the files."""
    if target != DIRECT:
        _refuse(f"--target={target}", sandbox=sandbox, plan=saved, **options)
        paths = source.load().render(target, out or f"out/{target}", imports=imports)
        print_json({"files": paths}) if form == "json" else say("\n".join(f"Wrote {path}" for path in paths))
        return
    _refuse(f"--target={DIRECT}", out=out, imports=imports)
    locking = {"lock": not no_lock, "lock_timeout": lock_timeout}
    if saved:
        _refuse("--plan, which holds its own options", sandbox=sandbox, **options)
        _apply_saved(source.completed_by(read_saved(saved)["source"], saved).load(), saved, yes, form, locking)
        return
    with sandboxed(source.load(), sandbox) as deployment:
        plan_and_apply(deployment, yes, form, locking, options)
        if sandbox and yes:
            _show_convergence(deployment, options["only"], form)


def _refuse(choice: str, **options: Any) -> None:
    """An option that would be ignored is a mistake, perhaps a costly one."""
    if given := [name for name, value in options.items() if value]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} does not go with {choice}")


def _apply_saved(deployment: Deployment, saved: Path, yes: bool, form: str, locking: dict[str, Any]) -> None:
    try:
        plan = load_plan(deployment, saved)
    except PlanMoved as moved:
        show_plan(moved.plan, form)
        raise
    if not yes:
        preview(plan, form)
        return
    with Applying(form) as applying:
        applying.on_plan(plan)
        applying.result = plan.apply(on_event=applying.on_event, **locking)


def _show_convergence(deployment: Deployment, only: tuple[str, ...], form: str) -> None:
    second = deployment.plan(only=only)
    say("Second plan: " + "\n".join(text for text, _ in plan_lines(second)), err=form != "text")
    if second.changes:
        raise ReconError("the second plan in the sandbox is not empty")
