from pathlib import Path

import click

from reconciler.cli.console import report, say
from reconciler.cli.logs import configure_logs
from reconciler.cli.options import aws_options, complete_kind, pairs
from reconciler.deployment import Deployment
from reconciler.errors import Problem, ReconError
from reconciler.files import write_text
from reconciler.manifest.importing import import_manifest
from reconciler.manifest.survey import Selection


@click.command("import")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="The manifest to write.  [default: print it]"
)
@click.option("--force", is_flag=True, help="Overwrite that file if it exists.")
@click.option("--deployment", default="imported", show_default=True, help="The name of the new deployment.")
@click.option("--kind", "kinds", multiple=True, shell_complete=complete_kind, help="Only this kind. May repeat.")
@click.option("--name", "names", multiple=True, metavar="PATTERN", help="Only names like this, such as 'shop-*'.")
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Only what has these tags.")
@click.option("--vpc", metavar="ID", help="Only this VPC, and what is in it.")
@click.option("--consul", is_flag=True, help="Read Consul's ACLs, not AWS.")
@aws_options
def command(
    out: Path | None,
    force: bool,
    deployment: str,
    kinds: tuple[str, ...],
    names: tuple[str, ...],
    tags: dict[str, str],
    vpc: str | None,
    consul: bool,
    region: str | None,
    profile: str | None,
    verbose: int,
    log_format: str,
) -> None:
    """Write a manifest from what exists. Nothing live is changed: `recon update --adopt --yes` then marks it."""
    configure_logs(verbose, log_format)
    if out and out.exists() and out.stat().st_size and not force:
        raise ReconError(Problem("exists already", "Name another file, or pass --force.", file=str(out)))
    selection = Selection(
        [kind for each in kinds for kind in each.split(",")], names, tags, vpc, "consul" if consul else "aws"
    )
    imported = import_manifest(Deployment(name=deployment, region=region, profile=profile), selection)
    report(imported.warnings, "warning")
    for line in imported.skipped:
        say(f"skipped {line}", err=True)
    if not imported.tasks:
        raise ReconError("found nothing to import", remedy="Check the filters, the region and the account.")
    if out:
        write_text(out, imported.text)
        say(f"Wrote {imported.tasks} tasks to {out}. Review it, then: recon update -f {out} --adopt --yes")
    else:
        click.echo(imported.text, nl=False)
