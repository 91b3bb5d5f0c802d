import click

from reconciler.cli.options import format_option, with_deployment
from reconciler.cli.planning import print_json, print_lines
from reconciler.deployment import Deployment
from reconciler.views.text import output_lines


@click.command("outputs")
@click.option("--show-secrets", is_flag=True, help="Print secret values too.")
@format_option("text", "json")
@with_deployment
def command(deployment: Deployment, show_secrets: bool, form: str) -> None:
    """Print the live values of the manifest's outputs."""
    values = deployment.live_outputs(show_secrets=show_secrets)
    print_json(values) if form == "json" else print_lines(output_lines(values))
