"""Small policy documents, and what one allows."""

from fnmatch import fnmatchcase


def document(*statements):
    return {"Version": "2012-10-17", "Statement": list(statements)}


def allow(action="s3:GetObject", resource="*", **more):
    return document({"Effect": "Allow", "Action": action, "Resource": resource, **more})


def trust(service="ec2.amazonaws.com"):
    return document({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"})


def role(name, **fields):
    return {"kind": "IAMRole", "name": name, "assume_role_policy": trust(), **fields}


def policy(name, **fields):
    return {"kind": "IAMPolicy", "name": name, "policy_document": allow(), **fields}


def role_policy(role, name, **fields):
    return {"kind": "IAMRolePolicy", "role": role, "name": name, **fields}


def allows(policy, action, arn, owner=None):
    """For the policies that `recon permissions` prints. `owner` is the one in the resource's mark."""
    on_ours = {"StringEquals": {"aws:ResourceTag/recon:owner": owner}}
    return any(
        action in each["Action"]
        and (each["Resource"] == "*" or any(fnmatchcase(arn, pattern) for pattern in each["Resource"]))
        and each.get("Condition", on_ours) == on_ours
        for each in policy["Statement"]
    )
