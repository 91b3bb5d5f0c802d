import click

from reconciler.cli.options import adopt_option, apply_options, format_option, with_deployment
from reconciler.cli.planning import FORMATS, apply_and_show, preview
from reconciler.deployment import Deployment


@click.command("delete")
@apply_options
@adopt_option
@format_option(*FORMATS)
@with_deployment
def command(deployment: Deployment, yes: bool, no_lock: bool, lock_timeout: float, adopt: bool, form: str) -> None:
    """Show what the deployment owns and, with --yes, delete it, dependents first."""
    if not yes:
        preview(deployment.plan(destroy=True, adopt=adopt), form)
        return
    apply_and_show(
        lambda on_plan, on_event: deployment.apply(
            destroy=True, adopt=adopt, lock=not no_lock, lock_timeout=lock_timeout, on_event=on_event, on_plan=on_plan
        ),
        form,
    )
