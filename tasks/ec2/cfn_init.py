"""AWS::CloudFormation::Init: what cfn-init sets up on a machine."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from reconciler.engine import Model, Problem, has_references, matches, model
from reconciler.engine.graph import find_cycle
from reconciler.engine.naming import Name, pascal_case
from reconciler.errors import Path, suggest

_Versions = Mapping[str, str | Sequence[str]] | None
_MODE = matches(r"(000|100|120)[0-7]{3}|00[0-7]{4}", "six octal digits, such as 000644 (120644 for a link)")


class Meta(Name):
    """What cfn-init calls a field."""

    @staticmethod
    def habit(name: str) -> str:
        return name[0] + pascal_case(name)[1:]


def _with_types_kept(content: Any) -> Any:
    """CloudFormation hands cfn-init every number and boolean as text, unless the JSON is written out for it."""

    def is_all_text(value: Any) -> bool:
        items = list(value.values()) if isinstance(value, Mapping) else value
        return all(map(is_all_text, items)) if isinstance(items, list) else isinstance(value, str)

    return content if is_all_text(content) else json.dumps(content, indent=2, ensure_ascii=False) + "\n"


@model
class InitPackages(Model):
    """By package manager: each package's versions (`[]` is the latest) or, for rpm and msi, its URL."""

    apt: Annotated[_Versions, "Debian packages."] = None
    msi: Annotated[_Versions, "Windows installers."] = None
    python: Annotated[_Versions, "Python packages."] = None
    rpm: Annotated[_Versions, "RPM files."] = None
    rubygems: Annotated[_Versions, "Ruby gems."] = None
    yum: Annotated[_Versions, "Packages from yum or dnf."] = None
    zypper: Annotated[_Versions, "SUSE packages."] = None


@model
class InitGroup(Model):
    """A Unix group."""

    gid: Annotated[int | None, Meta("", str), "Its number."] = None


@model
class InitUser(Model):
    """A Unix user that cannot log in."""

    uid: Annotated[int | None, Meta("", str), "Its number."] = None
    groups: Annotated[Sequence[str] | None, "The groups that it joins."] = None
    home_dir: Annotated[str | None, "Its home folder."] = None


@model
class InitFile(Model):
    """A file, written from `content` or fetched from `source`."""

    content: Annotated[
        str | Mapping[str, Any] | None,
        Meta("", _with_types_kept),
        "Its text, a mapping to write as JSON, or a link's target.",
    ] = None
    source: Annotated[str | None, "The URL to fetch it from."] = None
    encoding: Annotated[Literal["plain", "base64"] | None, "How `content` is written."] = None
    mode: Annotated[str | None, _MODE, "Six octal digits: 000644 for a file, 120644 for a link."] = None
    owner: Annotated[str | None, "The user that owns it."] = None
    group: Annotated[str | None, "The group that owns it."] = None
    authentication: Annotated[str | None, "The entry of `authentication` that fetches `source`."] = None
    context: Annotated[Mapping[str, Any] | None, "Values for treating the file as a Mustache template."] = None

    def validate(self) -> Iterator[Problem]:
        if (self.content is None) == (self.source is None):
            yield Problem("needs exactly one of content and source")
        elif not (self.content or self.source):
            remedy = "cfn-init fails on it. For an empty file, run `touch` in a command."
            yield Problem("is empty", remedy, ("source" if self.content is None else "content",))
        elif self.source and self.encoding:
            yield Problem("applies only to content", path=("encoding",))
        elif self.content and self.authentication:
            yield Problem("applies only to a source", path=("authentication",))
        elif self.encoding == "base64" and not has_references(self.content):
            try:
                base64.b64decode("".join(str(self.content).split()), validate=True)
            except ValueError:
                yield Problem("is not base64, as `encoding` says", path=("content",))


@model
class InitCommand(Model):
    """A command. Those of a config run in the alphabetical order of their names."""

    command: Annotated[str | Sequence[str], "A line for the shell, or a program and its arguments."]
    env: Annotated[Mapping[str, str] | None, "Replaces its whole environment."] = None
    cwd: Annotated[str | None, "The folder that it runs in."] = None
    test: Annotated[str | None, "It runs only if this command succeeds."] = None
    ignore_errors: Annotated[bool | None, Meta("", lambda on: str(on).lower()), "Carry on if it fails."] = None
    wait_after_completion: Annotated[
        str | None, matches(r"\d+|forever", "seconds, or forever"), "On Windows: how long to wait for a reboot."
    ] = None

    def validate(self) -> Iterator[Problem]:
        if not self.command:
            yield Problem("is empty", path=("command",))


@model
class InitService(Model):
    """A service, and the changes that restart it."""

    enabled: Annotated[bool | None, "Whether it starts at boot."] = None
    ensure_running: Annotated[bool | None, "Whether it runs once cfn-init ends."] = None
    files: Annotated[Sequence[str] | None, "Restart it when cfn-init changes one of these files."] = None
    sources: Annotated[Sequence[str] | None, "Restart it when cfn-init unpacks into one of these folders."] = None
    packages: Annotated[Mapping[str, Sequence[str]] | None, "Restart it for these packages, by manager."] = None
    commands: Annotated[Sequence[str] | None, "Restart it when one of these commands runs."] = None


@model
class InitServices(Model):
    """Services by name, under their service manager."""

    systemd: Annotated[Mapping[str, InitService] | None, "Units of systemd."] = None
    sysvinit: Annotated[Mapping[str, InitService] | None, "Services of SysV init."] = None
    windows: Annotated[Mapping[str, InitService] | None, "Windows services."] = None


@model
class InitConfig(Model):
    """One unit of set-up. cfn-init works through its fields in this order."""

    packages: Annotated[InitPackages | None, "Packages to install."] = None
    groups: Annotated[Mapping[str, InitGroup] | None, "Groups to create, by name."] = None
    users: Annotated[Mapping[str, InitUser] | None, "Users to create, by name."] = None
    sources: Annotated[Mapping[str, str] | None, "By folder: the URL of an archive to unpack there."] = None
    files: Annotated[Mapping[str, InitFile] | None, "Files to write, by path."] = None
    commands: Annotated[Mapping[str, InitCommand] | None, "Commands to run, by name."] = None
    services: Annotated[InitServices | None, "Services to enable, start or stop."] = None


@model
class NestedConfigSet(Model):
    """One config set as a step of another."""

    config_set: Annotated[str, Meta("ConfigSet"), "Its name."]


@model
class Init(Model):
    """AWS::CloudFormation::Init."""

    configs: Annotated[Mapping[str, InitConfig], "By name. Without config sets, the one called `config` runs."]
    config_sets: Annotated[
        Mapping[str, Sequence[str | NestedConfigSet]] | None,
        "By name: configs, and `{config_set: NAME}` for another set, in the order to run them.",
    ] = None

    def validate(self) -> Iterator[Problem]:
        sets = self.config_sets or {}
        if "configSets" in self.configs:
            yield Problem("is a reserved name", "Sets go in config_sets, beside configs.", ("configs", "configSets"))
        if not sets and "config" not in self.configs:
            yield Problem("nothing would run", "Call one config `config`, or add config_sets.", ("configs",))
        for name, steps in sets.items():
            for index, step in enumerate(steps):
                if isinstance(step, str):
                    yield from undefined("config", step, self.configs, ("config_sets", name, index))
                else:
                    yield from undefined("config set", step.config_set, sets, ("config_sets", name, index))
        nested = {name: [s.config_set for s in steps if not isinstance(s, str)] for name, steps in sets.items()}
        if cycle := find_cycle(nested):
            yield Problem(f"includes itself: {' -> '.join(cycle)}", path=("config_sets", cycle[0]))

    def rendered(self) -> dict[str, Any]:
        body = Meta.render(self)
        configs = body.pop("configs")
        return {**body, **configs}


def undefined(what: str, name: str, known: Mapping[str, Any], path: Path) -> Iterator[Problem]:
    if name not in known:
        remedy = suggest(name, known, f"Defined: {', '.join(known) or 'none'}.")
        yield Problem(f"no {what} is called {name!r}", remedy, path)
