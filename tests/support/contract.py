"""Examples for the contract suite. Each module of tests/contract/examples lists EXAMPLES."""

import json
import os
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field

from reconciler import load
from reconciler.engine.registry import kind_named
from support import ROOT


@dataclass
class Example:
    """One task, as a manifest would have it. Names are unique across examples, and equal where a task is shared.

    A kind's examples together must set every field, and change every field that can change.
    """

    task: dict
    given: list[dict] = field(default_factory=list)
    """The tasks that it needs."""
    changes: dict = field(default_factory=dict)
    """A new value for each field. They are applied one after another."""
    drift: Callable | None = None
    """Changes the live thing by hand, given the `aws` or `consul` fixture and the live thing."""
    unemulated: dict[str, str] = field(default_factory=dict)
    """Fields that only the file targets are tested with here, each with what the emulator gets wrong.

    A key such as "changing tags" leaves out only that change.
    """
    refused: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By file target: the fields that it refuses, or ("kind",)."""
    offline_only: str = ""
    """Why no emulator can take this task as it is written, so that only its files are checked."""
    not_by_terraform: str = ""
    """Why real Terraform cannot apply this to the emulator. It still validates it."""
    never_leftover: str = ""
    """Why one that is no longer declared is not reported, and so must survive --prune."""
    unlike_cloudformation: dict[str, str] = field(default_factory=dict)
    """Fields whose immutability differs from CloudFormation's schema, each with the reason."""

    @property
    def kind(self):
        return kind_named(self.task["kind"])

    @property
    def id(self):
        return f"{self.task['kind']}/{self.task['name']}"

    def without(self, *fields):
        return {name: value for name, value in self.task.items() if name not in fields}

    def emulated(self):
        return self.without(*self.unemulated)

    def expressible(self, target):
        return self.without(*self.refused.get(target, ()))


def all_examples():
    """RECON_EXAMPLES=iam,s3 narrows them to some modules."""
    chosen = os.environ.get("RECON_EXAMPLES")
    files = sorted((ROOT / "tests/contract/examples").glob("*.py"))
    return [
        example
        for file in files
        if not chosen or file.stem in chosen.split(",")
        for example in runpy.run_path(str(file))["EXAMPLES"]
    ]


def merged(task_lists):
    """Several examples' tasks in one list, each shared task once."""
    return list({json.dumps(task, sort_keys=True): task for tasks in task_lists for task in tasks}.values())


def write_manifest(folder, tasks, **settings):
    uses_aws = any(kind_named(task["kind"]).provider.name == "aws" for task in tasks) or not tasks
    manifest = {"name": "shop", **({"region": "us-east-1"} if uses_aws else {}), **settings, "tasks": tasks}
    path = folder / "recon.yaml"
    path.write_text(json.dumps(manifest, indent=1))
    return path


def deployment_of(folder, tasks, session=None, **settings):
    return load(write_manifest(folder, tasks, **settings)).replaced(session=session)
