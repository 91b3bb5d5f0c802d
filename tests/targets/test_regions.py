"""One deployment in two regions. Real Terraform gets a second region with the cluster, as it is slow."""

import json

import pytest

from reconciler import ReconError
from support.cfn_lint import lint_template
from support.contract import deployment_of, write_manifest

HOME, AWAY = "us-east-1", "eu-west-1"
FAR = {"kind": "VPC", "name": "far", "region": AWAY, "cidr": "10.2.0.0/16"}
FAR_SUBNET = {
    "kind": "Subnet",
    "name": "far",
    "region": AWAY,
    "vpc": "far",
    "cidr": "10.2.0.0/24",
    "zone": "${{ aws.region }}a",
}
NEAR = {"kind": "VPC", "name": "near", "cidr": "10.1.0.0/16"}
TASKS = [FAR, FAR_SUBNET, {**NEAR, "tags": {"peer": "${{ VPC/far.id }}"}}]


def vpcs(aws, region):
    return [vpc for vpc in aws.client("ec2", region).describe_vpcs()["Vpcs"] if not vpc["IsDefault"]]


def assert_each_is_in_its_region(aws):
    (near,), (far,) = vpcs(aws, HOME), vpcs(aws, AWAY)
    assert (near["CidrBlock"], far["CidrBlock"]) == (NEAR["cidr"], FAR["cidr"])
    assert {"Key": "peer", "Value": far["VpcId"]} in near["Tags"]
    (subnet,) = aws.client("ec2", AWAY).describe_subnets(Filters=[{"Name": "vpc-id", "Values": [far["VpcId"]]}])[
        "Subnets"
    ]
    assert subnet["AvailabilityZone"] == f"{AWAY}a"


def test_the_direct_target_and_leftovers_in_every_region(aws, recon, tmp_path):
    def planned(tasks, **settings):
        changes = (
            recon("diff", "-f", write_manifest(tmp_path, tasks, **settings), "--format=json").expect(2).json["changes"]
        )
        return sorted(change["id"] for change in changes)

    recon("update", "-f", write_manifest(tmp_path, TASKS), "--yes").expect(0)
    assert_each_is_in_its_region(aws)

    assert planned([FAR]) == ["Subnet/far", "VPC/near"]
    assert planned([], regions=[AWAY]) == ["Subnet/far", "VPC/far", "VPC/near"]
    recon("update", "-f", write_manifest(tmp_path, [NEAR], regions=[AWAY]), "--prune", "--yes").expect(0)
    assert (len(vpcs(aws, HOME)), vpcs(aws, AWAY)) == (1, [])


def test_cloudformation_has_a_template_for_each_region(recon, tmp_path):
    recon("update", "-f", write_manifest(tmp_path, TASKS), "--target=cloudformation", "--out", tmp_path / "out").expect(
        0
    )
    templates = {path.name: json.loads(path.read_text()) for path in (tmp_path / "out").iterdir()}
    home, away = templates.pop("template.json"), templates.pop(f"template.{AWAY}.json")

    assert templates == {}
    assert [each["Properties"]["CidrBlock"] for each in home["Resources"].values()] == [NEAR["cidr"]]
    assert {each["Properties"]["CidrBlock"] for each in away["Resources"].values()} == {FAR["cidr"], FAR_SUBNET["cidr"]}
    (handed_over,) = home["Parameters"]
    assert away["Resources"][away["Outputs"][handed_over]["Value"]["Ref"]]["Type"] == "AWS::EC2::VPC"
    assert lint_template(home, HOME) == lint_template(away, AWAY) == []


def queue(name, **fields):
    return {"kind": "SQSQueue", "name": name, **fields}


def written(folder, target, tasks, **settings):
    paths = deployment_of(folder, tasks, **settings).render(target, folder / "out")
    return {path.name: json.loads(path.read_text()) for path in paths}


def test_the_region_in_a_tasks_name_is_its_own_wherever_it_is_used(tmp_path):
    theirs = queue("jobs-${{ aws.region }}", region=AWAY, lifecycle="ExistsAndValidates")
    tasks = [
        theirs,
        queue("near", tags={"peer": "${{ SQSQueue/jobs-${{ aws.region }}.name }}", "z": "${{ aws.region }}"}),
    ]

    module = written(tmp_path, "terraform", tasks)["main.tf.json"]
    (found,) = module["data"]["aws_sqs_queue"].values()
    assert found == {"name": f'jobs-${{"{AWAY}"}}', "region": AWAY}
    assert AWAY not in module["resource"]["aws_sqs_queue"]["near"]["tags"]["z"]

    (near,) = written(tmp_path, "cloudformation", tasks)["template.json"]["Resources"].values()
    assert {"Key": "peer", "Value": f"jobs-{AWAY}"} in near["Properties"]["Tags"]


def test_outputs_reach_cloudformation_when_the_default_region_has_no_template(tmp_path):
    (template,) = written(tmp_path, "cloudformation", [FAR], outputs={"home": "${{ aws.region }}"}).values()
    assert template["Outputs"] == {"Home": {"Value": HOME}}


def test_a_vpc_that_another_template_creates_is_not_taken_for_its_existing_id(tmp_path):
    tasks = [{**FAR, "existing_id": "vpc-0123456789abcdef0"}, *TASKS[1:]]
    assert "vpc-0123" not in json.dumps(written(tmp_path, "cloudformation", tasks))


def test_templates_that_need_each_other_are_refused(tmp_path):
    tasks = [*TASKS, queue("jobs", region=AWAY, tags={"peer": "${{ VPC/near.id }}"})]
    with pytest.raises(ReconError, match=r"need each other's outputs.*VPC/near.id"):
        written(tmp_path, "cloudformation", tasks)


def test_the_files_of_a_dropped_region_or_stack_are_removed_and_no_others(tmp_path):
    nested = {"kind": "Stack", "name": "app", "template": {"Resources": {"Jobs": {"Type": "AWS::SQS::Queue"}}}}
    out = tmp_path / "out"
    assert len(written(tmp_path, "cloudformation", [*TASKS, nested])) == 3
    others = {
        "template.packaged.json": (out / "template.json").read_text(),
        "template.us-west-2.json": json.dumps({"Description": "Written by recon from the deployment other"}),
        "template.us-east-2.json": "not JSON",
    }
    for name, text in others.items():
        (out / name).write_text(text)

    written(tmp_path, "cloudformation", [NEAR])
    assert {path.name for path in out.iterdir()} == {"template.json", *others}
