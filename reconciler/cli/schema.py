import click

from reconciler.cli.planning import print_json
from reconciler.manifest.schema import manifest_schema


@click.command("schema")
def command() -> None:
    """Print the manifest's JSON Schema, which gives editors completion and checks."""
    print_json(manifest_schema())
