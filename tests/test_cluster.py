"""The example cluster, through every target, and in and out of Terraform's hands."""

import json
import re
import runpy

import yaml

from reconciler import load, resolve_template
from reconciler import tasks as kinds
from support import ROOT
from support.cfn_lint import lint_template
from support.contract import write_manifest
from support.snapshot import differences, snapshot

CLUSTER = ROOT / "examples/cluster"
PROGRAM = ROOT / "examples/cluster.py"


def test_the_manifest_and_the_program_render_alike(tmp_path):
    for target in ("terraform", "cloudformation"):
        (written,) = load(CLUSTER).render(target, tmp_path / "yaml")
        (built,) = load(PROGRAM).render(target, tmp_path / "python")
        assert written.read_text() == built.read_text()


def test_the_template_passes_cfn_lint_and_resolves(tmp_path):
    (template,) = load(CLUSTER).render("cloudformation", tmp_path)

    assert lint_template(template) == []
    resources = resolve_template(template, region="us-east-1", account="123456789012")["Resources"].values()
    zones = [each["Properties"]["AvailabilityZone"] for each in resources if each["Type"] == "AWS::EC2::Subnet"]
    assert sorted(zones) == sorted(["us-east-1a", "us-east-1b", "us-east-1c"] * 2)


def test_it_converges_in_the_sandbox(recon):
    assert "Second plan: No changes" in recon("update", "-f", CLUSTER, "--sandbox", "--yes").expect(0).out


def test_deleting_it_leaves_the_account_as_it_was(aws, recon):
    before = snapshot(aws)
    recon("update", "-f", PROGRAM, "--yes").expect(0)
    recon("diff", "-f", CLUSTER).expect(0)
    assert differences(snapshot(aws), before)

    recon("delete", "-f", CLUSTER, "--yes").expect(0)

    assert differences(snapshot(aws), before) == []


def test_a_plan_costs_no_more_calls_with_more_subnets_groups_and_rules(aws):
    def calls_of_a_plan(deployment):
        deployment.apply()
        aws.wire.clear()
        assert deployment.plan().changes == []
        return sorted(aws.wire.calls)

    program = runpy.run_path(str(PROGRAM))
    small, large = (program["cluster"]("demo", "us-east-1", **program["SETTINGS"], zones=z) for z in ("a", "abcdef"))
    groups = [kinds.SecurityGroup(name=f"team-{number}", vpc="demo") for number in range(8)]
    rules = [
        kinds.SecurityGroupRule(
            name=f"port-{port}", security_group=group, protocol="tcp", from_port=port, cidr="10.0.0.0/8"
        )
        for group in groups
        for port in range(8000, 8005)
    ]

    assert calls_of_a_plan(small) == calls_of_a_plan(large.replaced(tasks=[*large.tasks, *groups, *rules]))


def test_another_teams_network_is_never_written_to(aws, recon, tmp_path):
    ec2 = aws.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    by_id, by_name = (
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.9.{n}.0/24", AvailabilityZone=f"us-east-1{zone}")["Subnet"][
            "SubnetId"
        ]
        for n, zone in enumerate("ab")
    )
    ec2.create_tags(Resources=[vpc, by_name], Tags=[{"Key": "Name", "Value": "theirs"}])
    theirs = {"name": "theirs", "lifecycle": "ExistsAndValidates"}
    differing = {"lifecycle": "ExistsAndWarnIfChanges", "map_public_ip_on_launch": True}
    tasks = [
        {"kind": "VPC", **theirs, "cidr": "10.9.0.0/16"},
        {"kind": "Subnet", **theirs, "vpc": "theirs", **differing},
        {"kind": "Subnet", "name": "ours", "vpc": vpc, "cidr": "10.9.2.0/24", "zone": "us-east-1c"},
        {"kind": "SecurityGroup", "name": "api", "vpc": "theirs"},
        {
            "kind": "NetworkLoadBalancer",
            "name": "api",
            "subnets": [by_id, "theirs", "ours"],
            "security_groups": ["api"],
        },
    ]
    manifest = write_manifest(tmp_path, tasks, tags={"cluster": "demo"})
    before = snapshot(aws)

    result = recon("update", "-f", manifest, "--adopt", "--prune", "--yes").expect(0)
    assert "map_public_ip_on_launch" in result.out + result.err
    recon("delete", "-f", manifest, "--yes").expect(0)

    naming_theirs = [r.name for r in aws.wire.requests if r.is_write and {vpc, by_id, by_name} & {*r.params.values()}]
    assert sorted(naming_theirs) == [
        "ec2:CreateSecurityGroup",
        "ec2:CreateSubnet",
        "elasticloadbalancing:CreateLoadBalancer",
    ]
    assert differences(snapshot(aws), before) == []


def remove_marks(aws):
    marks = ["recon:owner", "recon:task", "recon:target", "recon:tags"]
    ec2, iam, scaling, elb, dns, s3, sqs, events = map(
        aws.client, ("ec2", "iam", "autoscaling", "elbv2", "route53", "s3", "sqs", "events")
    )
    for tag in ec2.describe_tags()["Tags"]:
        if tag["Key"].startswith("recon:"):
            ec2.delete_tags(Resources=[tag["ResourceId"]], Tags=[{"Key": tag["Key"]}])
    for name in ("demo-control-plane", "demo-nodes"):
        iam.untag_role(RoleName=name, TagKeys=marks)
        iam.untag_instance_profile(InstanceProfileName=name, TagKeys=marks)
    for group in scaling.describe_auto_scaling_groups()["AutoScalingGroups"]:
        scaling.delete_tags(Tags=[tag for tag in group["Tags"] if tag["Key"] in marks])
    balancer = elb.describe_load_balancers()["LoadBalancers"][0]["LoadBalancerArn"]
    listener = elb.describe_listeners(LoadBalancerArn=balancer)["Listeners"][0]
    for arn in (balancer, listener["ListenerArn"], listener["DefaultActions"][0]["TargetGroupArn"]):
        elb.remove_tags(ResourceArns=[arn], TagKeys=marks)
    zone = dns.list_hosted_zones()["HostedZones"][0]["Id"].rpartition("/")[2]
    dns.change_tags_for_resource(ResourceType="hostedzone", ResourceId=zone, RemoveTagKeys=marks)
    for record in dns.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"]:
        if record["Name"].startswith("_recon"):
            batch = {"Changes": [{"Action": "DELETE", "ResourceRecordSet": record}]}
            dns.change_resource_record_sets(HostedZoneId=zone, ChangeBatch=batch)
    s3.put_bucket_tagging(Bucket="demo-state-123456789012", Tagging={"TagSet": [{"Key": "cluster", "Value": "demo"}]})
    sqs.untag_queue(QueueUrl=sqs.list_queues()["QueueUrls"][0], TagKeys=marks)
    for rule in events.list_rules()["Rules"]:
        events.untag_resource(ResourceARN=rule["Arn"], TagKeys=marks)


def test_what_terraform_builds_is_no_difference_and_can_be_imported(aws, terraform, recon, tmp_path):
    far = {"name": "far", "region": "eu-west-1", "cidr": "10.1.0.0/24"}
    far_subnet = {"kind": "Subnet", **far, "vpc": "far", "zone": "${{ aws.region }}a"}
    second_region = write_manifest(tmp_path, [{"kind": "VPC", **far}, far_subnet], name="demo")
    load(CLUSTER, second_region).render("terraform", tmp_path)
    terraform.apply(tmp_path)

    recon("diff", "-f", CLUSTER, "-f", second_region).expect(0)
    subnets = aws.client("ec2", "eu-west-1").describe_subnets()["Subnets"]
    assert [each["AvailabilityZone"] for each in subnets if each["CidrBlock"] == far["cidr"]] == ["eu-west-1a"]

    remove_marks(aws)
    assert [line for line in snapshot(aws) if "recon:" in line] == []
    imported = tmp_path / "imported.yaml"
    recon("import", "--deployment=taken-over", "--out", imported).expect(0)
    changes = recon("update", "-f", imported, "--adopt", "--yes", "--format=json").expect(0).json["changes"]

    assert {field["field"] for change in changes for field in change["fields"]} == {"mark"}
    recon("diff", "-f", imported).expect(0)
    manifest = yaml.safe_load(imported.read_text())
    tasks = manifest["tasks"]
    assert sorted(task["kind"] for task in tasks) == sorted(
        type(t).__name__ for t in load(CLUSTER).graph().tasks.values()
    )
    assert manifest["tags"] == {"cluster": "demo"}
    # It has references in place of EC2's ids and the load balancer's address, and no user data.
    assert re.findall(r"\b(?!ami|state)[a-z]+-[0-9a-f]{8,}|\.elb\.|/etc/motd", json.dumps(tasks)) == []


def test_terraform_takes_it_over_with_only_imports_and_the_change_of_mark(aws, terraform, recon, tmp_path):
    recon("update", "-f", CLUSTER, "--yes").expect(0)
    recon("update", "-f", CLUSTER, "--target=terraform", "--imports", "--out", tmp_path).expect(0)

    assert terraform.changes_beyond_marks(tmp_path) == {}
