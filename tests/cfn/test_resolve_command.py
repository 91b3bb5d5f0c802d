import json
import shutil
from pathlib import Path

import pytest
import yaml

from reconciler.errors import ReconError
from reconciler.resolving import resolve_template
from support import ROOT
from support.cfn_lint import lint_template

PROD = ("resolve", "-i", "service.yaml", "-p", "params/prod.json")


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/resolve", tmp_path / "work", ignore=shutil.ignore_patterns("*-resolved*"))
    monkeypatch.chdir(tmp_path / "work")


def written():
    return sorted(str(path) for path in Path().rglob("*-resolved*"))


def test_the_example_is_valid():
    assert lint_template(Path("service.yaml")) == []


@pytest.mark.parametrize(
    "params",
    [
        ["-p", "**/*.json"],
        ["-p", "params/{dev,prod}.json", "-p", "params/dev.json"],
        ["-p", "params/dev.json", "params/prod.json"],
    ],
)
def test_each_parameter_file_gives_json_and_yaml(recon, params):
    for _ in range(2):
        assert recon("resolve", "-i", "service.yaml", *params, "--strict").expect().err == ""
    assert written() == [f"service-resolved-{name}.{kind}" for name in ("dev", "prod") for kind in ("json", "yaml")]
    dev = json.loads(Path("service-resolved-dev.json").read_text())
    assert dev == yaml.safe_load(Path("service-resolved-dev.yaml").read_text())
    assert dev["Outputs"] == {"FastQueue": {"Value": "arn:aws:sqs:eu-west-1:012345678901:jobs-dev-fast"}}
    assert dev == resolve_template("service.yaml", params="params/dev.json", strict=True)


def test_options_win_over_files(recon):
    result = recon(*PROD, "--parameter", "Stage=dev", "--region", "cn-north-1", "-o", "-").expect()
    assert result.json["Outputs"]["FastQueue"]["Value"] == "arn:aws-cn:sqs:cn-north-1:111122223333:jobs-dev-fast"
    assert written() == []


def test_unknowns_fail_only_when_strict(recon):
    result = recon("resolve", "-i", "service.yaml", "-o", "out", "--region", "us-east-1").expect()
    assert result.err == "unknown: service.yaml:43: Outputs.FastQueue.Value: AWS::AccountId has no value\n"
    assert written() == ["out/service-resolved.json", "out/service-resolved.yaml"]
    assert "--account" in recon("resolve", "-i", "service.yaml", "--strict").expect(1).err
    with pytest.raises(ReconError, match="AWS::Region has no value"):
        resolve_template("service.yaml", strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "nowhere/*.json"], "no parameter file matches"),
        (["-p", "other/prod.json"], "would both write"),
        (["-p", "other/bad.json"], "service.yaml:6: Parameters.Stage: 'qa' is not among the AllowedValues"),
        (["-p", "other/bad.json"], "(with other/bad.json)"),
        (["--parameter", "Stgae=dev"], "Did you mean 'Stage'?"),
        (["--parameter", "AWS::Regoin=x"], "Did you mean 'AWS::Region'?"),
        (["--parameter", "hunter2"], "NAME=VALUE"),
        (["--parameter", "Stage=dev", "Password=hunter2"], "no parameter file matches"),
        (["--explain", "Resources.Archve"], "Did you mean 'Archive'?"),
        (["-i", "missing.yaml"], "cannot be read"),
    ],
)
def test_errors_come_before_any_write(recon, arguments, message):
    shutil.copytree("params", "other")
    Path("other/bad.json").write_text('[{"ParameterKey": "Stage", "ParameterValue": "qa"}]')
    errors = recon(*PROD, *arguments).expect(1).err
    assert message in errors and "hunter2" not in errors
    assert written() == []


def test_a_misspelt_resolver_is_noted(recon):
    Path("typo.json").write_text('{"RefResolvers": {"stage": "prod"}}')
    assert "Did you mean 'Stage'?" in recon("resolve", "-i", "service.yaml", "-p", "typo.json").expect().err


def test_explain(recon):
    assert recon(*PROD, "--explain", "Resources.Queuefast.Properties.KmsMasterKeyId").expect().out == (
        'Resources.Queuefast.Properties.KmsMasterKeyId = "alias/jobs"  (service.yaml:33)\n'
        '  Fn::If "IsProd" = "alias/jobs"\n'
        "    condition IsProd is true\n"
        '      Fn::Equals [{"Ref": "Stage"}, "prod"] = true\n'
        '        Ref Stage = "prod"  (given)\n'
        '    Fn::ImportValue "jobs-key" = "alias/jobs"\n'
    )
    for dropped in ("Resources.Archive.Properties", "Resources.Queuefast.Properties.KmsMasterKeyId"):
        text = recon("resolve", "-i", "service.yaml", "--explain", dropped).expect().out
        assert "is left out" in text and "condition IsProd is false" in text and "the parameter's default" in text


def test_files_as_windows_saves_them(recon):
    template = Path("service.yaml")
    template.write_text(template.read_text().replace("Work queues,", "|\n  очереди\n  队列 😀"), encoding="utf-8")
    clean = recon(*PROD, "-o", "-").expect().json
    for path in (template, Path("params/prod.json")):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert recon(*PROD, "-o", "-").expect().json == clean
    assert clean["Description"].startswith("очереди\n队列 😀")


def test_files_with_secrets_are_private(recon):
    recon(*PROD, "--show-secrets").expect()
    assert {Path(name).stat().st_mode & 0o777 for name in written()} == {0o600}
