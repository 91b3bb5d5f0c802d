import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler import Deployment, ReconError, resolve_template
from reconciler.engine.references import Reference, compose
from reconciler.targets.cloudformation import CloudFormation, logical_id
from reconciler.targets.terraform import local_name
from reconciler.tasks import IAMRole, IAMRolePolicy, IAMUser
from support.cfn_lint import lint_template
from support.contract import deployment_of
from support.policies import allow, policy, role, role_policy, trust

READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
THEIR_ROLE = "arn:aws:iam::123456789012:role/theirs"
AWKWARD = ["${a}", "$${a}", "%{if}", "%%{", "$", "$$", '"\\', "${!a}", "${{ x }}", "é\n", "//", "$\r${a}", "\r\n"]


def emitted(tmp_path, target, tasks, **settings):
    return json.loads(deployment_of(tmp_path, tasks, **settings).render(target, tmp_path / "out")[0].read_text())


def test_addresses_and_logical_ids_are_storage_formats():
    tasks = [IAMRole(name="web"), IAMRolePolicy(name="read", role="web"), IAMRole(name="9.a_b")]
    assert [(local_name(task), logical_id(task)) for task in tasks] == [
        ("web", "IAMRoleWeb7B4E36DF"),
        ("web_read", "IAMRolePolicyWebReadD83A67D2"),
        ("_9_a_b__ab8ad2ae", "IAMRole9ABAB8AD2AE"),
    ]


@given(st.lists(st.tuples(*[st.text("ab_-.A1", min_size=1, max_size=3)] * 2), unique=True, max_size=30))
def test_identifiers_are_valid_and_never_collide(names):
    tasks = [IAMRolePolicy(role=parent, name=name) for parent, name in names]
    for identifier, valid in (local_name, r"[A-Za-z_][\w-]*"), (logical_id, r"[A-Za-z0-9]{1,255}"):
        assert len({each for each in map(identifier, tasks) if re.fullmatch(valid, each)}) == len(tasks)


def test_a_tasks_further_resources_leave_other_tasks_addresses_free(tmp_path):
    large = {"Metadata": {"Padding": "x" * 52_000}, "Resources": {"Jobs": {"Type": "AWS::SQS::Queue"}}}
    rule = {"security_group": "app", "egress": True, "protocol": "tcp", "from_port": 1, "to_port": 1, "cidr": "::/0"}
    tasks = [
        {"kind": "Stack", "name": "app", "template": large, "template_bucket": "app"},
        {"kind": "S3Object", "name": "template", "bucket": "arn:aws:s3:::app", "content": "x"},
        {"kind": "SecurityGroup", "name": "app", "vpc": "vpc-0123456789abcdef0", "default_egress": True},
        {"kind": "SecurityGroupRule", "name": "default-egress-ipv4", **rule},
    ]
    resources = emitted(tmp_path, "terraform", tasks)["resource"]
    assert list(resources["aws_s3_object"]) == ["app_template", "app_large_template__5cbee1af"]
    assert list(resources["aws_vpc_security_group_egress_rule"]) == [
        "app_default_egress_ipv4__ffff2bd9",
        "app_default-egress-ipv4",
    ]


@pytest.mark.parametrize("target", ["terraform", "cloudformation"])
def test_output_does_not_depend_on_the_order_of_tasks(tmp_path, target):
    tasks = [
        role("a"),
        role("b"),
        policy("p"),
        *(role_policy(name, "x", external_policies=["p", READ_ONLY]) for name in "ab"),
    ]
    assert json.dumps(emitted(tmp_path, target, tasks)) == json.dumps(emitted(tmp_path, target, tasks[::-1]))


def test_text_stays_text_in_real_terraform(terraform, tmp_path):
    secret = Reference("var", "s")
    outputs = {f"o{n}": {compose([text]): compose([text, secret, text])} for n, text in enumerate(AWKWARD)}
    Deployment(name="shop", outputs=outputs, secrets={"s": None}).render("terraform", tmp_path)
    terraform.apply(tmp_path, "-var=s=S")
    assert terraform.outputs(tmp_path) == {f"o{n}": {text: f"{text}S{text}"} for n, text in enumerate(AWKWARD)}


@given(st.lists(st.sampled_from([*AWKWARD, Reference("aws", "region")]), min_size=1, max_size=4))
def test_text_stays_text_in_cloudformation(parts):
    web = IAMRole(name="web", assume_role_policy=trust(), description=compose(parts))
    template = CloudFormation(Deployment(name="shop", tasks=[web]).graph()).files()["template.json"]
    (resource,) = resolve_template(json.loads(template), region="eu-west-1")["Resources"].values()
    assert resource["Properties"]["Description"] == "".join(p if isinstance(p, str) else "eu-west-1" for p in parts)


@pytest.mark.parametrize(
    ("target", "task", "field"),
    [
        ("cloudformation", role("r", description="{{resolve:ssm:x}}"), "description"),
        ("cloudformation", role_policy(THEIR_ROLE, "p", external_policies=[READ_ONLY]), "external_policies"),
        ("terraform", role("r", tags={"k": "\u212b"}), "tags"),
        *(
            ("terraform", {"kind": "S3Object", "name": key, "bucket": "arn:aws:s3:::theirs", "content": "x"}, "name")
            for key in ("/a", "./a", "a//b")
        ),
    ],
)
def test_what_a_target_would_change_or_drop_is_refused_and_nothing_is_written(tmp_path, target, task, field):
    with pytest.raises(ReconError) as caught:
        emitted(tmp_path, target, [task])
    assert caught.value.problems[0].path[0] == field
    assert not (tmp_path / "out").exists()


def test_cloudformation_attaches_every_external_policy_without_a_cycle(tmp_path):
    own = policy("own", policy_document=allow("iam:PassRole", "${{ IAMRole/web.arn }}"))
    tasks = [role("web"), own, role_policy("web", "p", external_policies=["own", READ_ONLY])]
    tasks += (
        policy("cap"),
        role("capped", permissions_boundary="cap"),
        role_policy("capped", "p", external_policies=["cap"]),
    )
    assert lint_template(emitted(tmp_path, "cloudformation", tasks)) == []
    template = emitted(
        tmp_path, "cloudformation", [*tasks[:3], role_policy(THEIR_ROLE, "q", external_policies=["own"])]
    )
    assert lint_template(template) == []
    properties = {each["Type"]: each["Properties"] for each in resolve_template(template)["Resources"].values()}
    assert properties["AWS::IAM::Role"]["ManagedPolicyArns"] == [READ_ONLY]
    assert sorted(properties["AWS::IAM::ManagedPolicy"]["Roles"]) == ["theirs", "web"]


def test_a_reference_in_a_condition_key_reaches_cloudformation(tmp_path):
    conditional = allow(Condition={"StringEquals": {"${{ aws.region }}:sub": "x"}})
    template = emitted(tmp_path, "cloudformation", [policy("p", policy_document=conditional)])
    (resource,) = resolve_template(template, region="eu-west-1")["Resources"].values()
    assert json.loads(resource["Properties"]["PolicyDocument"]) == allow(
        Condition={"StringEquals": {"eu-west-1:sub": "x"}}
    )


def test_a_null_in_a_pattern_reaches_cloudformation_as_text(tmp_path):
    pattern = {"detail": {"owner": [None]}}
    template = emitted(tmp_path, "cloudformation", [{"kind": "EventBridgeRule", "name": "r", "event_pattern": pattern}])
    (resource,) = template["Resources"].values()
    assert json.loads(resource["Properties"]["EventPattern"]) == pattern


def test_a_secret_cannot_change_the_structure_of_a_policy_in_cloudformation(tmp_path):
    conditional = allow(Condition={"StringEquals": {"${{ aws.region }}:sub": "${{ var.s }}"}})
    tasks = [policy("p", policy_document=conditional), role("r", description="${{ var.s }}")]
    template = emitted(tmp_path, "cloudformation", tasks, variables={"s": {"secret": True}})
    (name,) = template["Parameters"]
    resolve_template(template, parameters={name: "plain ${é}"}, region="eu-west-1")
    with pytest.raises(ReconError, match=name):
        resolve_template(template, parameters={name: 'a","b":"c'}, region="eu-west-1")


def test_terraform_escapes_a_stacks_output_inside_a_policy(tmp_path):
    shared = {"kind": "Stack", "name": "app", "lifecycle": "Ignore"}
    module = emitted(
        tmp_path, "terraform", [shared, policy("p", policy_document=allow("s3:*", "${{ Stack/app.Arn }}"))]
    )
    quoted = 'jsonencode(data.aws_cloudformation_stack.app.outputs["Arn"])'
    assert quoted in module["resource"]["aws_iam_policy"]["p"]["policy"]


def test_order_protection_and_shared_things_reach_both_targets(tmp_path):
    shared = {"kind": "IAMPolicy", "name": "cap", "lifecycle": "ExistsAndValidates"}
    tasks = [role("a"), role("b", depends_on=["IAMRole/a"], protect=True, permissions_boundary="cap"), shared]
    tasks.append(role("gone", state="absent"))

    module = emitted(tmp_path, "terraform", tasks)
    assert module["data"] == {"aws_iam_policy": {"cap": {"name": "cap"}}}
    assert list(module["resource"]["aws_iam_role"]) == ["a", "b"]
    b = module["resource"]["aws_iam_role"]["b"]
    assert (b["depends_on"], b["lifecycle"]) == (["aws_iam_role.a"], {"prevent_destroy": True})

    template = emitted(tmp_path, "cloudformation", tasks)
    b = template["Resources"][logical_id("IAMRole/b")]
    assert (b["DependsOn"], b["DeletionPolicy"]) == ([logical_id("IAMRole/a")], "Retain")
    assert [b["Properties"]["PermissionsBoundary"]["Ref"]] == list(template["Parameters"])


def test_a_template_past_cloudformations_limit_is_refused(tmp_path):
    with pytest.raises(ReconError, match="501 resources"):
        Deployment(name="shop", tasks=[IAMUser(name=f"u{n}") for n in range(501)]).render("cloudformation", tmp_path)


@pytest.mark.parametrize(
    ("names", "message"), [([f"o{n}" for n in range(201)], "201 outputs"), (["_"], "needs a letter or a digit")]
)
def test_outputs_that_cloudformation_would_reject_are_refused(tmp_path, names, message):
    with pytest.raises(ReconError, match=message):
        emitted(tmp_path, "cloudformation", [role("r")], outputs=dict.fromkeys(names, "x"))


def test_an_attachments_address_does_not_depend_on_which_tasks_list_it(tmp_path):
    for names in "b", "ab":
        tasks = [role("web"), policy("own"), *(role_policy("web", name, external_policies=["own"]) for name in names)]
        resources = emitted(tmp_path, "terraform", tasks)["resource"]
        assert list(resources["aws_iam_role_policy_attachment"]) == ["web_own"]
        assert list(resources["aws_iam_role_policy_attachments_exclusive"]) == ["web"]
