import json
import re
from importlib.resources import files
from pathlib import Path

import click

from reconciler.cli.console import say
from reconciler.deployment import Deployment
from reconciler.errors import Problem, ReconError
from reconciler.files import write_text
from reconciler.manifest.schema import manifest_schema


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--name", help="The deployment's name.  [default: the folder's]")
@click.option("--region", default="us-east-1", show_default=True)
def command(folder: Path, name: str | None, region: str) -> None:
    """Write a starter recon.yaml, and its schema for editors."""
    manifest = folder / "recon.yaml"
    if manifest.exists():
        raise ReconError(Problem("exists already", "Name another folder.", file=str(manifest)))
    name = name or re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:40].strip("-") or "starter"
    Deployment(name=name, region=region).graph()
    starter = files("reconciler.manifest").joinpath("starter.yaml").read_text(encoding="utf-8")
    write_text(folder / ".recon.schema.json", json.dumps(manifest_schema()) + "\n")
    write_text(manifest, starter.replace("REGION", region).replace("DEPLOYMENT", name))
    option = "" if folder == Path() else f" -f {manifest}"
    say(f"Wrote {manifest}. Try it with no account:\n  recon update{option} --sandbox --yes")
