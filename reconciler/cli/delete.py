import click

from reconciler.cli.options import adopt_option, apply_options, format_option, with_deployment
from reconciler.cli.planning import FORMATS, plan_and_apply
from reconciler.deployment import Deployment


@click.command("delete")
@apply_options
@adopt_option
@format_option(*FORMATS)
@with_deployment
def command(deployment: Deployment, yes: bool, no_lock: bool, lock_timeout: float, adopt: bool, form: str) -> None:
    """Show what the deployment owns and, with --yes, delete it, dependents first."""
    locking = {"lock": not no_lock, "lock_timeout": lock_timeout}
    plan_and_apply(deployment, yes, form, locking, {"destroy": True, "adopt": adopt})
