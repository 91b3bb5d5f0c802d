"""A canary goes in wherever a secret can, and must come out of no command."""

import logging
import traceback
from urllib.parse import quote

import pytest

from reconciler import ReconError, load
from support.contract import write_manifest
from support.policies import allow, role, role_policy

CANARY = "canary-7f3a/+x"
TOKEN = "ca9a4111-7f3a-4000-8000-00000000beef"
TEMPLATE = {
    "Parameters": {"Password": {"Type": "String", "NoEcho": True}},
    "Resources": {"Topic": {"Type": "AWS::SNS::Topic", "Properties": {"DisplayName": {"Ref": "Password"}}}},
}
TASKS = [
    role("web", description="is ${{ var.password }}"),
    role_policy(
        "web", "p", policy_document=allow(Effect="Deny", Condition={"StringEquals": {"k": "${{ var.password }}"}})
    ),
    {"kind": "Stack", "name": "db", "template": TEMPLATE, "parameters": {"Password": "${{ env.PASSWORD }}"}},
]


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", f"{CANARY}-of-the-stack")

    def write(*more):
        settings = {"variables": {"password": {"secret": True}}, "outputs": {"password": "${{ var.password }}"}}
        return write_manifest(tmp_path, [*TASKS, *more], **settings)

    return write


def assert_clean(*texts):
    assert [text for text in texts if "7f3a" in text] == []


def test_no_command_shows_or_writes_a_secret(aws, consul, recon, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    out = tmp_path / "out"

    def run(*arguments, password=CANARY, code=0):
        result = recon(*arguments, "-f", tmp_path / "recon.yaml", "--var", f"password={password}", "-v").expect(code)
        assert_clean(result.out, result.err)

    manifest()
    run("update", "--target=terraform", "--out", out)
    run("update", "--target=cloudformation", "--out", out, code=1)  # a secret output is refused there
    write_manifest(tmp_path, TASKS, variables={"password": {"secret": True}})
    run("update", "--target=cloudformation", "--out", out)

    manifest({"kind": "ACL", "name": "app", "token": "${{ env.TOKEN }}", "rules": [{"key": "a", "policy": "read"}]})
    for form in "text", "json", "markdown":
        run("diff", "--format", form, "--save", out / f"{form}.plan", code=2)
    run("graph", "--plan", "--out", out / "graph.html")
    run("update", "--yes")
    assert aws.client("iam").get_role(RoleName="web")["Role"]["Description"] == f"is {CANARY}"
    run("diff", password="rotated", code=2)  # the old secret is still live
    for command in "validate", "permissions", "outputs", "graph", "delete":
        run(command)
    for arguments in ("--kind=Stack",), ("--consul",):
        result = recon("import", "--deployment=shop", *arguments)
        assert_clean(result.out, result.err)
    assert CANARY in recon("outputs", "-f", tmp_path / "recon.yaml", f"--var=password={CANARY}", "--show-secrets").out
    run("delete", "--yes", "--log-format=json")

    assert_clean(*(file.read_text() for file in out.rglob("*") if file.is_file()))
    assert '"sensitive": true' in (out / "main.tf.json").read_text()
    assert '"NoEcho": true' in (out / "template.json").read_text()


def test_a_defect_does_not_show_it(recon, manifest, monkeypatch):
    def fail(run):
        raise KeyError(CANARY)

    monkeypatch.setattr("reconciler.deployment.make_plan", fail)
    assert "KeyError('(secret)')" in recon("diff", "-f", manifest(), f"--var=password={CANARY}").expect(1).err


def test_neither_exceptions_nor_the_debug_log_hold_it(aws, manifest, caplog):
    caplog.set_level(logging.DEBUG)
    aws.wire.fail("iam:PutRolePolicy", "MalformedPolicyDocument", f"bad value {CANARY} in {quote(CANARY, '')}")
    deployment = load(manifest(), variables={"password": CANARY})

    with pytest.raises(ReconError, match="bad value") as caught:
        deployment.apply()

    shown = repr((deployment, deployment.tasks, caught.value, caught.value.result))
    assert_clean(caplog.text, shown, "".join(traceback.format_exception(caught.value)))
    caplog.clear()
    aws.client("sts").get_caller_identity()
    assert "GetCallerIdentityResult" in caplog.text  # the host's own calls are still logged
