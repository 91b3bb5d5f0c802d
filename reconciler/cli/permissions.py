import click

from reconciler.cli.options import with_deployment
from reconciler.cli.planning import print_json
from reconciler.deployment import Deployment
from reconciler.errors import ReconError
from reconciler.tasks.permissions import policies


@click.command("permissions")
@click.option("--for", "purpose", type=click.Choice(["plan", "apply"]), help="Print this one policy by itself.")
@click.option("--format", type=click.Choice(["json"]), expose_value=False, hidden=True)
@with_deployment
def command(deployment: Deployment, purpose: str | None) -> None:
    """Print the IAM policy that planning this manifest needs, and the one for applying it. Works offline."""
    if not (found := policies(deployment.graph())):
        raise ReconError("this manifest does not use AWS, so it needs no IAM permissions")
    print_json(found[purpose] if purpose else found)
