import json
import threading

import pytest

from reconciler import ApplyError, ReconError
from reconciler.engine import lease
from reconciler.targets.aws import lease as ssm_lease
from support.contract import deployment_of, write_manifest
from support.inventory import account_contents
from support.policies import allow, role, role_policy

NAME = "/recon/shop/lease"
TASKS = [role("web"), role_policy("web", "read", policy_document=allow())]


def held_elsewhere(aws, **options):
    holder = lease.Holder("t", "ada", "far-away", 7, "", "noon")
    aws.client("ssm").put_parameter(Name=NAME, Type="String", Value=holder.text(), **options)


def iam_writes(aws):
    return [call for call in aws.wire.writes if call.startswith("iam:")]


def test_only_an_apply_with_changes_takes_it_and_it_is_released(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    recon("update", "-f", manifest).expect(0)
    assert aws.wire.count("ssm:*") == 0

    recon("update", "-f", manifest, "--yes").expect(0)
    assert aws.wire.writes == ["ssm:PutParameter", "iam:CreateRole", "iam:PutRolePolicy", "ssm:DeleteParameter"]

    aws.wire.clear()
    recon("update", "-f", manifest, "--yes").expect(0)
    assert aws.wire.writes == []


def test_one_that_a_finished_apply_left_is_cleared_though_nothing_is_left_to_do(aws, recon, tmp_path):
    command = "update", "-f", write_manifest(tmp_path, TASKS), "--yes"
    assert recon.kill_at_write(aws.wire, 3, *command, after=True).code == -9
    assert account_contents(aws, {"ssm"})
    recon(*command).expect(0)
    assert account_contents(aws, {"ssm"}) == {}

    held_elsewhere(aws)
    recon(*command).expect(0)
    assert account_contents(aws, {"ssm"})
    aws.wire.deny("ssm:*")
    recon(*command).expect(0)


def test_the_loser_is_told_who_holds_it(aws, recon, tmp_path):
    held_elsewhere(aws)
    result = recon("update", "-f", write_manifest(tmp_path, TASKS), "--yes", "--lock-timeout", "0.2").expect(1)
    assert "ada on far-away" in result.err
    assert iam_writes(aws) == []


def test_a_dead_holder_elsewhere_lapses(aws, recon, tmp_path, monkeypatch):
    monkeypatch.setattr(ssm_lease, "LAPSE_SECONDS", 0.3)
    held_elsewhere(aws)
    result = recon("update", "-f", write_manifest(tmp_path, TASKS), "--yes").expect(0)
    assert "Waiting for the apply by ada" in result.err
    assert aws.client("ssm").describe_parameters()["Parameters"] == []


def test_a_dead_holder_on_this_host_lapses_at_once(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    assert recon.kill_at_write(aws.wire, 2, "update", "-f", manifest, "--yes", after=True).code == -9
    recon("update", "-f", manifest, "--yes", "--lock-timeout", "0").expect(0)
    recon("diff", "-f", manifest).expect(0)


def test_of_two_who_take_over_a_lapsed_lease_only_the_first_writes(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(ssm_lease, "LAPSE_SECONDS", -1)
    held_elsewhere(aws)

    def rival_gets_there_first(request, forward):
        monkeypatch.setattr(ssm_lease, "LAPSE_SECONDS", 45)
        rival = lease.Holder("r", "rival", "far-away", 8, "", "noon").text(after=1)
        aws.client("ssm").put_parameter(Name=NAME, Type="String", Value=rival, Overwrite=True)
        return forward(request)

    aws.wire.intercept("ssm:PutParameter", rival_gets_there_first, skip=1)
    with pytest.raises(ReconError, match="another apply holds the lease"):
        deployment_of(tmp_path, TASKS).apply(lock_timeout=0.3)
    assert iam_writes(aws) == []


def test_a_holder_that_loses_it_stops_writing(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    plan = deployment_of(tmp_path, TASKS).plan()

    def stolen_meanwhile(request, forward):
        for _ in range(500):
            held_elsewhere(aws, Overwrite=True)  # again, if a renewal was in flight
            if plan.run._stopping.wait(0.1):
                break
        return forward(request)

    aws.wire.intercept("iam:CreateRole", stolen_meanwhile)
    with pytest.raises(ApplyError, match="lease was lost"):
        plan.apply()
    assert iam_writes(aws) == ["iam:CreateRole"]
    assert json.loads(aws.client("ssm").get_parameter(Name=NAME)["Parameter"]["Value"])["user"] == "ada"


def test_a_holder_that_cannot_renew_stops_writing(aws, tmp_path, monkeypatch):
    aws.wire.at_write(2, lambda: monkeypatch.setattr(lease, "TRUSTED_SECONDS", 0), after=True)
    with pytest.raises(ApplyError, match="lease was lost"):
        deployment_of(tmp_path, TASKS).apply()
    assert iam_writes(aws) == ["iam:CreateRole"]


def test_lost_replies_neither_block_nor_leave_it(aws, tmp_path):
    aws.wire.lose("ssm:PutParameter")
    aws.wire.lose("ssm:DeleteParameter")
    assert len(deployment_of(tmp_path, TASKS).apply(lock_timeout=0).done) == 2
    assert aws.wire.count("ssm:DeleteParameter") == 1


def test_a_renewal_whose_reply_is_lost_counts_if_it_took_effect(aws, tmp_path):
    held = ssm_lease.SsmLease(deployment_of(tmp_path, TASKS).plan().run.providers["aws"], 0)
    assert held.try_to_take() is None
    aws.wire.lose("ssm:PutParameter", times=2)
    assert held.renew()


def test_a_new_one_may_show_late_but_one_that_has_shown_and_gone_is_lost(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    renewed = threading.Event()
    aws.wire.fail("ssm:GetParameter", "ParameterNotFound", times=2)
    aws.wire.intercept("ssm:PutParameter", lambda request, forward: renewed.set() or forward(request), skip=1)
    aws.wire.intercept("iam:CreateRole", lambda request, forward: renewed.wait(10) and forward(request))
    assert len(deployment_of(tmp_path, TASKS).apply().done) == 2

    held = ssm_lease.SsmLease(deployment_of(tmp_path, TASKS).plan().run.providers["aws"], 0)
    assert held.try_to_take() is None and held.renew()
    aws.client("ssm").delete_parameter(Name=NAME)
    assert not held.renew()


def test_a_missing_permission_is_named_with_the_way_on(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    aws.wire.deny("ssm:*")
    error = recon("update", "-f", manifest, "--yes").expect(1).err
    assert "ssm:PutParameter" in error and "--no-lock" in error
    assert iam_writes(aws) == []
    recon("update", "-f", manifest, "--yes", "--no-lock").expect(0)


def test_a_plan_that_another_apply_has_overtaken_is_refused(aws, tmp_path):
    stale = deployment_of(tmp_path, TASKS).plan()
    deployment_of(tmp_path, TASKS[:1]).apply()
    aws.wire.clear()
    with pytest.raises(ReconError, match="IAMRole/web: was to create, and is now to keep"):
        stale.apply()
    assert iam_writes(aws) == []


def test_racing_applies_write_each_thing_once(aws, tmp_path):
    deployment = deployment_of(tmp_path, TASKS)
    all_have_planned, results = threading.Barrier(3), []

    def race():
        plans = []
        results.append(deployment.apply(on_plan=lambda plan: plans or plans.append(all_have_planned.wait(60))))

    racers = [threading.Thread(target=race) for _ in range(3)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert sorted(len(result.done) for result in results) == [0, 0, 2]
    assert iam_writes(aws) == ["iam:CreateRole", "iam:PutRolePolicy"]
    assert account_contents(aws, {"ssm"}) == {}


def test_a_plan_starts_again_when_another_run_deletes_what_it_is_reading(aws, tmp_path):
    deployment = deployment_of(
        tmp_path, [{"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16", "enable_dns_support": True}]
    )
    deployment.apply()

    def deleted_meanwhile(request, forward):
        aws.client("ec2").delete_vpc(VpcId=request.params["VpcId"])
        return forward(request)

    aws.wire.intercept("ec2:DescribeVpcAttribute", deleted_meanwhile)
    assert [action.verb for action in deployment.plan().changes] == ["create"]

    deployment.apply()
    aws.wire.fail("ec2:DescribeVpcAttribute", "InvalidVpcID.NotFound", times=99)
    with pytest.raises(ReconError, match="NotFound"):
        deployment.plan()
