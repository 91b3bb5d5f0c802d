import click

from reconciler.cli.console import say
from reconciler.cli.options import complete_kind, format_option
from reconciler.engine.registry import all_kinds, kind_named
from reconciler.views.reference import kind_text, kinds_text, reference_markdown


@click.command("explain")
@click.argument("kind", required=False, shell_complete=complete_kind)
@format_option("text", "markdown")
def command(kind: str | None, form: str) -> None:
    """List the kinds, or describe one: its fields, its attributes and each target's support."""
    kinds = [kind_named(kind)] if kind else sorted(all_kinds(), key=lambda each: each.__name__.lower())
    if form == "markdown":
        say(reference_markdown(kinds))
    else:
        say(kind_text(kinds[0]) if kind else kinds_text(kinds))
