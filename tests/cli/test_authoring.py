"""What helps to write a manifest: init, schema, explain, permissions and completion."""

import jsonschema
import pytest

from support.contract import all_examples, write_manifest
from support.policies import role


def test_the_starter_runs_and_is_never_overwritten(aws, recon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recon("init").expect(0)
    assert "role_arn = arn:" in recon("update", "--yes").expect(0).out
    assert "exists already" in recon("init").expect(1).err


def test_the_schema_takes_every_example_and_catches_typos(recon):
    validator = jsonschema.Draft7Validator(recon("schema").expect(0).json)
    validator.check_schema(validator.schema)
    validator.validate({"name": "shop", "tasks": [example.task for example in all_examples()]})
    validator.validate({"tasks": [role("a", max_session_duration="${{ var.x }}")]})
    for task in role("a", descripton="x"), role("a", state="gone"), role("a", max_session_duration="x"), {"kind": "X"}:
        with pytest.raises(jsonschema.ValidationError):
            validator.validate({"tasks": [task]})


def test_explain(recon):
    assert "IAMRolePolicy" in recon("explain").expect(0).out
    assert "Not in the cloudformation target" in recon("explain", "IAMPolicy").expect(0).out
    assert "Did you mean 'IAMRole'?" in recon("explain", "iamrole").expect(1).err


def test_the_printed_policies_are_enough_and_no_more_than_the_kinds_need(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, [role("web")])
    plan, apply = (
        {action for statement in policy["Statement"] for action in statement["Action"]}
        for policy in recon("permissions", "-f", manifest).expect(0).json.values()
    )
    assert all(action.split(":")[1].startswith(("Get", "List", "Describe")) for action in plan)
    assert {action.split(":")[0] for action in apply - plan} == {"iam", "ssm"}
    assert not apply & {"iam:CreateUser", "iam:PutRolePolicy"}

    recon("update", "-f", manifest, "--yes").expect(0)
    recon("delete", "-f", manifest, "--yes").expect(0)
    assert {call for call in aws.wire.calls if " " not in call} - {"sts:GetCallerIdentity"} <= apply


@pytest.mark.parametrize(
    ("words", "offered"),
    [("recon upd", "update"), ("recon explain IAMO", "IAMOIDCProvider"), ("recon update --target ter", "terraform")],
)
def test_completion(recon, words, offered):
    environment = {"_RECON_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert recon.spawn(env=environment).result().out == f"plain,{offered}\n"
    assert "_RECON_COMPLETE" in recon("completion", "zsh").expect(0).out
