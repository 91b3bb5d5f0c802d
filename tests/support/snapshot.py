"""Every setting of everything in an account, read without recon, in a form that two runs can agree on.

`support.inventory` counts things. This also shows a lost default, tag or mark, and a link to the wrong thing.
"""

import json
import re
from collections import Counter

import jmespath
from botocore.exceptions import ClientError

# service, listing, the things in its reply, and the reads that give the rest of one thing: (operations, arguments)
_LISTINGS = [
    ("iam", "get_account_authorization_details", "RoleDetailList"),
    ("iam", "list_instance_profiles", "InstanceProfiles",
        ("get_instance_profile", "{InstanceProfileName: InstanceProfileName}")),
    ("ec2", "describe_vpcs", "Vpcs",
        ("describe_vpc_attribute", "{VpcId: VpcId, Attribute: 'enableDnsHostnames'}"),
        ("describe_vpc_attribute", "{VpcId: VpcId, Attribute: 'enableDnsSupport'}")),
    ("ec2", "describe_subnets", "Subnets"),
    ("ec2", "describe_internet_gateways", "InternetGateways"),
    ("ec2", "describe_addresses", "Addresses"),
    ("ec2", "describe_nat_gateways", "NatGateways[?State!='deleted']"),
    ("ec2", "describe_route_tables", "RouteTables"),
    ("ec2", "describe_security_groups", "SecurityGroups"),
    ("ec2", "describe_security_group_rules", "SecurityGroupRules"),
    ("ec2", "describe_key_pairs", "KeyPairs"),
    ("ec2", "describe_launch_templates", "LaunchTemplates",
        ("describe_launch_template_versions", "{LaunchTemplateId: LaunchTemplateId}")),
    ("ec2", "describe_instances", "Reservations[].Instances[] | [?State.Name!='terminated']"),
    ("ec2", "describe_volumes", "Volumes"),
    ("autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups",
        ("describe_lifecycle_hooks", "{AutoScalingGroupName: AutoScalingGroupName}")),
    ("elbv2", "describe_load_balancers", "LoadBalancers",
        ("describe_listeners describe_load_balancer_attributes", "{LoadBalancerArn: LoadBalancerArn}"),
        ("describe_tags", "{ResourceArns: [LoadBalancerArn]}")),
    ("elbv2", "describe_target_groups", "TargetGroups",
        ("describe_target_group_attributes", "{TargetGroupArn: TargetGroupArn}"),
        ("describe_tags", "{ResourceArns: [TargetGroupArn]}")),
    ("route53", "list_hosted_zones", "HostedZones",
        ("get_hosted_zone", "{Id: Id}"),
        ("list_resource_record_sets", "{HostedZoneId: Id}"),
        ("list_tags_for_resource", "{ResourceType: 'hostedzone', ResourceId: Id}")),
    ("s3", "list_buckets", "Buckets",
        ("get_bucket_tagging get_bucket_versioning get_public_access_block", "{Bucket: Name}"),
        ("get_bucket_encryption get_bucket_ownership_controls", "{Bucket: Name}")),
    ("sqs", "list_queues", "QueueUrls[].{Url: @}",
        ("get_queue_attributes", "{QueueUrl: Url, AttributeNames: ['All']}"),
        ("list_queue_tags", "{QueueUrl: Url}")),
    ("events", "list_rules", "Rules",
        ("list_targets_by_rule", "{Rule: Name}"),
        ("list_tags_for_resource", "{ResourceARN: Arn}")),
    ("ssm", "describe_parameters", "Parameters[].{Name: Name}"),
]  # fmt: skip
_BY_CHANCE = re.compile(
    r"ResponseMetadata|.*(Date|Time|Timestamp|Token)|CallerReference|RoleId|InstanceProfileId|MacAddress"
    r"|(Public|Private)(Ip|IpAddress|DnsName)|ResourceId"
)
_ID = re.compile(r"[0-9a-f-]{36}|\b([a-z]+(?:-[a-z]+)*)-[0-9a-f]{8,17}\b|\b[0-9a-f]{16,}\b|(?<=hostedzone/)\w+")


def snapshot(aws):
    """How often each line occurs, such as `describe_vpcs VPC/demo.CidrBlock = 10.0.0.0/16`."""
    things = [
        (listing, thing | _details(aws.client(service), thing, reads))
        for service, listing, query, *reads in _LISTINGS
        for thing in jmespath.search(query, getattr(aws.client(service), listing)()) or ()
    ]
    tags = aws.client("ec2").describe_tags(Filters=[{"Name": "key", "Values": ["recon:task"]}])["Tags"]
    names = {tag["ResourceId"]: tag["Value"] for tag in tags}

    def steady(text):
        return _ID.sub(lambda found: names.get(found[0], found[1] or "id"), text)

    return Counter(
        f"{listing} {_label(thing, steady)}{line}" for listing, thing in things for line in _lines(thing, steady)
    )


def differences(found, expected):
    return [f"{sign} {line}" for sign, more in (("+", found - expected), ("-", expected - found)) for line in more]


def _details(client, thing, reads):
    found = []
    for operations, arguments in reads:
        for operation in operations.split():
            request = jmespath.search(arguments, thing | {"Id": thing.get("Id", "").rpartition("/")[2]})
            try:
                found.append({operation: getattr(client, operation)(**request)})
            except ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                    raise
    return {"details": found}


def _label(thing, steady):
    own = (
        value for key, value in thing.items() if key.endswith(("Name", "Id", "Url")) and not _BY_CHANCE.fullmatch(key)
    )
    marks = [tag["Value"] for tag in thing.get("Tags", ()) if tag["Key"] == "recon:task"]
    return marks[0] if marks else steady(next(own, ""))


def _lines(value, steady):
    """A list's items are lines of their own, so that order does not count and a repeat does."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if not _BY_CHANCE.fullmatch(key)}
        if "Key" in kept and "Value" in kept:
            key = kept.pop("Key")
            # A rule's tag lists the rules that happened to go in the same call.
            kept = {key: "" if key.startswith("recon:rules:") else json.dumps(kept, sort_keys=True)}
        return [f".{key}{line}" for key, item in kept.items() for line in _lines(item, steady)]
    if isinstance(value, list):
        return [line for item in value for line in _lines(item, steady)]
    return [f" = {steady(str(value))}"]
