"""Every example in the manual runs, every link leads somewhere, and the reference is current."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from reconciler import load
from support import ROOT
from support.policies import trust

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(*languages):
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, text) in enumerate(re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.S | re.M))
        if language in languages
    ]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder that looks like a clone, as far as the examples need."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("page", "text"), blocks("yaml"))
def test_manifests_are_valid(page, text, checkout):
    assert text.startswith("name:"), "Show a whole manifest, so that it can be checked."
    (checkout / "recon.yaml").write_text(text)
    assert load("recon.yaml").graph().spec.name


@pytest.mark.parametrize(("page", "text"), blocks("python"))
def test_programs_run(page, text, checkout, aws):
    exec(compile(text, str(page), "exec"), {})


@pytest.mark.parametrize(("page", "text"), blocks("sh"))
def test_commands_run(page, text, checkout, request, recon):
    request.getfixturevalue("aws")
    programs, environment = checkout / "hack", dict(os.environ)
    programs.mkdir()
    # `diff` may exit 2 where the page does not say otherwise. The scripts that run this suite stand in as `true`.
    scripts = {
        "recon": f'"{sys.executable}" -m reconciler "$@" || [ $? -eq 2 -a "$1" = diff ]',
        "test": "true",
        "bench": "true",
    }
    if "consul" in text:
        environment |= request.getfixturevalue("consul").environment
    if "terraform " in text:
        terraform = request.getfixturevalue("terraform")
        environment = terraform.environment() | {"TF_CLI_ARGS_apply": "-auto-approve"}
        scripts["terraform"] = f'"{terraform.binary}" "$@"'
    for name, line in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (programs / name).chmod(0o755)
    SETTINGS.get(page.stem, lambda *_: None)(request.getfixturevalue("aws"), recon, text)

    environment["PATH"] = os.pathsep.join((str(programs), environment["PATH"]))
    done = subprocess.run(["sh", "-e", "-c", text], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def a_role_made_by_hand(aws, recon, text):
    tags = [{"Key": "team", "Value": "shop"}]
    aws.client("iam").create_role(RoleName="old", AssumeRolePolicyDocument=json.dumps(trust()), Tags=tags)


def a_deployment(aws, recon, text):
    recon("init").expect(0)
    recon("update", "--yes").expect(0)


def a_pull_request(aws, recon, text):
    recon("init").expect(0)
    recon("diff", "--save", "plan.json").expect(2)


SETTINGS = {"adopting": a_role_made_by_hand, "leaving": a_deployment, "ci": a_pull_request}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.+)", target.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_current(recon):
    current = recon("explain", "--format=markdown").expect(0).out
    assert (ROOT / "docs/kinds.md").read_text() == current, "Run: hack/recon explain --format markdown > docs/kinds.md"
