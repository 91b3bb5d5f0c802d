from support.aws import AMI, OTHER_AMI
from support.compute import NETWORK, PUBLIC_KEY, ROOT, instance, template, volume
from support.contract import Example

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}
KMS_KEY = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555"
KEY = {"kind": "SSHKey", "name": "compute-key", "public_key": PUBLIC_KEY}
GIVEN = [
    *NETWORK,
    KEY,
    *({"kind": "SecurityGroup", "name": f"compute-{n}", "vpc": "compute", "description": n} for n in "ab"),
    *({"kind": "IAMInstanceProfile", "name": f"compute-{n}"} for n in "ab"),
]
SCRIPT = '#!/bin/sh\necho "${HOME}" %{x} \\n é\t$${{ ${{ VPC/compute.id }}\n'


def retag(aws, live):
    aws.client("ec2").create_tags(Resources=[live.id], Tags=[{"Key": "cost", "Value": "by hand"}])


EXAMPLES = [
    Example(
        {**KEY, "name": "compute-admin", "tags": TAGS},
        changes={"tags": OTHER_TAGS},
        drift=retag,
        unlike_cloudformation={"tags": "EC2 changes them in place."},
    ),
    Example(
        volume(
            "compute-data",
            type="gp3",
            iops=3000,
            throughput=125,
            kms_key_id=KMS_KEY,
            snapshot_id="snap-0123456789abcdef0",
            force_destroy=True,
            tags=TAGS,
        ),
        changes={"size": 20, "iops": 4000, "throughput": 250, "tags": OTHER_TAGS},
        drift=lambda aws, live: aws.client("ec2").modify_volume(VolumeId=live.id, Iops=5000),
        unemulated={"snapshot_id": "moto's snapshots have random ids"},
        unlike_cloudformation=dict.fromkeys(
            ("zone", "encrypted", "kms_key_id", "snapshot_id"), "The schema lists none, but EC2 cannot change them."
        ),
    ),
    Example(volume("compute-plain", type="gp2", encrypted=False, force_destroy=True), changes={"type": "gp3"}),
    Example(
        template(
            "compute-full",
            ssh_key="compute-key",
            instance_profile="compute-a",
            security_groups=["compute-a"],
            associate_public_ip=False,
            ipv6_address_count=0,
            delete_interface_on_termination=True,
            user_data=SCRIPT,
            root_volume={**ROOT, "size": 64, "type": "gp3", "iops": 3000, "throughput": 125, "kms_key_id": KMS_KEY},
            block_devices=[{"device_name": "/dev/sdc", "virtual_name": "ephemeral0"}],
            metadata_options={"http_put_response_hop_limit": 1, "http_protocol_ipv6": "disabled"},
            monitoring=False,
            ebs_optimized=True,
            cpu_credits="standard",
            instance_tags=TAGS,
            volume_tags=TAGS,
            interface_tags=TAGS,
            tags=TAGS,
        ),
        given=GIVEN,
        changes={
            "image": OTHER_AMI,
            "instance_type": "t3.large",
            "ssh_key": "",
            "instance_profile": "compute-b",
            "security_groups": ["compute-b", "compute-a"],
            "associate_public_ip": True,
            "ipv6_address_count": 1,
            "delete_interface_on_termination": False,
            "user_data": "",
            "root_volume": {**ROOT, "type": "gp2"},
            "block_devices": [{"device_name": "/dev/sdf", "size": 5}, {"device_name": "/dev/sdb", "no_device": True}],
            "metadata_options": {"http_put_response_hop_limit": 2},
            "monitoring": True,
            "ebs_optimized": False,
            "cpu_credits": "unlimited",
            "instance_tags": OTHER_TAGS,
            "volume_tags": {},
            "interface_tags": OTHER_TAGS,
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("ec2").create_launch_template_version(
            LaunchTemplateId=live.id, LaunchTemplateData={"ImageId": AMI}
        ),
    ),
    Example(
        template("compute-default", root_volume=ROOT, update_default_version=False),
        changes={"instance_type": "t3.large", "update_default_version": True},
        refused={"cloudformation": ("update_default_version",)},
        not_by_terraform="An import cannot read update_default_version, so Terraform plans to set it.",
    ),
    Example(
        instance(
            "compute-server",
            subnet="compute-a",
            ssh_key="compute-key",
            instance_profile="compute-a",
            security_groups=["compute-a"],
            user_data=SCRIPT,
            root_volume={**ROOT, "size": 20, "type": "gp3"},
            block_devices=[{"device_name": "/dev/sdf", "size": 5}],
            metadata_options={"http_put_response_hop_limit": 2},
            monitoring=False,
            ebs_optimized=True,
            source_dest_check=False,
            tags=TAGS,
        ),
        given=GIVEN,
        changes={
            "instance_type": "t3.large",
            "instance_profile": "compute-b",
            "security_groups": ["compute-b"],
            "root_volume": {**ROOT, "size": 30},
            "metadata_options": {"http_put_response_hop_limit": 3},
            "monitoring": True,
            "source_dest_check": True,
            "tags": OTHER_TAGS,
        },
        drift=retag,
        unemulated={
            "changing monitoring": "moto lacks the calls",
            "changing instance_profile": "moto goes on listing the first",
        },
    ),
    Example(
        instance(
            "compute-public",
            subnet="compute-a",
            private_ip="10.90.1.77",
            associate_public_ip=True,
            root_volume={**ROOT, "size": 20},
        ),
        given=NETWORK,
        not_by_terraform="moto does not list the groups of an interface as the instance's, where Terraform reads them.",
    ),
]
