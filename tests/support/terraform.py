"""Real Terraform or OpenTofu, offline, against whatever the environment points at."""

import json
import os
import re
import subprocess
from pathlib import Path

from support.tools import program, provider_mirror


class Terraform:
    """Each method runs `init` first where it is needed, and fails with Terraform's output."""

    def __init__(self, home, binary=None):
        self.binary = binary or program("terraform", "tofu")
        self._config = home / "terraformrc"
        # From an unpacked mirror, init links to a provider instead of copying it.
        mirror = json.dumps(str(provider_mirror()))
        self._config.write_text(f"provider_installation {{\n  filesystem_mirror {{\n    path = {mirror}\n  }}\n}}\n")

    def environment(self):
        # S3 Control puts the account id before the endpoint's host name. As the HTTP proxy, the emulator gets those
        # calls too, and no name is ever looked up.
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], os.environ["AWS_ENDPOINT_URL"])
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        return {**inherited, **proxies, "TF_CLI_CONFIG_FILE": str(self._config), "TF_IN_AUTOMATION": "1"}

    def run(self, folder, command, *arguments, codes=(0,)):
        if command != "init" and not Path(folder, ".terraform").exists():
            self.init(folder)
        # Without a limit, the provider retries an emulator's 500 for many minutes.
        environment = {"AWS_MAX_ATTEMPTS": "3", **self.environment()}
        done = subprocess.run(
            [self.binary, command, "-no-color", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode in codes, f"{command} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def init(self, folder):
        return self.run(folder, "init", "-input=false")

    def validate(self, folder):
        return self.run(folder, "validate")

    def plan(self, folder, *arguments):
        """`.returncode` is 0 if nothing would change, else 2."""
        return self.run(folder, "plan", "-input=false", "-detailed-exitcode", *arguments, codes=(0, 2))

    def apply(self, folder, *arguments):
        return self.run(folder, "apply", "-input=false", "-auto-approve", "-parallelism=64", *arguments)

    def destroy(self, folder, *arguments):
        return self.run(folder, "destroy", "-input=false", "-auto-approve", "-parallelism=64", *arguments)

    def outputs(self, folder):
        return {name: each["value"] for name, each in json.loads(self.run(folder, "output", "-json").stdout).items()}

    def changes_beyond_marks(self, folder):
        """By address, what a plan would do other than import, and say in the mark that Terraform is the manager."""
        self.plan(folder, "-parallelism=64", "-out=plan")
        found = {}
        for resource in json.loads(self.run(folder, "show", "-json", "plan").stdout)["resource_changes"]:
            change = resource["change"]
            if change["actions"] not in (["no-op"], ["update"]):
                found[resource["address"]] = change["actions"]
            elif moved := {
                name: (change["before"].get(name), after)
                for name, after in _same_version(change["before"], change["after"]).items()
                if _without_target(change["before"].get(name)) != _without_target(after)
                and not (change["before"].get(name) is None and name not in _arguments(folder, resource))
                and (resource["type"], name) != ("aws_s3_object", "content")  # an import never reads it
            }:
                found[resource["address"]] = moved
        return found


def _same_version(before, after):
    """While a launch template's mark changes, the provider leaves its latest version unknown, though it makes none."""
    if isinstance(before, dict) and isinstance(after, dict):
        kept = {"version": before["version"]} if "version" in before else {}
        return kept | {key: _same_version(before.get(key), item) for key, item in after.items()}
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return list(map(_same_version, before, after))
    return after


def _without_target(value):
    """A value in a form that ignores the target in its mark, and the layout of JSON text."""
    if isinstance(value, dict):
        is_mark = value.get("key") == "recon:target"
        return {} if is_mark else {key: _without_target(item) for key, item in value.items() if key != "recon:target"}
    if isinstance(value, list):
        kept = (item for item in value if not str(item).startswith("recon:answers="))  # only the direct target's mark
        return sorted(map(_without_target, kept), key=str) or None
    if isinstance(value, str) and value.startswith('{"'):
        return json.loads(value)
    return re.sub(r"target=\w+", "", value) or None if isinstance(value, str) else value


def _arguments(folder, resource):
    """An import leaves the provider's own settings unset, and the plan fills in their defaults."""
    return json.loads(Path(folder, "main.tf.json").read_text())["resource"][resource["type"]][resource["name"]]
