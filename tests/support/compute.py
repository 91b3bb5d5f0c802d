"""Small compute tasks, as a manifest has them."""

from support.aws import AMI

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g someone@example.com"
ROOT = {"device_name": "/dev/xvda"}
NETWORK = [
    {"kind": "VPC", "name": "compute", "cidr": "10.90.0.0/16"},
    {"kind": "Subnet", "name": "compute-a", "vpc": "compute", "cidr": "10.90.1.0/24", "zone": "${{ aws.region }}a"},
]


def template(name="nodes", **fields):
    return {"kind": "LaunchTemplate", "name": name, "image": AMI, "instance_type": "t3.micro", **fields}


def instance(name="server", **fields):
    return {"kind": "Instance", "name": name, "image": AMI, "instance_type": "t3.micro", **fields}


def volume(name="data", **fields):
    return {"kind": "EBSVolume", "name": name, "zone": "${{ aws.region }}a", "size": 10, **fields}


def group(name="nodes", **fields):
    basics = {"launch_template": "nodes", "subnets": ["compute-a"], "min_size": 1, "max_size": 10}
    return {"kind": "AutoScalingGroup", "name": name, **basics, **fields}


def hook(name="drain", **fields):
    basics = {"group": "nodes", "transition": "autoscaling:EC2_INSTANCE_TERMINATING"}
    return {"kind": "LifecycleHook", "name": name, **basics, **fields}
