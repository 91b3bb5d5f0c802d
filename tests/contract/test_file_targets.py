"""Every kind, through Terraform and CloudFormation."""

import json
from contextlib import suppress

import pytest

from reconciler import ReconError, resolve_template
from reconciler.engine import Local
from reconciler.engine.registry import kind_named
from support.cfn_lint import lint_template
from support.contract import all_examples, deployment_of, merged, write_manifest

TARGETS = ("terraform", "cloudformation")


def rendered(example, task, target, folder):
    paths = deployment_of(folder, [*example.given, task]).render(target, folder / "out")
    return [path.read_text() for path in paths]


def refusal(example, task, target, folder):
    with pytest.raises(ReconError) as caught:
        rendered(example, task, target, folder)
    return [problem for problem in caught.value.problems if problem.task.startswith(f"{task['kind']}/")]


@pytest.mark.parametrize("target", TARGETS)
def test_every_field_reaches_the_target_or_is_refused_by_name(example, target, tmp_path):
    refused = example.refused.get(target, ())
    if "kind" in refused:
        assert refusal(example, example.task, target, tmp_path)
        return
    task = example.expressible(target)
    for field in refused:
        (problem,) = refusal(example, {**task, field: example.task[field]}, target, tmp_path)
        assert problem.path[0] == field

    whole = rendered(example, task, target, tmp_path)
    sent = {name for name, field in example.kind.fields().items() if name in task and Local not in field.flags}
    for name in sent - example.changes.keys() - {"name"}:
        with suppress(ReconError):  # the task is not valid without it
            assert rendered(example, {**task, name: None}, target, tmp_path) != whole, name
    for name in filter(sent.__contains__, example.changes):
        task = {**task, name: example.changes[name]}
        before, whole = whole, rendered(example, task, target, tmp_path)
        assert whole != before, name


def test_the_template_passes_cfn_lint_and_resolves(tmp_path):
    examples = [each for each in all_examples() if "kind" not in each.refused.get("cloudformation", ())]
    tasks = merged([*each.given, each.expressible("cloudformation")] for each in examples)
    template, *_ = deployment_of(tmp_path, tasks).render("cloudformation", tmp_path)

    assert lint_template(template) == []
    resolved = resolve_template(template, region="us-east-1", account="123456789012")
    assert resolved["Resources"].keys() == json.loads(template.read_text())["Resources"].keys()


@pytest.mark.parametrize("lifecycle", ["Sync", "ExistsAndValidates"])
def test_terraform_validates_every_field_and_attribute(terraform, tmp_path, lifecycle):
    examples = [each for each in all_examples() if "kind" not in each.refused.get("terraform", ())]
    tasks = [
        {**task, "lifecycle": lifecycle, **({"region": "us-east-1"} if kind_named(task["kind"]).regional else {})}
        for task in merged([*each.given, each.expressible("terraform")] for each in examples)
    ]
    linked = deployment_of(tmp_path, tasks).graph().tasks.values()
    references = [task.ref(attribute) for task in linked for attribute in task.declared_outputs()]
    deployment_of(tmp_path, tasks, outputs={"all": references}).render("terraform", tmp_path)

    report = json.loads(terraform.run(tmp_path, "validate", "-json", codes=(0, 1)).stdout)
    assert report["diagnostics"] == []


@pytest.fixture
def manifest(aws, consul, tmp_path):
    """Every example that real Terraform can apply to the emulators, in one manifest: Terraform is slow to start."""
    examples = [e for e in all_examples() if "kind" not in e.refused.get("terraform", ()) and not e.not_by_terraform]
    tasks = merged(
        [*each.given, each.without(*each.unemulated, *each.refused.get("terraform", ()))] for each in examples
    )
    return write_manifest(tmp_path, tasks, tags={"team": "platform"})


def test_what_terraform_applies_is_no_difference(manifest, terraform, recon, tmp_path):
    recon("update", "-f", manifest, "--target=terraform", "--out", tmp_path / "out").expect(0)
    terraform.apply(tmp_path / "out")

    recon("diff", "-f", manifest).expect(0)


def test_terraform_takes_over_with_only_imports_and_the_change_of_mark(manifest, terraform, recon, tmp_path):
    recon("update", "-f", manifest, "--yes").expect(0)
    recon("update", "-f", manifest, "--target=terraform", "--imports", "--out", tmp_path / "out").expect(0)

    assert terraform.changes_beyond_marks(tmp_path / "out") == {}
