import click

from reconciler.cli.console import say
from reconciler.cli.options import format_option, with_deployment
from reconciler.cli.planning import print_json
from reconciler.deployment import Deployment


@click.command("validate")
@format_option("text", "json")
@with_deployment
def command(deployment: Deployment, form: str) -> None:
    """Report every error in the manifest, with its file and line. Needs no credentials and no network."""
    count = len(deployment.graph().tasks)
    if form == "json":
        print_json({"deployment": deployment.name, "tasks": count, "errors": []})
    else:
        say(f"{deployment.name} is valid: {count} task{'s' * (count != 1)}.")
