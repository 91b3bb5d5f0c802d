import json

import pytest
import yaml

from support.policies import allow, trust

LITERAL = "${{ not.a.reference }}"


@pytest.fixture
def account(aws):
    iam = aws.client("iam")
    for name, options in {
        "shop-web": {"Description": LITERAL, "Tags": [{"Key": "team", "Value": "shop"}]},
        "bank-web": {"Tags": [{"Key": "recon:owner", "Value": "bank"}]},
        "linked": {"Path": "/aws-service-role/x.amazonaws.com/"},
    }.items():
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust()), **options)
    document = json.dumps(allow("iam:PassRole", "arn:aws:iam::123456789012:role/shop-web"))
    iam.attach_role_policy(
        RoleName="shop-web", PolicyArn=iam.create_policy(PolicyName="pass", PolicyDocument=document)["Policy"]["Arn"]
    )
    template = {
        "Resources": {
            "R": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "stacked", "AssumeRolePolicyDocument": trust()}}
        }
    }
    aws.client("cloudformation").create_stack(
        StackName="old", TemplateBody=json.dumps(template), Capabilities=["CAPABILITY_NAMED_IAM"]
    )
    return aws


def ids(result):
    return [f"{task['kind']}/{task['name']}" for task in yaml.safe_load(result.expect(0).out)["tasks"]]


def test_the_manifest_has_references_no_defaults_and_a_list_of_what_was_skipped(account, recon, tmp_path):
    result = recon("import", "--kind=IAMRole,IAMPolicy", "--out", tmp_path / "recon.yaml").expect(0)
    assert yaml.safe_load((tmp_path / "recon.yaml").read_text())["tasks"] == [
        {
            "kind": "IAMRole",
            "name": "shop-web",
            "assume_role_policy": trust(),
            "description": f"${LITERAL}",
            "tags": {"team": "shop"},
        },
        {"kind": "IAMRolePolicy", "name": "pass", "role": "shop-web", "external_policies": ["pass"]},
        {"kind": "IAMPolicy", "name": "pass", "policy_document": allow("iam:PassRole", "${{ IAMRole/shop-web.arn }}")},
    ]
    for reason in "bank-web: it belongs to the deployment bank", "linked: AWS manages", "stacked: the stack old":
        assert reason in result.err and reason in (tmp_path / "recon.yaml").read_text()
    assert "--force" in recon("import", "--out", tmp_path / "recon.yaml").expect(1).err

    recon("update", "-f", tmp_path, "--adopt", "--yes", "--no-lock").expect(0)
    assert sorted(account.wire.writes) == ["iam:TagPolicy", "iam:TagRole"]
    recon("diff", "-f", tmp_path).expect(0)


@pytest.mark.parametrize("option", ["--tag=team=shop", "--name=shop-*", "--kind=IAMRolePolicy"])
def test_filters_keep_a_parent_and_its_children_together(account, recon, option):
    assert ids(recon("import", option)) == ["IAMRole/shop-web", "IAMRolePolicy/pass"]


def test_an_empty_account_has_nothing_to_import(aws, recon):
    result = recon("import").expect(1)
    assert "skipped VPC" in result.err and "nothing to import" in result.err


def test_one_vpc_with_things_that_have_no_name_or_the_same_one(aws, recon, tmp_path):
    ec2 = aws.client("ec2")
    vpc, _ = (ec2.create_vpc(CidrBlock=f"10.{n}.0.0/16")["Vpc"]["VpcId"] for n in range(2))
    named = [{"ResourceType": "subnet", "Tags": [{"Key": "Name", "Value": "private"}]}]
    for n in range(2):
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", TagSpecifications=named)

    result = recon("import", "--vpc", vpc)

    assert [each.partition("/")[0] for each in ids(result)] == ["VPC", "Subnet", "Subnet"]
    (tmp_path / "recon.yaml").write_text(result.out)
    recon("update", "-f", tmp_path, "--adopt", "--yes", "--no-lock").expect(0)
    assert aws.wire.writes == ["ec2:CreateTags"] * 3
    recon("diff", "-f", tmp_path).expect(0)


def test_two_groups_with_one_name_are_each_imported_with_their_rules(aws, recon):
    ec2 = aws.client("ec2")
    vpcs = [ec2.create_vpc(CidrBlock=f"10.{n}.0.0/16")["Vpc"]["VpcId"] for n in range(2)]
    groups = [ec2.create_security_group(GroupName="web", Description="Web", VpcId=vpc)["GroupId"] for vpc in vpcs]
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    for group in reversed(groups):
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[ssh])

    result = recon("import", "--kind=SecurityGroup")

    rule = "SecurityGroupRule/tcp-22-from-0.0.0.0_0"
    assert ids(result) == [each for vpc in sorted(vpcs) for each in (f"SecurityGroup/web-{vpc}", rule)]


def test_of_two_event_rules_with_one_name_one_is_imported_with_its_targets(aws, recon):
    events = aws.client("events")
    for bus in ("orders", "returns"):
        events.create_event_bus(Name=bus)
        events.put_rule(Name="audit", EventBusName=bus, EventPattern='{"source": ["shop"]}')
        target = {"Id": "queue", "Arn": "arn:aws:sqs:us-east-1:123456789012:audit"}
        events.put_targets(Rule="audit", EventBusName=bus, Targets=[target])

    result = recon("import", "--kind=EventBridgeRule")

    assert ids(result) == ["EventBridgeRule/audit", "EventBridgeTarget/queue"]
    (line,) = (line for line in result.err.splitlines() if "cannot say" in line)
    assert "same name" in line and "orders" in line and "returns" in line


def test_a_stacks_queue_is_skipped_whatever_the_host_in_its_url(aws, recon):
    template = {"Resources": {"Q": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "jobs"}}}}
    aws.client("cloudformation").create_stack(StackName="old", TemplateBody=json.dumps(template))
    assert "SQSQueue jobs: the stack old owns it" in recon("import", "--kind=SQSQueue").expect(1).err


def test_a_stack_is_imported_only_when_asked_for(account, recon):
    result = recon("import")
    assert "Stack/old" not in ids(result) and "Stack old: adopting it would deploy it again" in result.err
    assert ids(recon("import", "--kind=Stack")) == ["Stack/old"]


def test_a_key_made_by_hand_is_listed_as_skipped(aws, recon):
    aws.client("iam").create_user(UserName="ann")
    key = aws.client("iam").create_access_key(UserName="ann")["AccessKey"]["AccessKeyId"]
    result = recon("import", "--name=ann")
    assert ids(result) == ["IAMUser/ann"] and f"IAMAccessKey {key}: recon did not make this key of ann" in result.err


def test_things_without_a_name_are_called_after_their_address_or_place(aws, recon):
    ec2 = aws.client("ec2")
    named = [{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": "main"}]}]
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", TagSpecifications=named)["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.1.0/24")["Subnet"]["SubnetId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    assert set(ids(recon("import", "--vpc", vpc))) == {
        "VPC/main",
        "Subnet/subnet-10.0.1.0_24",
        "RouteTable/rtb-main",
        "RouteTableAssociation/subnet-10.0.1.0_24",
    }


def test_the_callers_token_and_one_that_expires_are_skipped(consul, recon):
    consul.api("PUT", "/v1/acl/token", {"Description": "lasting"})
    consul.api("PUT", "/v1/acl/token", {"Description": "brief", "ExpirationTTL": "1h"})
    result = recon("import", "--consul")
    assert ids(result) == ["ConsulToken/lasting"]
    assert "brief: it expires" in result.err and "recon is running with it" in result.err


def test_a_zone_that_passes_a_filter_brings_its_records(aws, recon):
    route53 = aws.client("route53")
    zone = route53.create_hosted_zone(Name="shop.example", CallerReference="1")["HostedZone"]["Id"]
    record = {"Name": "www.shop.example", "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}]}
    changes = [{"Action": "CREATE", "ResourceRecordSet": record}]
    route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch={"Changes": changes})
    assert ids(recon("import", "--name=shop.*")) == ["DNSZone/shop.example", "DNSRecord/www.shop.example"]


def test_terraform_takes_over_an_old_bucket_that_has_no_public_access_block(aws, recon, terraform, tmp_path):
    aws.client("s3").create_bucket(Bucket="old")
    aws.client("s3").delete_public_access_block(Bucket="old")
    manifest = tmp_path / "recon.yaml"
    recon("import", "--kind=S3Bucket", "--out", manifest).expect(0)
    recon("update", "-f", manifest, "--adopt", "--yes").expect(0)
    recon("update", "-f", manifest, "--target=terraform", "--imports", "--out", tmp_path / "tf").expect(0)
    assert terraform.changes_beyond_marks(tmp_path / "tf") == {}
