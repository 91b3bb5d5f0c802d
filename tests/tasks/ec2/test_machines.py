"""What is particular to keys, volumes, launch templates and instances."""

import base64
import json

import pytest

from reconciler import ApplyError, ReconError, load
from support.aws import AMI, OTHER_AMI
from support.cfn_lint import lint_template
from support.compute import NETWORK, PUBLIC_KEY, ROOT, group, hook, instance, template, volume
from support.contract import deployment_of, write_manifest


@pytest.fixture
def deploy(tmp_path):
    return lambda *tasks: deployment_of(tmp_path, list(tasks))


def latest(aws):
    reply = aws.client("ec2").describe_launch_template_versions(LaunchTemplateName="nodes", Versions=["$Latest"])
    return reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def the_instance(aws):
    (reservation,) = aws.client("ec2").describe_instances()["Reservations"]
    return reservation["Instances"][0]


def ubuntu(aws):
    image = aws.client("ec2").register_image(Name="ubuntu", RootDeviceName="/dev/sda1")["ImageId"]
    assert aws.client("ec2").describe_images(ImageIds=[image])["Images"][0]["RootDeviceName"] == "/dev/sda1"
    return image


def test_what_is_created_is_encrypted_and_needs_a_token(aws, deploy):
    extra = [{"device_name": "/dev/sdf", "size": 5}]
    deploy(template(block_devices=extra), instance(block_devices=extra), volume()).apply(lock=False)

    assert [each["Encrypted"] for each in aws.client("ec2").describe_volumes()["Volumes"]] == [True] * 3
    mappings = latest(aws)["BlockDeviceMappings"]
    assert {each["DeviceName"]: each["Ebs"]["Encrypted"] for each in mappings} == {"/dev/xvda": True, "/dev/sdf": True}
    assert [each["MetadataOptions"]["HttpTokens"] for each in (latest(aws), the_instance(aws))] == ["required"] * 2


def test_the_manifest_can_say_otherwise_and_the_plan_calls_it_out(aws, deploy):
    plan = deploy(template(root_volume={"encrypted": False}, metadata_options={"http_tokens": "optional"})).plan()
    plan.apply(lock=False)

    assert "IMDSv1" in plan.changes[0].widens[0]
    assert latest(aws)["BlockDeviceMappings"][0]["Ebs"]["Encrypted"] is False
    assert latest(aws)["MetadataOptions"]["HttpTokens"] == "optional"


def test_the_file_targets_have_the_same_defaults(deploy, tmp_path):
    (path,) = deploy(template(), instance()).render("terraform", tmp_path)
    resources = json.loads(path.read_text())["resource"]
    nodes, server = resources["aws_launch_template"]["nodes"], resources["aws_instance"]["server"]
    (root,) = nodes["block_device_mappings"]
    assert root["device_name"] == "${data.aws_ami.nodes_LaunchTemplate.root_device_name}"
    assert root["ebs"]["encrypted"] is server["root_block_device"]["encrypted"] is True
    assert nodes["metadata_options"] == server["metadata_options"] == {"http_tokens": "required"}

    with pytest.raises(ReconError, match=r"root_volume\.device_name: is needed"):
        deploy(instance()).render("cloudformation", tmp_path)
    (path,) = deploy(template(root_volume=ROOT), instance(root_volume=ROOT)).render("cloudformation", tmp_path)
    server, nodes = (each["Properties"] for each in json.loads(path.read_text())["Resources"].values())
    for data in (server, nodes["LaunchTemplateData"]):
        assert data["BlockDeviceMappings"][0]["Ebs"]["Encrypted"] is True
        assert data["MetadataOptions"] == {"HttpTokens": "required"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"image": "ami-00000000"}, "image: ami-00000000 does not exist here"),
        ({"root_volume": {"device_name": "/dev/sda1"}}, f"must be /dev/xvda, the root device of {AMI}"),
        ({"ssh_key": "misspelt"}, "misspelt does not exist here"),
    ],
)
def test_what_would_fail_at_launch_stops_the_plan(aws, deploy, fields, message):
    with pytest.raises(ReconError, match=message):
        deploy(*NETWORK, template(**fields)).apply(lock=False)
    assert aws.wire.writes == []


def test_a_new_version_keeps_what_is_unmanaged_and_encrypts_new_devices(aws, deploy):
    deploy(template()).apply(lock=False)
    by_hand = {**latest(aws), "Placement": {"Tenancy": "dedicated"}, "KeyName": "theirs"}
    aws.client("ec2").create_launch_template_version(LaunchTemplateName="nodes", LaunchTemplateData=by_hand)

    changed = template(
        root_volume={"size": 50},
        block_devices=[{"device_name": "/dev/sdf", "size": 5}],
        metadata_options={"http_put_response_hop_limit": 2},
    )
    deploy(changed).apply(lock=False)

    data = latest(aws)
    assert (data["Placement"], data["KeyName"]) == ({"Tenancy": "dedicated"}, "theirs")
    assert data["MetadataOptions"] == {"HttpTokens": "required", "HttpPutResponseHopLimit": 2}
    volumes = [each["Ebs"] for each in data["BlockDeviceMappings"]]
    assert [(each["VolumeSize"], each["Encrypted"]) for each in volumes] == [(50, True), (5, True)]


def test_the_root_volume_follows_a_new_images_root_device(aws, deploy):
    deploy(template(image=ubuntu(aws), root_volume={"size": 50})).apply(lock=False)
    deploy(template(image=OTHER_AMI, root_volume={"size": 50})).apply(lock=False)

    (root,) = latest(aws)["BlockDeviceMappings"]
    assert (root["DeviceName"], root["Ebs"]["VolumeSize"], root["Ebs"]["Encrypted"]) == ("/dev/xvda", 50, True)


def test_user_data_is_encoded_once_and_after_its_references(aws, deploy):
    script = "#!/bin/sh\necho ${HOME} é ${{ aws.region }}\n"
    deploy(template(user_data=script), instance(user_data=script)).apply(lock=False)

    reply = aws.client("ec2").describe_instance_attribute(
        InstanceId=the_instance(aws)["InstanceId"], Attribute="userData"
    )
    sent = {base64.b64decode(text).decode() for text in (latest(aws)["UserData"], reply["UserData"]["Value"])}
    assert sent == {"#!/bin/sh\necho ${HOME} é us-east-1\n"}


def test_a_volume_goes_only_with_force_destroy(aws, deploy):
    other = {"kind": "IAMUser", "name": "kept"}
    deploy(volume(force_destroy=True), other).apply(lock=False)
    deploy(volume(), other).apply(lock=False)  # takes the consent back

    for deployment, options in (
        (deploy(volume(), other), {"destroy": True}),
        (deploy(volume(state="absent"), other), {}),
        (deploy(volume(), other), {"replace": ["EBSVolume/data"]}),
        (deploy(other), {"prune": True}),
    ):
        with pytest.raises(ReconError, match="force_destroy"):
            deployment.plan(**options)

    deploy(volume(force_destroy=True)).apply(destroy=True, lock=False)
    assert aws.client("ec2").describe_volumes()["Volumes"] == []


def test_the_file_targets_keep_a_volume_too(deploy, tmp_path):
    deployment = deploy(volume())
    assert '"prevent_destroy": true' in deployment.render("terraform", tmp_path)[0].read_text()
    assert '"DeletionPolicy": "Retain"' in deployment.render("cloudformation", tmp_path)[0].read_text()


def test_a_volume_in_a_named_zone_passes_cfn_lint(deploy, tmp_path):
    assert lint_template(deploy(volume(zone="us-east-1a")).render("cloudformation", tmp_path)[0]) == []


def test_volumes_do_not_shrink(aws, deploy):
    deploy(volume(), instance(root_volume={"size": 20})).apply(lock=False)

    with pytest.raises(ReconError) as caught:
        deploy(volume(size=5), instance(root_volume={"size": 10})).plan()
    assert sorted(problem.path for problem in caught.value.problems) == [("root_volume",), ("size",)]


def test_a_volume_attached_later_and_a_stop_are_no_difference(aws, deploy):
    server = instance(
        associate_public_ip=True, subnet="compute-a", block_devices=[{"device_name": "/dev/sdf", "size": 5}]
    )
    deploy(*NETWORK, server).apply(lock=False)
    ec2, identity = aws.client("ec2"), the_instance(aws)["InstanceId"]
    theirs = ec2.create_volume(AvailabilityZone="us-east-1a", Size=1)["VolumeId"]
    ec2.attach_volume(VolumeId=theirs, InstanceId=identity, Device="/dev/sdg")
    ec2.stop_instances(InstanceIds=[identity])

    assert deploy(*NETWORK, server).plan().changes == []
    deploy(*NETWORK, {**server, "instance_type": "t3.large"}).apply(lock=False)
    assert (the_instance(aws)["InstanceType"], the_instance(aws)["State"]["Name"]) == ("t3.large", "stopped")


@pytest.mark.parametrize("writes", [1, 2, 3, 4])
def test_a_kill_during_a_change_of_type_does_not_leave_it_stopped(aws, deploy, writes):
    deploy(instance()).apply(lock=False)
    bigger = deploy(instance(instance_type="t3.large"))
    plan = bigger.plan()
    aws.wire.at_write(writes, lambda: plan.run.stop("killed"), after=True)
    with pytest.raises(ApplyError):
        plan.apply(lock=False)

    bigger.apply(lock=False)
    assert (the_instance(aws)["InstanceType"], the_instance(aws)["State"]["Name"]) == ("t3.large", "running")
    assert bigger.plan().changes == []


def test_a_type_that_ec2_refuses_leaves_it_running(aws, deploy):
    deploy(instance()).apply(lock=False)
    aws.wire.fail("ec2:ModifyInstanceAttribute", "InvalidParameterCombination", "the wrong architecture")

    with pytest.raises(ApplyError, match="the wrong architecture"):
        deploy(instance(instance_type="t4g.large")).apply(lock=False)
    assert the_instance(aws)["State"]["Name"] == "running"


def test_monitoring_is_switched_in_place(aws, deploy):
    deploy(instance()).apply(lock=False)
    aws.wire.reply("ec2:MonitorInstances", "<MonitorInstancesResponse/>")

    deploy(instance(monitoring=True)).apply(lock=False)
    assert aws.wire.writes[-1] == "ec2:MonitorInstances"


def test_an_instance_profile_is_added_swapped_and_removed(aws, deploy):
    profiles = [{"kind": "IAMInstanceProfile", "name": name} for name in ("one", "two")]
    deploy(*profiles, instance()).apply(lock=False)

    for name in ("one", "two", ""):
        deploy(*profiles, instance(instance_profile=name)).apply(lock=False)
        held = aws.client("ec2").describe_iam_instance_profile_associations()["IamInstanceProfileAssociations"]
        assert "".join(each["IamInstanceProfile"]["Arn"].rpartition("/")[2] for each in held) == name


def test_an_instance_with_a_second_interface_is_changed_through_its_first(aws, deploy):
    tasks = *NETWORK, *({"kind": "SecurityGroup", "name": name, "vpc": "compute"} for name in ("one", "two"))
    deploy(*tasks, instance(subnet="compute-a", security_groups=["one"])).apply(lock=False)
    ec2, server = aws.client("ec2"), the_instance(aws)
    second = ec2.create_network_interface(SubnetId=server["SubnetId"])["NetworkInterface"]["NetworkInterfaceId"]
    ec2.attach_network_interface(NetworkInterfaceId=second, InstanceId=server["InstanceId"], DeviceIndex=1)
    aws.wire.fail("ec2:ModifyInstanceAttribute", "InvalidInstanceID", "There are multiple interfaces attached")

    deploy(*tasks, instance(subnet="compute-a", security_groups=["two"], source_dest_check=False)).apply(lock=False)

    ids = [server["NetworkInterfaces"][0]["NetworkInterfaceId"]]
    (first,) = ec2.describe_network_interfaces(NetworkInterfaceIds=ids)["NetworkInterfaces"]
    assert "two" in [group["GroupName"] for group in first["Groups"]]
    assert first["SourceDestCheck"] is False


def test_a_group_keeps_its_rules_while_an_instance_holds_on_to_it(aws, deploy):
    def declared(name):
        firewall = {"kind": "SecurityGroup", "name": name, "vpc": "compute"}
        return deploy(*NETWORK, firewall, instance(subnet="compute-a", security_groups=[name]))

    declared("old").apply(lock=False)

    with pytest.raises(ReconError, match="SecurityGroup/old: cannot be deleted while Instance/server uses it"):
        declared("old").plan(replace=["SecurityGroup/old"])
    declared("new").apply(prune=True, lock=False)
    assert aws.wire.writes[-2:] == ["ec2:ModifyInstanceAttribute", "ec2:DeleteSecurityGroup"]


def test_an_instances_name_counts_within_its_subnet(aws, tmp_path):
    def declared(name, **fields):
        vpc, subnet = NETWORK
        return deployment_of(tmp_path, [{**vpc, "tags": {"Name": name}}, subnet, instance(**fields)], name=name)

    declared("staging", subnet="compute-a").apply(lock=False)
    with pytest.raises(ReconError, match="belongs to the deployment 'staging'"):
        declared("prod").plan()

    declared("prod", subnet="compute-a").apply(lock=False)
    assert declared("prod").plan().changes == declared("staging", subnet="compute-a").plan().changes == []


def test_an_imported_manifest_matches_the_account(aws, deploy, recon, tmp_path):
    devices = {"root_volume": {"size": 20}, "block_devices": [{"device_name": "/dev/sdf", "size": 5}]}
    key = {"kind": "SSHKey", "name": "admin", "public_key": PUBLIC_KEY}
    machine = {**devices, "ssh_key": "admin", "user_data": "export TOKEN=hunter2\n"}
    tasks = key, volume(), template(**machine), instance(subnet="compute-a", **machine), group(), hook()
    deploy(*NETWORK, *tasks).apply(lock=False)
    imported = tmp_path / "imported.yaml"

    recon("import", "--deployment=shop", "--out", imported).expect(0)

    kinds = [type(task).__name__ for task in load(imported).tasks]
    assert [kinds.count(task["kind"]) for task in tasks] == [1] * len(tasks)
    assert "hunter2" not in imported.read_text()
    assert "desired_capacity" not in imported.read_text()
    assert "launch_template_version" not in imported.read_text()
    recon("diff", "-f", imported).expect(0)


def test_a_keys_comment_is_no_difference(aws, deploy):
    deploy({"kind": "SSHKey", "name": "admin", "public_key": PUBLIC_KEY}).apply(lock=False)

    renamed = PUBLIC_KEY.replace("someone@example.com", "admin\n")
    assert deploy({"kind": "SSHKey", "name": "admin", "public_key": renamed}).plan().changes == []


def test_a_key_is_rotated_under_running_instances_and_the_plan_says_that_they_keep_the_old(aws, deploy):
    key = {"kind": "SSHKey", "name": "admin", "public_key": PUBLIC_KEY}
    users = (*NETWORK, instance(ssh_key="admin"), template(ssh_key="admin"), group())
    deploy(key, *users).apply(lock=False)
    rotated = deploy(key | {"public_key": PUBLIC_KEY.replace("Hh8g", "Hh8h")}, *users)

    plan = rotated.plan(replace=["SSHKey/admin"])
    plan.apply(lock=False)

    assert "running instances go on accepting the old key" in " ".join(plan.changes[0].notes)
    assert "ec2:TerminateInstances" not in aws.wire.writes
    assert rotated.plan().changes == []


def test_a_renamed_instance_waits_for_its_address(aws, deploy):
    place = {"subnet": "compute-a", "private_ip": "10.90.1.9"}
    deploy(*NETWORK, instance(**place)).apply(lock=False)
    renamed = deploy(*NETWORK, instance("other", **place))

    with pytest.raises(ReconError, match=r"the address 10\.90\.1\.9 is held by Instance/server"):
        renamed.plan()
    aws.wire.clear()
    aws.wire.fail("ec2:RunInstances", "InvalidIPAddress.InUse")  # moto never frees an instance's address
    with pytest.raises(ApplyError):
        renamed.apply(prune=True, lock=False)

    assert aws.wire.writes == ["ec2:TerminateInstances", "ec2:RunInstances"]


def test_a_plan_reads_no_more_for_more_machines(aws, deploy):
    def calls(count):
        tasks = [make(f"each-{n}", **more) for n in range(count) for make, more in kinds]
        deploy(*tasks).apply(lock=False)
        aws.wire.clear()
        assert deploy(*tasks).plan().changes == []
        return aws.wire.count("ec2:*")

    kinds = (template, {}), (volume, {}), (instance, {"root_volume": {"size": 20}})
    assert calls(1) == calls(4)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"kind": "SSHKey", "name": "k", "public_key": "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"}, "private key"),
        (template(user_data="é" * 8193), "is 16386 bytes"),
        (template(instance_tags={"recon:owner": "shop"}), "instance_tags.recon:owner: starts with a reserved"),
        (template(block_devices=[{"size": 5}]), "needs a device_name"),
        (template(block_devices=[{"device_name": "/dev/xvda"}]), "Describe it in root_volume"),
        (instance(root_volume={"throughput": 200}), "needs the type gp3"),
        (volume(type="io2"), "iops: is required"),
        (volume(kms_key_id="alias/ebs"), "a key's ARN"),
    ],
)
def test_validation(recon, tmp_path, task, message):
    result = recon("validate", "-f", write_manifest(tmp_path, [task])).expect(1)
    assert message in result.err
    assert "hunter2" not in result.err
