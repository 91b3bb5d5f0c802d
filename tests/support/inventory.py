"""What an account or an agent holds, read without recon, to judge recon by."""

from collections import Counter

import jmespath

_LISTINGS = [
    ("iam", "list_roles", "Roles[].RoleName"),
    ("iam", "list_users", "Users[].UserName"),
    ("iam", "list_instance_profiles", "InstanceProfiles[].InstanceProfileName"),
    ("iam", "list_open_id_connect_providers", "OpenIDConnectProviderList[].Arn"),
    ("iam", "get_account_authorization_details", "RoleDetailList[].RolePolicyList[].PolicyName"),
    ("iam", "get_account_authorization_details", "RoleDetailList[].AttachedManagedPolicies[].PolicyArn"),
    ("iam", "list_policies", "Policies[].Arn"),
    ("ec2", "describe_vpcs", "Vpcs[].CidrBlock"),
    ("ec2", "describe_subnets", "Subnets[].AvailabilityZone"),
    ("ec2", "describe_dhcp_options", "DhcpOptions[].length(DhcpConfigurations)"),
    ("ec2", "describe_internet_gateways", "InternetGateways[].length(Attachments)"),
    ("ec2", "describe_egress_only_internet_gateways", "EgressOnlyInternetGateways[].length(Attachments)"),
    ("ec2", "describe_addresses", "Addresses[].Domain"),
    ("ec2", "describe_nat_gateways", "NatGateways[?State!='deleted'].State"),
    ("ec2", "describe_route_tables", "RouteTables[].[length(Routes), length(Associations)]"),
    ("ec2", "describe_security_groups", "SecurityGroups[?GroupName!='default'].GroupName"),
    ("ec2", "describe_security_groups", "SecurityGroups[].IpPermissions[].[IpProtocol, FromPort, ToPort]"),
    ("ec2", "describe_key_pairs", "KeyPairs[].KeyName"),
    ("ec2", "describe_launch_templates", "LaunchTemplates[].[LaunchTemplateName, LatestVersionNumber]"),
    ("ec2", "describe_instances", "Reservations[].Instances[?State.Name!='terminated'][].InstanceType"),
    ("ec2", "describe_volumes", "Volumes[?!Attachments].Size"),
    ("autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups[].AutoScalingGroupName"),
    ("elbv2", "describe_load_balancers", "LoadBalancers[].LoadBalancerName"),
    ("elbv2", "describe_target_groups", "TargetGroups[].TargetGroupName"),
    ("route53", "list_hosted_zones", "HostedZones[].[Name, ResourceRecordSetCount]"),
    ("s3", "list_buckets", "Buckets[].Name"),
    ("sqs", "list_queues", "QueueUrls"),
    ("events", "list_rules", "Rules[].Name"),
    ("cloudformation", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName"),
    ("ssm", "describe_parameters", "Parameters[].Name"),
]


def account_contents(aws, services=None):
    """How many there are of each thing, without the ids that differ from run to run."""
    unlisted = set(services or ()) - {"consul", *(service for service, _, _ in _LISTINGS)}
    assert not unlisted, f"Add {unlisted} to tests/support/inventory.py, or nothing there is checked."
    contents = Counter()
    for service, operation, query in _LISTINGS:
        if services is None or service in services:
            reply = getattr(aws.client(service), operation)(
                **{"Scope": "Local"} if operation == "list_policies" else {}
            )
            contents.update(f"{operation}: {item}" for item in jmespath.search(query, reply) or ())
    return contents


def agent_contents(consul, services=None):
    return Counter(
        f"{plural}: {item.get('Name') or item['Description']}"
        for plural in ("policies", "roles", "tokens")
        for item in consul.api("GET", f"/v1/acl/{plural}")
    )
