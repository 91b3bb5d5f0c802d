import json

import pytest

from support.inventory import account_contents
from support.policies import allow, policy, role, role_policy, trust

ADMIN = "arn:aws:iam::aws:policy/AdministratorAccess"


def by_hand(aws, name, **tags):
    tags = [{"Key": key.replace("_", ":"), "Value": value} for key, value in tags.items()]
    return aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust()), Tags=tags)[
        "Role"
    ]["Arn"]


def tags_of(aws, name):
    return {tag["Key"]: tag["Value"] for tag in aws.client("iam").list_role_tags(RoleName=name)["Tags"]}


def roles(aws):
    return sorted(each["RoleName"] for each in aws.client("iam").list_roles()["Roles"])


def test_the_mark_is_a_storage_format_and_goes_in_the_create_call(aws, run):
    run([role("a,b", protect=True)], "update", "--yes", "--no-lock", tags={"team": "x"}).expect(0)
    assert aws.wire.writes == ["iam:CreateRole"]
    assert tags_of(aws, "a,b") == {
        "team": "x",
        "recon:owner": "shop",
        "recon:task": "IAMRole/a=2c=b",
        "recon:target": "aws",
        "recon:protect": "true",
        "recon:tags": "yosi0",
    }


def test_something_unmarked_stops_the_plan_until_adopted(aws, run):
    by_hand(aws, "web", theirs="1")
    assert "--adopt" in run([role("web"), role("other")], "update", "--yes").expect(1).err
    assert aws.wire.writes == []

    assert "adopt IAMRole/web" in run([role("web")], "update", "--yes", "--adopt", "--no-lock").expect(0).out
    assert aws.wire.writes == ["iam:TagRole"]
    assert tags_of(aws, "web")["theirs"] == "1"
    run([role("web")], "diff").expect(0)


def test_another_deployments_mark_is_an_error_even_with_adopt_and_survives_delete(aws, run):
    by_hand(aws, "web", recon_owner="bank")
    assert "'bank'" in run([role("web")], "update", "--yes", "--adopt").expect(1).err
    run([role("web")], "delete", "--yes", "--adopt").expect(0)
    assert roles(aws) == ["web"]


def test_a_clone_of_our_mark_is_ambiguous(aws, run):
    run([role("web")], "update", "--yes").expect(0)
    clone = by_hand(aws, "copy", recon_owner="shop", recon_task="IAMRole/web")
    assert clone in run([role("web")], "diff").expect(1).err


def test_names_that_differ_only_in_case_are_one_role(aws, run):
    by_hand(aws, "Web")
    assert "exists already" in run([role("web")], "diff").expect(1).err
    assert "same thing" in run([role("web"), role("WEB")], "validate").expect(1).err


@pytest.mark.parametrize("target", ["terraform", "cloudformation"])
def test_what_a_file_target_deployed_is_read_but_not_written_until_adopted(aws, run, target):
    by_hand(aws, "web", recon_owner="shop", recon_task="IAMRole/web", recon_target=target)
    run([role("web")], "diff").expect(0)
    for tasks in [role("web", description="new")], [role("web"), role_policy("web", "p", policy_document=allow())]:
        run(tasks, "diff").expect(2)
        assert target in run(tasks, "update", "--yes").expect(1).err
        assert aws.wire.writes == []
    run([role("web")], "delete", "--yes").expect(1)

    run([role("web", description="new")], "update", "--yes", "--adopt").expect(0)
    assert tags_of(aws, "web")["recon:target"] == "aws"


def test_what_cloudformation_cannot_tag_is_known_by_its_stack(aws, run, tmp_path):
    tasks = [{"kind": "IAMInstanceProfile", "name": "web", "role": "web"}, role("web")]
    run(tasks, "update", "--target=cloudformation", "--out", tmp_path, tags={"team": "x"}).expect(0)
    body = (tmp_path / "template.json").read_text()
    aws.client("cloudformation").create_stack(StackName="any", TemplateBody=body, Capabilities=["CAPABILITY_NAMED_IAM"])
    run(tasks, "diff", tags={"team": "x"}).expect(0)


def test_others_tags_stay_and_ours_go_when_dropped(aws, run):
    run([role("web", tags={"old": "1", "kept": "1"})], "update", "--yes").expect(0)
    aws.client("iam").tag_role(RoleName="web", Tags=[{"Key": "theirs", "Value": "1"}])
    run([role("web", tags={"old": "1", "kept": "1"})], "diff").expect(0)
    run([role("web", tags={"kept": "1"})], "update", "--yes").expect(0)
    assert {key for key in tags_of(aws, "web") if ":" not in key} == {"kept", "theirs"}


def test_leftovers_show_when_the_last_of_their_kind_is_gone_and_go_only_with_prune(aws, run):
    run([policy("p"), role("web"), role_policy("web", "r", external_policies=["p"])], "update", "--yes").expect(0)
    user = [{"kind": "IAMUser", "name": "u"}]
    assert "leftover IAMRole/web" in run(user, "update", "--yes").expect(0).out
    run(user, "diff").expect(2)
    assert roles(aws) == ["web"]
    run(user, "update", "--yes", "--prune").expect(0)
    assert account_contents(aws, {"iam"}) == {"list_users: u": 1}


def test_undeclared_children_are_leftovers_unless_the_parent_shares(aws, run):
    run([role("web")], "update", "--yes").expect(0)
    aws.client("iam").put_role_policy(RoleName="web", PolicyName="extra", PolicyDocument=json.dumps(allow()))
    aws.client("iam").attach_role_policy(RoleName="web", PolicyArn=ADMIN)

    run([role("web", exclusive=False)], "diff", "--prune").expect(0)
    plan = run([role("web")], "diff", "--format=json").expect(2).json
    assert {change["id"]: change["action"] for change in plan["changes"]} == {
        "IAMRolePolicy/web/AdministratorAccess": "leftover",
        "IAMRolePolicy/web/extra": "leftover",
    }
    run([role("web")], "update", "--yes", "--prune").expect(0)
    assert account_contents(aws, {"iam"}) == {"list_roles: web": 1}


def test_a_policy_on_someone_elses_role_never_overwrites_or_deletes_without_adopt(aws, run):
    arn = by_hand(aws, "theirs")
    aws.client("iam").attach_role_policy(RoleName="theirs", PolicyArn=ADMIN)
    ours = role_policy(arn, "ours", policy_document=allow(), external_policies=[])
    run([ours], "update", "--yes").expect(0)
    run([ours], "diff").expect(0)
    run([{**ours, "policy_document": allow("s3:*")}], "update", "--yes").expect(1)
    assert "--adopt" in run([ours], "delete", "--yes").expect(0).err
    assert aws.wire.writes == []

    run([ours], "delete", "--yes", "--adopt", "--no-lock").expect(0)
    assert aws.wire.writes == ["iam:DeleteRolePolicy"]
    assert tags_of(aws, "theirs") == {}


def test_prune_refuses_an_empty_manifest_only_and_a_denied_listing(aws, run):
    run([role("a"), role("b")], "update", "--yes").expect(0)
    assert "no tasks" in run([], "update", "--yes", "--prune").expect(1).err
    assert "--only" in run([role("a")], "update", "--yes", "--prune", "--only", "IAMRole/a").expect(1).err
    aws.wire.deny("iam:ListOpenID*")
    assert "iam:ListOpenIDConnectProviders" in run([role("a")], "update", "--yes", "--prune").expect(1).err
    assert "leftovers may be missed" in run([role("a"), role("b")], "diff").expect(0).err
    assert roles(aws) == ["a", "b"]


def test_a_mass_deletion_needs_its_own_number(aws, run):
    tasks = [role(f"r{n}") for n in range(30)]
    run(tasks, "update", "--yes").expect(0)
    assert "--max-deletes 20" in run(tasks[:10], "update", "--yes", "--prune").expect(1).err
    run(tasks[:10], "update", "--yes", "--prune", "--max-deletes", "19").expect(1)
    run(tasks[:20], "diff", "--prune").expect(2)
    assert len(roles(aws)) == 30
    run(tasks[:10], "update", "--yes", "--prune", "--max-deletes", "20").expect(0)
    assert len(roles(aws)) == 10


def test_protection_outlasts_its_declaration_and_takes_an_apply_to_lift(aws, run):
    run([role("web", protect=True), role("b")], "update", "--yes").expect(0)
    run([role("web"), role("b")], "diff").expect(0)
    for tasks, arguments in (
        ([role("b")], ("update", "--prune")),
        ([role("web"), role("b")], ("delete",)),
        ([role("web", state="absent", protect=False), role("b")], ("update",)),
        ([role("web"), role("b")], ("update", "--replace", "IAMRole/web")),
    ):
        assert "protect: false" in run(tasks, *arguments, "--yes").expect(1).err
        assert aws.wire.writes == []
    run([role("web", protect=False), role("b")], "update", "--yes").expect(0)
    run([role("b")], "delete", "--yes").expect(0)
    assert roles(aws) == []


def test_an_immutable_change_needs_replace_which_restores_what_hung_on_it(aws, run):
    rest = [
        role_policy("web", "p", policy_document=allow()),
        {"kind": "IAMInstanceProfile", "name": "i", "role": "web"},
    ]
    run([role("web"), *rest], "update", "--yes").expect(0)
    moved = [role("web", path="/new/"), *rest]
    error = run(moved, "update", "--yes").expect(1).err
    assert "path: cannot be changed" in error and "--replace IAMRole/web" in error

    run(moved, "update", "--yes", "--replace", "IAMRole/web").expect(0)
    assert aws.client("iam").get_role(RoleName="web")["Role"]["Path"] == "/new/"
    run(moved, "diff").expect(0)


def test_the_account_guard(aws, run):
    assert "123456789012" in run([role("web")], "update", "--yes", account="000000000001").expect(1).err
    assert aws.wire.writes == []
    run([role("web")], "update", "--yes", account=123456789012).expect(0)


def test_the_exists_lifecycles_read_but_never_write(aws, run):
    def shared(lifecycle, **fields):
        return [{"kind": "IAMRole", "name": "theirs", "lifecycle": lifecycle, **fields}]

    assert "does not exist" in run(shared("ExistsAndValidates"), "diff").expect(1).err
    run(shared("Ignore"), "diff").expect(0)
    arn = by_hand(aws, "theirs", recon_owner="bank")
    outputs = {"outputs": {"arn": "${{ IAMRole/theirs.arn }}"}, "tags": {"team": "x"}}
    assert arn in run(shared("ExistsAndValidates"), "update", "--yes", "--adopt", **outputs).expect(0).out
    assert "description" in run(shared("ExistsAndValidates", description="x"), "update", "--yes").expect(1).err
    assert "warning" in run(shared("ExistsAndWarnIfChanges", description="x"), "update", "--yes").expect(0).err
    run(shared("ExistsAndValidates"), "delete", "--yes", "--adopt").expect(0)
    assert aws.wire.writes == []


def test_warn_if_insufficient_access_and_its_override(aws, run):
    aws.wire.deny("iam:CreateUser")
    tasks = [{"kind": "IAMUser", "name": "u"}, role("web")]
    assert "IAMUser/u: access denied to iam:CreateUser" in run(tasks, "update", "--yes").expect(1).err
    result = run(tasks, "update", "--yes", "--lifecycle-overrides", "IAMUser=WarnIfInsufficientAccess").expect(0)
    assert "warning: IAMUser/u: was not written" in result.err
    run(tasks, "diff", "--lifecycle-overrides", "IAMUser=Ignore").expect(0)


@pytest.mark.parametrize("lifecycle", ["WarnIfInsufficientAccess", "Ignore"])
def test_a_declared_thing_that_may_not_be_read_is_no_leftover(aws, run, lifecycle):
    run([policy("p")], "update", "--yes").expect(0)
    aws.wire.deny("iam:GetPolicyVersion")
    assert "was not checked" in run([policy("p", lifecycle=lifecycle)], "update", "--prune", "--yes").expect(0).err
    assert aws.wire.writes == []


def test_a_boundary_goes_only_once_its_role_has_let_go(aws, run):
    capped = [role("web", permissions_boundary="cap"), policy("cap")]
    run(capped, "update", "--yes").expect(0)
    for tasks, option in (capped, "--replace=IAMPolicy/cap"), ([role("web", description="new")], "--prune"):
        assert "while IAMRole/web uses it" in run(tasks, "update", "--yes", option).expect(1).err
        assert aws.wire.writes == []
    assert "--replace IAMRole/web too" in run(capped, "diff", "--replace=IAMPolicy/cap").expect(1).err
    run(capped, "update", "--yes", "--replace=IAMPolicy/cap", "--replace=IAMRole/web").expect(0)
    run([role("web", permissions_boundary="new"), policy("new")], "update", "--yes", "--prune", "--no-lock").expect(0)
    assert aws.wire.writes == ["iam:CreatePolicy", "iam:PutRolePermissionsBoundary", "iam:DeletePolicy"]


def test_a_leftover_that_a_task_names_by_its_arn_is_not_pruned(aws, run):
    def attaching(name):
        return [role("web"), role_policy("web", "p", external_policies=[name])]

    run([*attaching("shared"), policy("shared")], "update", "--yes").expect(0)
    tasks = attaching("arn:aws:iam::123456789012:policy/shared")
    assert "IAMRolePolicy/web/p still uses it" in run(tasks, "update", "--yes", "--prune").expect(1).err
    assert aws.wire.writes == []
    run(tasks, "delete", "--yes").expect(0)


@pytest.mark.parametrize(("fields", "options"), [({"lifecycle": "Ignore"}, []), ({}, ["--only=IAMRole/other"])])
def test_a_replacement_that_would_not_happen_is_an_error(run, fields, options):
    error = run([role("web", **fields), role("other")], "diff", "--replace=IAMRole/web", *options).expect(1).err
    assert "IAMRole/web: cannot be replaced" in error
