import json

import pytest

from reconciler import ReconError
from support.contract import deployment_of
from support.policies import allow, policy, role, role_policy

READ_ONLY, ADMIN = (f"arn:aws:iam::aws:policy/{name}" for name in ("ReadOnlyAccess", "AdministratorAccess"))


def sized(characters):
    return allow(
        resource="arn:aws:s3:::"
        + "x" * (characters - len(json.dumps(allow(resource="arn:aws:s3:::"), separators=(",", ":"))))
    )


def attached(aws):
    return {
        each["PolicyArn"] for each in aws.client("iam").list_attached_role_policies(RoleName="r")["AttachedPolicies"]
    }


def test_an_empty_document_removes_the_policy_and_is_then_no_change(aws, tmp_path):
    deployment_of(tmp_path, [role("r"), role_policy("r", "p", policy_document=allow())]).apply()
    for empty, changes in ({}, 1), ("", 0):
        assert (
            len(deployment_of(tmp_path, [role("r"), role_policy("r", "p", policy_document=empty)]).apply().done)
            == changes
        )
    assert aws.client("iam").list_role_policies(RoleName="r")["PolicyNames"] == []


def test_the_lists_of_a_roles_tasks_are_exact_together(aws, tmp_path):
    def lists(first, second, **fields):
        tasks = [role_policy("r", "a", external_policies=first), role_policy("r", "b", external_policies=second)]
        return deployment_of(tmp_path, [role("r", **fields), policy("ours"), *tasks])

    lists([READ_ONLY, ADMIN], ["ours"]).apply()
    assert lists([ADMIN, READ_ONLY], ["ours"]).plan().changes == []
    assert lists([], ["ours"], exclusive=False).plan().changes == []
    lists([], [READ_ONLY]).apply()
    assert attached(aws) == {READ_ONLY}
    assert lists([], [READ_ONLY]).plan().changes == []


def test_size_is_counted_without_white_space_and_over_the_whole_role(aws, tmp_path):
    indented = json.dumps(sized(7000), indent=500)
    assert len(indented) > 12000
    deployment_of(tmp_path, [role("r"), role_policy("r", "a", policy_document=indented)]).graph()

    two = [role("r"), *(role_policy("r", name, policy_document=sized(6000)) for name in "ab")]
    with pytest.raises(ReconError, match=r"12,000 characters.*10,240"):
        deployment_of(tmp_path, two).graph()

    deployment_of(tmp_path, two[:2]).apply()
    with pytest.raises(ReconError, match="12,000 characters"):
        deployment_of(tmp_path, two[::2]).plan()
    aws.wire.clear()
    deployment_of(tmp_path, two[::2]).apply(prune=True, lock=False)
    assert aws.wire.writes == ["iam:DeleteRolePolicy", "iam:PutRolePolicy"]


def test_the_oldest_version_makes_room_and_the_plan_says_so(aws, tmp_path):
    notes = []
    for n in range(7):
        plan = deployment_of(tmp_path, [policy("p", policy_document=allow(f"s3:Get{n}"))]).plan()
        notes += plan.changes[0].notes
        plan.apply(lock=False)
    assert notes == [f"IAM keeps 5 versions, so the oldest, {version}, is deleted" for version in ("v1", "v2")]
    assert len(deployment_of(tmp_path, [policy("p")]).apply(destroy=True).done) == 1


def test_changing_the_description_keeps_the_session_duration(aws, tmp_path):
    deployment_of(tmp_path, [role("r", max_session_duration=7200)]).apply()
    deployment_of(tmp_path, [role("r", description="new")]).apply()
    (request,) = (each for each in aws.wire.requests if each.name == "iam:UpdateRole")
    assert request.params["MaxSessionDuration"] == "7200"


def fleet(count):
    return [
        *(policy(f"shared-{n}") for n in range(5)),
        *(role(f"r{n}", description="x") for n in range(count)),
        *(
            role_policy(f"r{n}", "p", policy_document=allow(), external_policies=[f"shared-{n % 5}"])
            for n in range(count)
        ),
    ]


def test_a_no_op_plan_of_500_roles_takes_at_most_40_calls(aws, tmp_path):
    deployment = deployment_of(tmp_path, fleet(500))
    deployment.apply()
    aws.wire.clear()
    assert deployment.plan().changes == []
    assert len(aws.wire.calls) <= 40


def test_every_page_is_read(aws, tmp_path):
    deployment = deployment_of(tmp_path, fleet(22))
    deployment.apply()
    aws.wire.page_size = 1
    assert deployment.plan().changes == []
    assert aws.wire.count("iam:ListRoles") == 22


def test_roles_are_read_one_by_one_where_the_bulk_read_is_denied_or_needless(aws, tmp_path):
    deployment_of(tmp_path, fleet(3)).apply()
    aws.wire.clear()
    assert deployment_of(tmp_path, fleet(3)).plan(only=["IAMRolePolicy/r0/p"]).changes == []
    assert aws.wire.count("iam:GetAccountAuthorizationDetails") == 0

    aws.wire.deny("iam:GetAccountAuthorizationDetails")
    plan = deployment_of(tmp_path, fleet(2)).plan()
    assert {action.id for action in plan.changes} == {"IAMRole/r2", "IAMRolePolicy/r2/p", "IAMRolePolicy/r2/shared-2"}


def test_what_moto_cannot_change_is_asked_for_correctly(aws, tmp_path):
    def tasks(client_id, **user):
        provider = {"kind": "IAMOIDCProvider", "name": "o", "url": "https://a.example", "client_ids": [client_id]}
        return [{**provider, "thumbprints": ["a" * 40]}, {"kind": "IAMUser", "name": "u", **user}]

    deployment_of(tmp_path, tasks("old")).apply()
    aws.wire.clear()
    for action in (
        "AddClientIDToOpenIDConnectProvider",
        "RemoveClientIDFromOpenIDConnectProvider",
        "PutUserPermissionsBoundary",
    ):
        aws.wire.reply(f"iam:{action}", f"<{action}Response/>")
    deployment_of(tmp_path, tasks("new", permissions_boundary=READ_ONLY)).apply(lock=False)
    sent = {
        each.name[4:7]: each.params.get("ClientID") or each.params["PermissionsBoundary"]
        for each in aws.wire.requests
        if each.is_write
    }
    assert sent == {"Add": "new", "Rem": "old", "Put": READ_ONLY}


@pytest.mark.parametrize(
    ("statement", "place"),
    [
        ({"Action": "GetObject"}, "Action"),
        ({"Resource": "my-bucket/*"}, "Resource"),
        ({"Sid": "two words"}, "Sid"),
        ({"Condition": {"StringEqual": {"k": "v"}}}, "StringEqual"),
        ({"Condition": {"ForAnyValue:StringLikeIfExists": {"k": None}}}, "k"),
    ],
)
def test_what_iam_would_refuse_is_found_offline(tmp_path, statement, place):
    with pytest.raises(ReconError) as caught:
        deployment_of(tmp_path, [policy("p", policy_document=allow(**statement))]).graph()
    assert [problem.path[-1] for problem in caught.value.problems] == [place]


def test_a_policy_that_is_only_read_is_neither_detached_nor_stranded(aws, tmp_path):
    def tasks(**fields):
        return [
            role("r"),
            role_policy("r", "a", external_policies=[READ_ONLY]),
            role_policy("r", "b", external_policies=[ADMIN], **fields),
        ]

    deployment_of(tmp_path, tasks()).apply()
    assert deployment_of(tmp_path, tasks(lifecycle="Ignore")).plan().changes == []
    with pytest.raises(ReconError, match="would go with IAMRole/r"):
        deployment_of(tmp_path, tasks(lifecycle="Ignore")).plan(destroy=True)


def test_replacing_a_role_restores_its_policies_and_the_trust_in_it_even_with_only(aws, tmp_path):
    trusting = {
        "Version": "2012-10-17",
        "Statement": {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "${{ IAMRole/r.arn }}"}},
    }
    deployment = deployment_of(
        tmp_path,
        [role("r"), role("other", assume_role_policy=trusting), role_policy("r", "p", policy_document=allow())],
    )
    deployment.apply()
    result = deployment.apply(only="IAMRole/r", replace="IAMRole/r")
    assert {action.id: action.verb for action in result.done} == {
        "IAMRole/r": "replace",
        "IAMRolePolicy/r/p": "replace",
        "IAMRole/other": "update",
    }


def test_what_others_hung_on_a_user_or_role_is_said_before_it_is_deleted(aws, tmp_path):
    deployment, iam = deployment_of(tmp_path, [role("r"), {"kind": "IAMUser", "name": "u"}]), aws.client("iam")
    deployment.apply()
    iam.create_instance_profile(InstanceProfileName="theirs")
    iam.add_role_to_instance_profile(InstanceProfileName="theirs", RoleName="r")
    assert "instance profile theirs" in str(deployment.plan(destroy=True).warnings)
    iam.attach_user_policy(UserName="u", PolicyArn=ADMIN)
    assert [action.id for action in deployment.plan().changes] == ["IAMUserPolicy/u/AdministratorAccess"]
    key = iam.create_access_key(UserName="u")["AccessKey"]["AccessKeyId"]
    with pytest.raises(ReconError, match=key):
        deployment.plan(destroy=True)


def test_a_deletion_waits_for_iam_to_see_what_was_detached(aws, tmp_path):
    deployment = deployment_of(tmp_path, [role("r"), role_policy("r", "p", external_policies=[READ_ONLY])])
    deployment.apply()
    aws.wire.fail("iam:DeleteRole", "DeleteConflict", status=409, times=3)
    deployment.apply(destroy=True)
    assert aws.client("iam").list_roles()["Roles"] == []
