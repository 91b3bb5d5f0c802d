"""The harness itself: a fault that silently fails to happen would make other tests pass for nothing."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
import urllib3
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError, EndpointConnectionError

from reconciler import __version__
from support import ROOT
from support.aws import ACCOUNT, AMI, OTHER_AMI
from support.cfn_lint import lint_template

POLICY = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]})
LISTINGS = {
    "iam": "list_roles",
    "ec2": "describe_vpcs",
    "s3": "list_buckets",
    "sqs": "list_queues",
    "route53": "list_hosted_zones",
}
SESSION = boto3.Session(region_name="us-east-1")


def proxied(service):
    """A client that finds its endpoint as the product does, and never retries."""
    return SESSION.client(service, config=Config(retries={"total_max_attempts": 1}))


def outcome(call, **arguments):
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    except ConnectionClosedError:
        return "lost"
    return "ok"


def users(aws):
    return sorted(user["UserName"] for user in aws.client("iam").list_users()["Users"])


def test_nothing_is_reachable_without_a_fixture():
    with pytest.raises(EndpointConnectionError, match=r"127\.0\.0\.1"):
        proxied("iam").list_roles()


def test_reset_empties_the_account_and_the_proxy(aws):
    proxied("iam").create_user(UserName="a")
    aws.wire.deny("*")
    aws.reset()
    assert (users(aws), aws.wire.calls) == ([], [])
    assert proxied("sts").get_caller_identity()["Account"] == ACCOUNT
    assert {image["ImageId"] for image in aws.client("ec2").describe_images()["Images"]} == {AMI, OTHER_AMI}


def test_calls_are_named_and_direct_ones_are_not_recorded(aws):
    s3, key = proxied("s3"), "a b/é+%41?"
    s3.create_bucket(Bucket="logs")
    s3.put_bucket_tagging(Bucket="logs", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    s3.put_object(Bucket="logs", Key=key, Body=b"text")
    assert s3.head_object(Bucket="logs", Key=key)["ContentLength"] == 4
    assert [each["Key"] for each in aws.client("s3").list_objects_v2(Bucket="logs")["Contents"]] == [key]
    proxied("sqs").create_queue(QueueName="jobs")
    proxied("route53").list_hosted_zones()
    assert aws.wire.writes == ["s3:PUT bucket", "s3:PUT ?tagging", "s3:PUT object", "sqs:CreateQueue"]
    assert set(aws.wire.calls) - set(aws.wire.writes) == {"s3:HEAD object", "route53:GET /hostedzone"}


@pytest.mark.parametrize("service", LISTINGS)
def test_errors_take_each_protocols_shape(aws, service):
    call = getattr(proxied(service), LISTINGS[service])
    aws.wire.fail(f"{service}:*", "NotYet", "a <b> & c", skip=1)
    call()
    with pytest.raises(ClientError, match=r"\(NotYet\).*a <b> & c"):
        call()
    call()
    aws.wire.deny(f"{service}:*")
    assert outcome(call) in ("AccessDenied", "UnauthorizedOperation")


def test_a_scripted_reply_replaces_the_call(aws):
    aws.wire.reply("sqs:ListQueues", '{"QueueUrls": ["x"]}')
    assert proxied("sqs").list_queues()["QueueUrls"] == ["x"]


def test_a_lost_reply_takes_effect(aws):
    aws.wire.lose("iam:CreateUser")
    assert [outcome(proxied("iam").create_user, UserName=name) for name in "ab"] == ["lost", "ok"]
    assert users(aws) == ["a", "b"]


def test_the_rate_limit_is_per_service(aws):
    aws.wire.throttle(0.001)
    iam = proxied("iam")
    assert [outcome(iam.list_roles), outcome(iam.list_roles)] == ["ok", "Throttling"]
    assert outcome(proxied("sqs").list_queues) == "ok"


def test_random_faults_follow_their_seed(aws):
    iam, runs = proxied("iam"), []
    for _ in range(2):
        aws.reset()
        aws.wire.unreliable(fail=0.3, lose=0.3, seed=1)
        runs.append([outcome(iam.create_user, UserName=f"u{n}") for n in range(20)])
    assert runs[0] == runs[1]
    assert set(runs[0]) == {"ok", "lost", "ServiceUnavailable"}
    assert len(users(aws)) == 20 - runs[0].count("ServiceUnavailable")


@pytest.mark.parametrize(("after", "expected"), [(False, ["a"]), (True, ["a", "b"])])
def test_a_callback_runs_at_the_chosen_write(aws, after, expected):
    iam, seen = proxied("iam"), []
    aws.wire.at_write(2, lambda: seen.append(users(aws)), after=after, drop=True)
    iam.list_users()
    assert [outcome(iam.create_user, UserName=name) for name in "ab"] == ["ok", "lost"]
    assert seen == [expected] == [users(aws)]


def test_iam_listings_page(aws):
    direct, iam = aws.client("iam"), proxied("iam")
    direct.create_policy(PolicyName="p", PolicyDocument=POLICY)
    for name in "abc":
        direct.create_role(RoleName=name, AssumeRolePolicyDocument=POLICY, Tags=[{"Key": "k", "Value": "é"}])
        direct.put_role_policy(RoleName="a", PolicyName=name, PolicyDocument=POLICY)
    ours = {"Filter": ["Role", "LocalManagedPolicy"]}
    for action, arguments, cap, count in [
        ("get_account_authorization_details", {**ours, "PaginationConfig": {"PageSize": 3}}, None, 2),
        ("get_account_authorization_details", ours, 1, 4),
        ("list_roles", {}, 2, 2),
        ("list_role_policies", {"RoleName": "a"}, 1, 3),
        ("list_users", {}, 1, 1),
    ]:
        aws.wire.reset()
        aws.wire.page_size = cap
        paged, whole = (each.get_paginator(action).paginate(**arguments).build_full_result() for each in (iam, direct))
        assert (paged, len(aws.wire.calls)) == (whole, count)


def test_concurrent_writes_and_listings_overlap_in_the_proxy_but_not_in_moto(aws):
    aws.wire.latency = 0.02
    iam = proxied("iam")

    def work(n):
        iam.create_user(UserName=f"u{n}")
        iam.get_account_authorization_details()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(32)))
    assert len(users(aws)) == 32
    assert aws.wire.peak_concurrency > 1


def test_the_proxy_runs_on_its_own(aws):
    command = [sys.executable, "-m", "support.wire", aws.direct_url]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as process:
        try:
            SESSION.client("iam", endpoint_url=process.stdout.readline().strip()).create_user(UserName="a")
            assert process.stdout.readline() == "iam:CreateUser\n"
        finally:
            process.kill()
    assert users(aws) == ["a"]


def test_consul_enforces_acls_behind_the_proxy(consul):
    url = os.environ["CONSUL_HTTP_ADDR"] + "/v1/acl/policy"
    assert urllib3.request("PUT", url, json={"Name": "a"}).status == 403
    assert urllib3.request("PUT", url, json={"Name": "a"}, headers={"X-Consul-Token": consul.token}).status == 200
    assert {policy["Name"] for policy in consul.api("GET", "/v1/acl/policies")} == {"a", "global-management"}
    assert consul.wire.writes == ["consul:PUT /v1/acl/policy"] * 2


def test_consul_with_tls(start_consul):
    consul = start_consul(tls=True, verify_clients=True)
    url, identity = f"{consul.url}/v1/status/leader", os.environ["CONSUL_CLIENT_CERT"]
    known = urllib3.PoolManager(ca_certs=consul.ca_file, cert_file=identity, key_file=os.environ["CONSUL_CLIENT_KEY"])
    assert known.request("GET", url).status == 200
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.PoolManager(ca_certs=consul.ca_file, retries=False).request("GET", url)


def test_terraform_applies_to_the_emulator(aws, terraform, tmp_path):
    config = {
        "terraform": {"required_providers": {"aws": {"source": "registry.terraform.io/hashicorp/aws"}}},
        "resource": {"aws_s3_bucket": {"logs": {"bucket": "logs", "tags": {"team": "web"}}}},
    }
    (tmp_path / "main.tf.json").write_text(json.dumps(config))
    terraform.apply(tmp_path)
    assert aws.client("s3").get_bucket_tagging(Bucket="logs")["TagSet"] == [{"Key": "team", "Value": "web"}]


def test_cfn_lint_reports_errors_and_warnings():
    template = {"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}
    assert lint_template(template) == []
    template["Resources"]["Queue"]["Properties"] = {"Colour": "red"}
    template["Parameters"] = {"Unused": {"Type": "String"}}
    assert sorted(line.split()[0] for line in lint_template(template)) == ["E3002", "W2001"]


def test_recon_runs_alike_in_and_out_of_process(recon):
    assert __version__ in recon("--version").expect(0).out
    wrong = recon("--wrong").expect(1)
    assert "--wrong" in wrong.err
    assert recon.spawn("--wrong").result() == wrong


@pytest.mark.parametrize(
    ("ci", "code", "line"), [("", 0, "Skipped 1 tests; not installed: consul"), ("true", 1, "no skip")]
)
def test_a_missing_tool_skips_except_in_ci(tmp_path, ci, code, line):
    shutil.copytree(ROOT / "tests/support", tmp_path / "tests/support")  # away from .tools/
    shutil.copy(ROOT / "tests/conftest.py", tmp_path / "tests")
    (tmp_path / "tests/test_one.py").write_text("def test_one(consul): pass")
    environment = {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT), "CI": ci}
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, line in done.stdout) == (code, True), done.stdout


def test_the_benchmark_measures_a_row_and_outlives_a_failed_one(tmp_path):
    environment = {**os.environ, "PATH": str(tmp_path), "PYTHONPATH": f"{ROOT / 'hack'}:{ROOT / 'tests'}"}
    command = [sys.executable, "-m", "benchmark", "resolve-small", "start"]  # PATH has no node for the peer
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    rows = {line.split()[1]: line for line in done.stdout.splitlines() if line.startswith("|")}
    assert (done.returncode, "/ failed" in rows["resolve-small"], " MB |" in rows["start-help"]) == (1, True, True)
