"""`--sandbox`: a run against throwaway servers on loopback, cut off from the user's accounts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from reconciler.cli.console import say
from reconciler.deployment import Deployment

sandbox_option = click.option("--sandbox", is_flag=True, help="Use a throwaway emulator: no account, no credentials.")


@contextmanager
def sandboxed(deployment: Deployment, wanted: bool) -> Iterator[Deployment]:
    if not wanted:
        yield deployment
        return
    graph = deployment.graph()
    with ExitStack() as servers:
        for name, provider in graph.providers.items():
            deployment = deployment.replaced(**servers.enter_context(provider.sandbox(graph)))
            say(f"Using a throwaway {name} sandbox.", err=True)
        yield deployment
