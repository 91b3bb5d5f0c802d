from pathlib import Path

import click

from reconciler.cli.console import printable, report, say
from reconciler.cli.options import with_deployment
from reconciler.cli.sandbox import sandbox_option, sandboxed
from reconciler.deployment import Deployment
from reconciler.files import write_text
from reconciler.views.graph import Drawing

_BY_SUFFIX = {".html": "html", ".dot": "dot", ".gv": "dot"}


@click.command("graph")
@click.option(
    "--format", "form", type=click.Choice(["mermaid", "dot", "html"]), help="Default: by --out, else mermaid."
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option("--plan", "coloured", is_flag=True, help="Read the live state, and colour each task by its change.")
@sandbox_option
@with_deployment
def command(deployment: Deployment, form: str | None, out: Path | None, coloured: bool, sandbox: bool) -> None:
    """Draw the tasks and their order. Works offline, unless --plan is given."""
    if coloured:
        with sandboxed(deployment, sandbox) as deployment:
            plan = deployment.plan()
        report(plan.warnings, "warning")
        drawing = Drawing(plan.run.graph, plan)
    else:
        drawing = Drawing(deployment.graph())
    form = form or _BY_SUFFIX.get(out.suffix if out else "", "mermaid")
    text = getattr(drawing, form)()
    if out:
        write_text(out, printable(text) + "\n")
    say(f"Wrote {out}, as {form}" if out else text)
