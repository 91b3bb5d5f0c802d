from typing import Any

import click

from reconciler.cli.console import say
from reconciler.cli.options import apply_options, format_option, plan_options, with_deployment
from reconciler.cli.planning import FORMATS, apply_and_show, preview, print_json
from reconciler.cli.sandbox import sandbox_option, sandboxed
from reconciler.deployment import Deployment
from reconciler.engine.marks import DIRECT
from reconciler.errors import ReconError
from reconciler.views.text import plan_lines


@click.command("update")
@click.option("--target", default=DIRECT, show_default=True, help="aws, terraform, cloudformation or a plug-in's.")
@click.option(
    "--out", type=click.Path(file_okay=False), metavar="DIR", help="Where a file target writes.  [default: out/TARGET]"
)
@click.option("--imports", is_flag=True, help="With --target=terraform: add import blocks for what exists.")
@apply_options
@plan_options
@sandbox_option
@format_option(*FORMATS)
@with_deployment
def command(
    deployment: Deployment,
    target: str,
    out: str | None,
    imports: bool,
    yes: bool,
    no_lock: bool,
    lock_timeout: float,
    sandbox: bool,
    form: str,
    **options: Any,
) -> None:
    """Show the plan and, with --yes, apply it. With a file target, write the files."""
    if target != DIRECT:
        _refuse(f"--target={target}", sandbox=sandbox, **options)
        paths = deployment.render(target, out or f"out/{target}", imports=imports)
        print_json({"files": paths}) if form == "json" else say("\n".join(f"Wrote {path}" for path in paths))
        return
    _refuse(f"--target={DIRECT}", out=out, imports=imports)
    with sandboxed(deployment, sandbox) as deployment:
        if not yes:
            preview(deployment.plan(**options), form)
            return
        apply_and_show(
            lambda on_plan, on_event: deployment.apply(
                lock=not no_lock, lock_timeout=lock_timeout, on_event=on_event, on_plan=on_plan, **options
            ),
            form,
        )
        if sandbox:
            _show_convergence(deployment, options["only"], form)


def _refuse(choice: str, **options: Any) -> None:
    """An option that would be ignored is a mistake, perhaps a costly one."""
    if given := [name for name, value in options.items() if value]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} does not go with {choice}")


def _show_convergence(deployment: Deployment, only: tuple[str, ...], form: str) -> None:
    second = deployment.plan(only=only)
    say("Second plan: " + "\n".join(text for text, _ in plan_lines(second)), err=form == "json")
    if second.changes:
        raise ReconError("the second plan in the sandbox is not empty")
