"""The benchmark's inputs. Each deployment is said twice: as recon's manifest, and as Terraform JSON."""

import json
from dataclasses import dataclass

from support.aws import REGION

SHARED_POLICIES = 5
REGIONS = ["us-east-1", "us-east-2", "us-west-2", "eu-west-1", "eu-central-1"]


@dataclass
class Workload:
    manifest: dict
    terraform: dict | None = None


def allow(**statement):
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}


def trust():
    return allow(Principal={"Service": "ec2.amazonaws.com"}, Action="sts:AssumeRole")


def _terraform(provider, resources):
    required = {provider: {"source": f"registry.terraform.io/hashicorp/{provider}"}}
    return {"terraform": {"required_providers": required}, "resource": resources}


def iam(roles):
    """Each role has an inline policy, and one of five managed ones. `count` would double Terraform's time."""
    tasks, policies, blocks, inlines, attachments = [], {}, {}, {}, {}
    for n in range(SHARED_POLICIES):
        name, document = f"shared-{n}", allow(Action="s3:GetObject", Resource=f"arn:aws:s3:::shared-{n}/*")
        tasks.append({"kind": "IAMPolicy", "name": name, "policy_document": document})
        policies[name] = {"name": name, "policy": json.dumps(document)}
    for n in range(roles):
        name, shared = f"role-{n}", f"shared-{n % SHARED_POLICIES}"
        document = allow(Action="s3:PutObject", Resource=f"arn:aws:s3:::b{n}/*")
        tasks.append({"kind": "IAMRole", "name": name, "assume_role_policy": trust()})
        tasks.append(
            {
                "kind": "IAMRolePolicy",
                "name": "inline",
                "role": name,
                "policy_document": document,
                "external_policies": ["${{ IAMPolicy/" + shared + ".arn }}"],
            }
        )
        role = f"${{aws_iam_role.{name}.name}}"
        blocks[name] = {"name": name, "assume_role_policy": json.dumps(trust())}
        inlines[name] = {"name": "inline", "role": role, "policy": json.dumps(document)}
        attachments[name] = {"role": role, "policy_arn": f"${{aws_iam_policy.{shared}.arn}}"}
    resources = {
        "aws_iam_policy": policies,
        "aws_iam_role": blocks,
        "aws_iam_role_policy": inlines,
        "aws_iam_role_policy_attachment": attachments,
    }
    return Workload({"name": "bench", "region": REGION, "tasks": tasks}, _terraform("aws", resources))


def chain(depth):
    tasks = [{"kind": "IAMRole", "name": f"role-{n}", "assume_role_policy": trust()} for n in range(depth)]
    for n, task in enumerate(tasks[1:]):
        task["depends_on"] = [f"IAMRole/role-{n}"]
    return Workload({"name": "bench", "region": REGION, "tasks": tasks})


def consul(services):
    """A policy and a token for each service."""
    tasks, policies, tokens = [], {}, {}
    for n in range(services):
        name = f"app-{n}"
        rules = f'key_prefix "{name}/" {{\n  policy = "write"\n}}\nservice "{name}" {{\n  policy = "write"\n}}\n'
        tasks.append({"kind": "ConsulPolicy", "name": name, "rules": rules})
        tasks.append({"kind": "ConsulToken", "name": name, "policies": [name]})
        policies[name] = {"name": name, "rules": rules}
        tokens[name] = {"description": name, "policies": [f"${{consul_acl_policy.{name}.name}}"]}
    resources = {"consul_acl_policy": policies, "consul_acl_token": tokens}
    return Workload({"name": "bench", "tasks": tasks}, _terraform("consul", resources))


def template(queues):
    """A CloudFormation template dense with intrinsic functions: about 2 KB a resource."""
    return {
        "Parameters": {"Stage": {"Type": "String"}, "App": {"Type": "String"}},
        "Mappings": {"Regions": {region: {"Short": region.replace("-", "")} for region in REGIONS}},
        "Conditions": {
            "Prod": {"Fn::Equals": [{"Ref": "Stage"}, "prod"]},
            "East": {"Fn::Equals": [{"Ref": "AWS::Region"}, "us-east-1"]},
            "Both": {"Fn::And": [{"Condition": "Prod"}, {"Condition": "East"}]},
        },
        "Resources": {f"Q{n}": {"Type": "AWS::SQS::Queue", "Properties": _queue(n)} for n in range(queues)},
    }


def _queue(n):
    functions = [
        {"Ref": "Stage"},
        {"Fn::Sub": f"${{App}}-${{Stage}}-${{AWS::Region}}-{n}"},
        {"Fn::If": ["Both", "gold", {"Ref": "App"}]},
        {"Fn::Select": [1, {"Fn::Split": ["-", {"Ref": "AWS::Region"}]}]},
        {"Fn::GetAtt": [f"Q{n // 2}", "Arn"]} if n else "root",
        {"Fn::FindInMap": ["Regions", {"Ref": "AWS::Region"}, "Short"]},
    ]
    return {
        "QueueName": {"Fn::Join": ["-", [{"Ref": "App"}, {"Ref": "Stage"}, str(n)]]},
        "DelaySeconds": {"Fn::If": ["Prod", 0, 5]},
        "Tags": [{"Key": f"k{index}", "Value": functions[index % len(functions)]} for index in range(24)],
    }


def parameters(n):
    pseudo = {"AWS::Region": REGIONS[n % len(REGIONS)], "AWS::Partition": "aws", "AWS::AccountId": f"{n + 1:012}"}
    return {"RefResolvers": {**pseudo, "Stage": "prod" if n % 2 else "dev", "App": f"app{n}"}}
