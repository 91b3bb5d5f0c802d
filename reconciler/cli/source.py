"""Which manifest a command works on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reconciler.cli.console import report
from reconciler.deployment import Deployment
from reconciler.engine.graph import Graph
from reconciler.errors import Problem, ReconError
from reconciler.manifest import load


class Source(NamedTuple):
    files: Sequence[str]
    var_files: Sequence[str]
    variables: Mapping[str, str]
    lifecycle_overrides: Mapping[str, str]
    region: str | None
    profile: str | None

    def load(self) -> Deployment:
        deployment = load(*self.files, variables=self.variables, var_files=self.var_files)
        if self.region and deployment.region not in (None, self.region):
            report([Problem(f"--region is ignored: the manifest's region is {deployment.region}")], "warning")
        return deployment.replaced(
            region=deployment.region or self.region,
            profile=self.profile or deployment.profile,
            lifecycle_overrides={**(deployment.lifecycle_overrides or {}), **self.lifecycle_overrides},
        )

    def saved(self, graph: Graph, plan_file: Path) -> dict[str, Any]:
        """What a saved plan keeps, so that it can be applied from another checkout. Of a secret, only the name."""
        in_secret_fields = [value for name, value in graph.secrets.items() if value and name not in graph.spec.secrets]

        def is_secret(name: str, value: str) -> bool:
            return name in graph.spec.secrets or any(value in secret for secret in in_secret_fields)

        folder = plan_file.parent.resolve()  # `..` leads out of the real folder, and /tmp is a link on macOS
        return {
            "files": [os.path.relpath(file, folder) for file in self.files or ["recon.yaml"]],
            "var_files": [os.path.relpath(file, folder) for file in self.var_files],
            "variables": {name: None if is_secret(name, value) else value for name, value in self.variables.items()},
            "lifecycle_overrides": self.lifecycle_overrides,
            "region": self.region,
        }

    def completed_by(self, saved: Mapping[str, Any], plan_file: Path) -> "Source":
        """What the command line leaves out is as it was when the plan was saved."""
        try:
            files, var_files = (
                [str(plan_file.parent / file) for file in saved.get(key, ())] for key in ("files", "var_files")
            )
            variables = {**saved.get("variables", {}), **self.variables}
            overrides = {**saved.get("lifecycle_overrides", {}), **self.lifecycle_overrides}
        except TypeError:
            raise ReconError(Problem("is a damaged plan", file=str(plan_file))) from None
        for name in (name for name, value in variables.items() if value is None):
            raise ReconError(
                f"the saved plan does not hold the secret {name}", remedy=f"Pass --var {name}=VALUE again."
            )
        region = self.region or saved.get("region")
        return Source(self.files or files, self.var_files or var_files, variables, overrides, region, self.profile)
