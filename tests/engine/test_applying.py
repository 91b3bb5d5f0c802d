import logging
import signal
import threading

import boto3
import pytest

from reconciler import ApplyError, Deployment, ReconError
from reconciler.tasks import IAMRole, IAMRolePolicy
from support.contract import deployment_of, write_manifest
from support.inventory import account_contents
from support.policies import allow, document, policy, role, role_policy, trust
from support.wire import ALWAYS


def role_with_policy(name):
    return [role(name), role_policy(name, "read", policy_document=allow())]


def test_the_library_is_silent_and_leaves_logging_alone(aws, capsys, tmp_path):
    before = logging.root.handlers[:], logging.root.level
    nodes = IAMRole(name="nodes", assume_role_policy=trust())
    read = IAMRolePolicy(name="read", role=nodes, policy_document=allow("iam:PassRole", f"{nodes.arn}"))
    deployment = Deployment(name="shop", region="us-east-1", tasks=[read, nodes], session=boto3.Session())

    plan = deployment.plan()
    assert [(each.id, each.verb) for each in plan.changes] == [
        ("IAMRole/nodes", "create"),
        ("IAMRolePolicy/nodes/read", "create"),
    ]
    plan.apply()

    assert deployment.plan().changes == []
    live = aws.client("iam").get_role_policy(RoleName="nodes", PolicyName="read")["PolicyDocument"]
    assert live == allow("iam:PassRole", "arn:aws:iam::123456789012:role/nodes")
    assert deployment.render("terraform", tmp_path) == [tmp_path / "main.tf.json"]
    assert capsys.readouterr() == ("", "")
    assert (logging.root.handlers, logging.root.level) == before


def test_a_failure_skips_its_dependents_and_lets_the_rest_finish(aws, recon, tmp_path):
    aws.wire.fail("iam:CreatePolicy", "LimitExceeded", status=409, times=ALWAYS)
    tasks = [policy("p"), role_policy("a", "attach", external_policies=["p"]), *role_with_policy("a")]
    result = recon("update", "-f", write_manifest(tmp_path, tasks), "--yes", "--format=json").expect(1)
    assert result.json["result"] == {
        "done": ["IAMRole/a", "IAMRolePolicy/a/read"],
        "failed": ["IAMPolicy/p"],
        "skipped": ["IAMRolePolicy/a/attach"],
        "outputs": {},
    }
    assert aws.wire.count("iam:CreatePolicy") == 1


def test_a_task_does_not_wait_for_its_wave(aws, tmp_path):
    second_wave_ran = threading.Event()
    aws.wire.intercept(
        "iam:CreatePolicy", lambda request, forward: forward(request) if second_wave_ran.wait(20) else None
    )
    aws.wire.intercept("iam:PutRolePolicy", lambda request, forward: second_wave_ran.set() or forward(request))
    deployment_of(tmp_path, [policy("slow"), *role_with_policy("a")]).apply()
    assert aws.wire.count("iam:CreatePolicy") == 1


def trusting(name, arn):
    return role(
        name, assume_role_policy=document({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": arn}})
    )


def test_a_literal_arn_gives_an_edge_but_never_a_cycle(tmp_path):
    a, b = (f"arn:aws:iam::123456789012:role/{name}" for name in "ab")
    assert deployment_of(tmp_path, [trusting("a", b), role("b")]).graph().needs["IAMRole/a"] == {"IAMRole/b"}
    assert deployment_of(tmp_path, [trusting("a", b), trusting("b", a)]).graph().needs["IAMRole/a"] == set()


def test_a_cycle_is_reported_with_its_path(tmp_path):
    tasks = [
        role("a", depends_on=["IAMRole/b"]),
        role("b", depends_on=["IAMRole/c"]),
        trusting("c", "${{ IAMRole/a.arn }}"),
    ]
    with pytest.raises(ReconError, match="IAMRole/a -> IAMRole/b -> IAMRole/c -> IAMRole/a"):
        deployment_of(tmp_path, tasks).graph()


def test_a_long_chain_needs_no_recursion(recon, tmp_path):
    tasks = [role(f"r{n}", depends_on=[f"IAMRole/r{n - 1}"] if n else []) for n in range(2000)]
    assert recon("graph", "-f", write_manifest(tmp_path, tasks)).expect(0).out.count("-->") == 1999


def test_only_takes_a_task_and_what_it_needs(aws, tmp_path):
    result = deployment_of(tmp_path, [*role_with_policy("a"), role("b")]).apply(only=["IAMRolePolicy/read"])
    assert [action.id for action in result.done] == ["IAMRole/a", "IAMRolePolicy/a/read"]


def test_something_outside_that_does_not_exist_stops_the_plan(aws, tmp_path):
    tasks = [role("a"), role_policy("a", "p", external_policies=["arn:aws:iam::aws:policy/Typo"])]
    with pytest.raises(ReconError, match="policy/Typo does not exist"):
        deployment_of(tmp_path, tasks).plan()


def test_late_visibility_is_retried_only_for_what_this_run_made(aws, tmp_path):
    tasks = [*role_with_policy("a"), trusting("b", "${{ IAMRole/a.arn }}")]
    aws.wire.fail("iam:PutRolePolicy", "NoSuchEntity", status=404, times=2)
    aws.wire.fail("iam:CreateRole", "MalformedPolicyDocument", "Invalid principal in policy", times=2, skip=1)
    deployment_of(tmp_path, tasks).apply()
    assert aws.wire.count("iam:PutRolePolicy") == 3

    aws.wire.reset()
    aws.wire.fail("iam:PutRolePolicy", "NoSuchEntity", status=404)
    with pytest.raises(ApplyError, match="NoSuchEntity"):
        deployment_of(tmp_path, [*tasks, role("new"), role_policy("a", "more", policy_document=allow())]).apply()
    assert aws.wire.count("iam:PutRolePolicy") == 1


@pytest.mark.parametrize("fault", ["throttle", "fail", "lose"])
def test_an_unreliable_service_ends_like_a_reliable_one(aws, tmp_path, fault):
    deployment = deployment_of(tmp_path, [task for n in range(12) for task in role_with_policy(f"r{n}")])
    aws.wire.throttle(10) if fault == "throttle" else aws.wire.unreliable(**{fault: 0.2})
    deployment.apply()
    assert aws.wire.faults
    aws.wire.reset()
    assert deployment.plan().changes == []
    assert account_contents(aws, {"iam", "ssm"}).total() == 24


def test_a_failed_read_is_never_taken_for_absence(aws, recon, tmp_path):
    aws.wire.deny("iam:Get*", "iam:List*")
    result = recon("update", "-f", write_manifest(tmp_path, [role("a"), role("b")]), "--yes").expect(1)
    assert "IAMRole/a: access denied to iam:GetRole" in result.err
    assert aws.wire.writes == []


def test_an_unreachable_endpoint_is_one_clear_error(recon, tmp_path):
    error = recon("diff", "-f", write_manifest(tmp_path, [role("a"), role("b")])).expect(1).err
    assert error.count("error:") == 1 and "127.0.0.1" in error


def test_ctrl_c_lets_calls_end_starts_nothing_and_says_what_remains(aws, recon, tmp_path):
    def interrupted(request, forward):
        process.send_signal(signal.SIGINT)
        assert any("Interrupted" in line for line in iter(process.stderr.readline, ""))
        return forward(request)

    aws.wire.intercept("iam:CreateRole", interrupted)
    process = recon.spawn("update", "-f", write_manifest(tmp_path, role_with_policy("a")), "--yes")
    assert process.wait(60) == 1
    assert "skipped: IAMRolePolicy/a/read" in process.result().out
    assert account_contents(aws, {"iam", "ssm"}) == {"list_roles: a": 1}


def test_a_second_ctrl_c_exits_with_a_call_in_flight(aws, recon, tmp_path):
    exits = []

    def interrupted_twice(request, forward):
        process.send_signal(signal.SIGINT)
        assert any("Interrupted" in line for line in iter(process.stderr.readline, ""))
        process.send_signal(signal.SIGINT)
        exits.append(process.wait(30))

    aws.wire.intercept("iam:CreateRole", interrupted_twice)
    process = recon.spawn("update", "-f", write_manifest(tmp_path, role_with_policy("a")), "--yes")
    process.wait(60)
    aws.wire.settle()
    assert exits == [1]


def test_a_role_is_assumed_for_every_call(aws, tmp_path, monkeypatch):
    for name in "AWS_REGION", "AWS_DEFAULT_REGION":  # the manifest's region must do
        monkeypatch.delenv(name, raising=False)
    arn = "arn:aws:iam::210987654321:role/deployer"
    outputs = {"arn": "${{ IAMRole/a.arn }}"}
    result = deployment_of(tmp_path, [role("a")], assume_role=arn, account="210987654321", outputs=outputs).apply()
    assert result.outputs == {"arn": "arn:aws:iam::210987654321:role/a"}
    assert account_contents(aws, {"iam"}) == {}


def test_a_role_that_cannot_be_assumed_is_not_blamed_on_the_call_that_needed_it(aws, tmp_path):
    aws.wire.deny("sts:AssumeRole")
    with pytest.raises(ReconError, match=r"^sts:AssumeRole failed: AccessDenied"):
        deployment_of(tmp_path, [role("a")], assume_role="arn:aws:iam::210987654321:role/deployer").plan()


def test_a_reply_that_cannot_be_parsed_is_reported_with_its_status(aws, tmp_path, monkeypatch):
    monkeypatch.setattr("reconciler.targets.aws.client.FAULT_SECONDS", 0)
    aws.wire.reply("sts:GetCallerIdentity", "upstream broke", status=502, times=ALWAYS)
    with pytest.raises(ReconError, match="GetCallerIdentity got HTTP 502 with a body"):
        deployment_of(tmp_path, [role("a")]).plan()
