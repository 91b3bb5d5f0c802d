"""Tags that a service would refuse half way through an apply fail validation."""

import pytest

from support.contract import write_manifest

VPC = {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16"}
STACK = {"kind": "Stack", "name": "app", "template": {"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}}


@pytest.mark.parametrize(
    ("task", "value", "message"),
    [
        ({"kind": "IAMUser", "name": "ci"}, "a, b", "IAM allows only"),
        ({"kind": "S3Bucket", "name": "shop-logs"}, "R&D", "S3 allows only"),
        ({"kind": "TargetGroup", "name": "api", "vpc": "main", "port": 80}, "(old)", "Load Balancing allows only"),
        (STACK, "", "no empty value"),
    ],
)
def test_a_deployments_tag_is_checked_for_each_service(recon, tmp_path, task, value, message):
    def validate(tasks, text):
        return recon("validate", "-f", write_manifest(tmp_path, tasks, tags={"team": text}))

    validate([VPC], value).expect(0)
    validate([VPC, task], "Café 1/2").expect(0)
    assert message in validate([VPC, task], value).expect(1).err
