"""Diffs, change sets, outputs and deletion."""

import json

import pytest

from reconciler import ApplyError
from support import ROOT
from support.contract import deployment_of, write_manifest
from support.policies import role
from support.stacks import NESTED, STACK, queue, reply, stack, template, xml

CHANGED = stack(parameters={"Delay": 5})
REPLACE = ["--replace", "Stack/app"]


def with_steps(stacks, *changes):
    listed = xml({"Changes": [{"ResourceChange": each} for each in changes]})
    stacks.rewrite("DescribeChangeSet", "<Changes>.*</Changes>|<Changes ?/>", listed)


def step(name, kind, action="Modify", **more):
    return {"LogicalResourceId": name, "ResourceType": kind, "Action": action, **more}


def test_the_example_wires_two_stacks_and_a_policy(aws, recon):
    manifest = ["-f", ROOT / "examples/stacks"]
    recon("update", *manifest, "--yes").expect(0)
    policy = aws.client("iam").get_role_policy(RoleName="orders-worker", PolicyName="process-orders")
    assert [each["Resource"] for each in policy["PolicyDocument"]["Statement"]] == [
        "arn:aws:sqs:us-east-1:123456789012:orders-jobs-dev",
        "arn:aws:s3:::orders-receipts-dev-123456789012/*",
    ]
    recon("diff", *manifest).expect(0)
    recon("delete", *manifest, "--yes").expect(0)
    assert aws.client("cloudformation").describe_stacks()["Stacks"] == []


def test_a_no_op_plan_of_twenty_stacks_takes_at_most_sixty_calls(aws, tmp_path):
    deployment = deployment_of(tmp_path, [stack(f"app{n}", enable_termination_protection=False) for n in range(20)])
    deployment.apply(lock=False)
    aws.wire.clear()
    assert deployment.plan().work == []
    assert aws.wire.count("cloudformation:*") == 21
    assert len(aws.wire.calls) <= 60


def test_create_sends_every_setting(stacks):
    fields = {"on_failure": "DO_NOTHING", "disable_rollback": True, "timeout_in_minutes": 7}
    task = stack(capabilities=["CAPABILITY_IAM"], enable_termination_protection=True, **fields)
    stacks.apply(task, role("deployer"), defaults={"Stack": {"role_arn": "deployer"}})
    (sent,) = stacks.sent("CreateStack")
    assert sent["OnFailure"] == "DO_NOTHING" and "DisableRollback" not in sent
    assert (sent["TimeoutInMinutes"], sent["EnableTerminationProtection"]) == ("7", "true")
    assert sent["RoleARN"].endswith("role/deployer") and sent["Capabilities.member.1"] == "CAPABILITY_IAM"


def test_a_diff_shows_what_a_parameter_does_to_resources(stacks):
    body = template(Conditions={"Slow": {"Fn::Equals": [{"Ref": "Delay"}, 5]}})
    body["Resources"]["Extra"] = {"Condition": "Slow", **queue("extra")}
    stacks.apply(stack(template=body))
    out = stacks.diff(stack(template=body, parameters={"Delay": 5}), code=2).out
    assert "parameters.Delay: 0 -> 5" in out
    assert 'Jobs.Properties.DelaySeconds: "0" -> "5"' in out and "Extra (AWS::SQS::Queue) is added" in out
    assert stacks.wire.writes == []


def test_a_parameter_that_is_dropped_returns_to_its_default(stacks):
    stacks.apply(CHANGED)
    assert "parameters.Delay: 5 -> 0" in stacks.apply(stack()).out
    stacks.diff(stack())


def test_an_edit_to_outputs_alone_is_executed(stacks):
    stacks.apply(stack())
    edited = stack(template=template("app-jobs", Outputs={"Answer": {"Value": "42"}}))
    result = stacks.apply(edited)
    assert "template.Outputs" in result.out and "changes no resource" in result.err
    assert len(stacks.sent("ExecuteChangeSet")) == 1 and stacks.change_sets() == []
    assert stacks.live()["Outputs"][0]["OutputValue"] == "42"
    stacks.diff(edited)


@pytest.mark.parametrize(
    ("reason", "code"),
    [("The submitted information didn't contain changes.", 0), ("No updates are to be performed.", 0), ("Bad", 1)],
)
def test_a_failed_change_set_is_success_only_if_it_is_empty(stacks, reason, code):
    stacks.apply(stack())
    stacks.rewrite("DescribeChangeSet", "<Status>.*?</Status>", xml({"Status": "FAILED", "StatusReason": reason}))
    assert ("Bad" in stacks.apply(CHANGED, code=code).err) == bool(code)
    assert stacks.values() == {"Delay": "0" if code else "5"}
    assert stacks.sent("ExecuteChangeSet") == [] and stacks.change_sets() == []


def test_losing_data_needs_replace_which_does_not_delete_the_stack(stacks):
    stacks.apply(stack())
    with_steps(
        stacks,
        step("Database", "AWS::RDS::DBInstance", Replacement="True"),
        step("Table", "AWS::DynamoDB::Table", Replacement="Conditional"),
        step("Files", "AWS::S3::Bucket", "Remove"),
        step("Inner", STACK, "Remove"),
        step("Disk", "AWS::EC2::Volume", "Dynamic"),
    )
    losses = ["replace Database", "perhaps replace Table", "remove Files", "remove Inner", "perhaps add or remove Disk"]
    error = stacks.apply(CHANGED, code=1).err
    assert all(f"would {each} (" in error for each in losses) and "--replace Stack/app" in error
    assert stacks.values() == {"Delay": "0"} and stacks.change_sets() == []

    stacks.apply(CHANGED, options=REPLACE)
    assert stacks.values() == {"Delay": "5"} and stacks.sent("DeleteStack") == []


def test_other_replacements_are_shown_and_go_ahead(stacks):
    stacks.apply(stack())
    with_steps(stacks, step("Web", "AWS::EC2::Instance", Replacement="True"), step("Data", "AWS::S3::Bucket"))
    assert "change set: replace Web (AWS::EC2::Instance)" in stacks.apply(CHANGED).err


def test_data_is_guarded_on_later_pages_of_nested_change_sets(stacks):
    def describe(request, forward):
        if request.params["ChangeSetName"] != "inner":
            changes = [{"ResourceChange": step("Inner", STACK, ChangeSetId="inner")}]
            return reply("DescribeChangeSet", Status="CREATE_COMPLETE", Changes=changes)
        if "NextToken" not in request.params:
            return reply("DescribeChangeSet", NextToken="more")
        return reply("DescribeChangeSet", Changes=[{"ResourceChange": step("Disk", "AWS::EC2::Volume", "Remove")}])

    stacks.apply(stack())
    stacks.wire.intercept("cloudformation:DescribeChangeSet", describe, times=99)
    assert "would remove Inner/Disk" in stacks.apply(CHANGED, code=1).err


def test_nested_stacks_that_cannot_be_previewed_are_updated_only_with_replace(stacks):
    def create(request, forward):
        if "IncludeNestedStacks" not in request.params:
            return forward(request)
        return reply("CreateChangeSet", Id="nested")

    def describe(request, forward):
        if request.params["ChangeSetName"] != "nested":
            return forward(request)
        return reply("DescribeChangeSet", Status="FAILED", StatusReason="Nested change set was not created")

    body = template("app-jobs", Conditions={"Never": {"Fn::Equals": ["a", "b"]}})
    body["Resources"]["Inner"] = {"Condition": "Never", **NESTED}
    stacks.apply(stack(template=body))
    stacks.wire.intercept("cloudformation:CreateChangeSet", create, times=99)
    stacks.wire.intercept("cloudformation:DescribeChangeSet", describe, times=99)
    changed = stack(template=body, parameters={"Delay": 5})
    error = stacks.apply(changed, code=1).err
    assert "Nested change set was not created" in error and "--replace Stack/app" in error
    assert stacks.values() == {"Delay": "0"}

    stacks.apply(changed, options=REPLACE)
    assert stacks.values() == {"Delay": "5"} and stacks.change_sets() == []


def test_the_plan_says_that_a_removal_will_need_replace(stacks):
    body = template("app-jobs")
    body["Resources"]["Files"] = {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": "files"}}
    stacks.apply(stack(template=body))
    assert "Files holds data" in stacks.diff(stack(), code=2).out


def test_a_preview_leaves_nothing_behind_and_runs_once(stacks):
    stacks.diff(stack(), options=["--change-sets"], code=2)
    assert stacks.names() == []
    stacks.apply(stack())
    stacks.diff(stack(), options=["--change-sets"])
    assert stacks.wire.writes == []

    with_steps(stacks, step("Jobs", "AWS::SQS::Queue", Replacement="True"))
    assert "change set: replace Jobs" in stacks.diff(CHANGED, options=["--change-sets"], code=2).out
    assert stacks.change_sets() == [] and stacks.values() == {"Delay": "0"}

    result = stacks.run("update --yes --change-sets", CHANGED)
    assert [each["ChangeSetName"].endswith("preview") for each in stacks.sent("CreateChangeSet")] == [True, False]
    assert "made again" not in result.err


@pytest.mark.parametrize("write", [1, 2, 3])
def test_an_update_that_is_killed_converges_and_leaves_only_others_change_sets(stacks, tmp_path, write):
    stacks.apply(stack())
    stacks.api.create_change_set(StackName="app", ChangeSetName="theirs", UsePreviousTemplate=True)
    plan = deployment_of(tmp_path, [CHANGED]).plan()
    stacks.wire.at_write(write, lambda: plan.run.stop("killed"), after=True, drop=True)
    with pytest.raises(ApplyError):
        plan.apply(lock=False)

    stacks.apply(CHANGED)
    assert stacks.values() == {"Delay": "5"}
    # moto goes on listing a change set that was executed.
    left = [each["ChangeSetName"] for each in stacks.change_sets() if each["ExecutionStatus"] != "EXECUTE_COMPLETE"]
    assert left == ["theirs"]


@pytest.mark.parametrize("call", ["CreateChangeSet", "ExecuteChangeSet"])
def test_a_lost_reply_leaves_no_change_set(stacks, call):
    stacks.apply(stack())
    stacks.wire.lose(f"cloudformation:{call}")
    stacks.apply(CHANGED)
    assert stacks.values() == {"Delay": "5"} and stacks.change_sets() == []


def test_a_task_that_uses_an_output_follows_it_through_an_update(stacks):
    def tasks(name):
        body = template(parameters={"Name": {"Type": "String"}}, Outputs={"Name": {"Value": {"Ref": "Name"}}})
        statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::${{ Stack/app.Name }}"}
        policy = {"Version": "2012-10-17", "Statement": [statement]}
        reader = {"kind": "IAMRolePolicy", "name": "read", "role": "web", "policy_document": policy}
        return stack(template=body, parameters={"Name": name}), role("web"), reader

    def execute(request, forward):  # moto's change sets leave the outputs as they were
        stacks.rewrite("DescribeStacks", "<OutputValue>old<", "<OutputValue>new<")
        return forward(request)

    stacks.apply(*tasks("old"))
    stacks.wire.intercept("cloudformation:ExecuteChangeSet", execute)
    assert "update IAMRolePolicy/web/read" in stacks.apply(*tasks("new")).out
    policy = stacks.aws.client("iam").get_role_policy(RoleName="web", PolicyName="read")["PolicyDocument"]
    assert policy["Statement"][0]["Resource"] == "arn:aws:s3:::new"
    stacks.diff(*tasks("new"))

    first, *others = tasks("new")
    stacks.apply({**first, "parameters": {"Name": "new", "Delay": 1}}, *others)
    assert [call for call in stacks.wire.writes if call.startswith("iam")] == []


def test_an_importer_is_made_after_its_exporter_and_pruned_before_it(stacks):
    name = {"Fn::Sub": "${AWS::AccountId}-${AWS::Region}-queue"}
    exporter = stack("b", template=template("b", Outputs={"Name": {"Value": "b", "Export": {"Name": name}}}))
    importer = stack(
        "a", template={"Resources": {"Jobs": queue({"Fn::Sub": ["${X}-a", {"X": {"Fn::ImportValue": name}}]})}}
    )
    assert deployment_of(stacks.folder, [importer, exporter]).graph().needs["Stack/a"] == {"Stack/b"}
    stacks.apply(importer, exporter, stack())

    stacks.wire.fail("cloudformation:DeleteStack", "ValidationError")
    out = stacks.apply(stack(), options=["--prune"], code=1).out
    assert "failed: Stack/a" in out and "skipped: Stack/b" in out


def test_a_stack_that_would_take_data_along_is_deleted_only_by_name(stacks):
    def with_logs(name, **policy):
        logs = {"Type": "AWS::Logs::LogGroup", "Properties": {"LogGroupName": name}, **policy}
        return stack(name, template={"Resources": {"Audit": logs}})

    stacks.apply(stack(), with_logs("lost"), with_logs("kept", DeletionPolicy="Retain", UpdateReplacePolicy="Retain"))

    error = stacks.apply(stack(), options=["--prune"], code=1).err
    assert "Stack/lost: would be pruned, and with it the data in Audit" in error and "Stack/kept" not in error
    assert stacks.wire.writes == []

    stacks.apply(stack(), {"kind": "Stack", "name": "lost", "state": "absent"}, options=["--prune"])
    assert stacks.names() == ["app"]


def test_termination_protection_is_on_off_or_unmanaged_and_never_lifted_to_delete(stacks):
    stacks.apply(stack(enable_termination_protection=True))
    stacks.diff(stack())
    assert (
        "termination protection" in stacks.apply(stack(state="absent", enable_termination_protection=False), code=1).err
    )
    assert "termination protection" in stacks.run("delete --yes", stack(), code=1).err
    assert stacks.wire.writes == []

    stacks.wire.intercept("cloudformation:UpdateTerminationProtection", lambda *_: reply("UpdateTerminationProtection"))
    stacks.apply(stack(enable_termination_protection=False))
    assert stacks.wire.writes == ["cloudformation:UpdateTerminationProtection"]
    assert stacks.sent("UpdateTerminationProtection")[0]["EnableTerminationProtection"] == "false"


def test_protection_that_the_listing_leaves_out_is_asked_for(stacks):
    def describe(request, forward):
        answered = forward(request)
        if "StackName" not in request.params:
            answered.body = answered.body.replace(b"EnableTerminationProtection", b"Other")
        return answered

    stacks.apply(stack(enable_termination_protection=True))
    stacks.wire.intercept("cloudformation:DescribeStacks", describe, times=99)
    stacks.diff(stack(enable_termination_protection=True))
    assert "termination protection" in stacks.diff(stack(state="absent"), code=1).err


def test_create_only_fails_if_the_stack_exists_unless_its_create_rolled_back(stacks):
    task = stack(create_only=True)
    stacks.apply(task)
    assert "exists already" in stacks.diff(task).err
    for each in (task, {**CHANGED, "create_only": True}):
        assert "exists already" in stacks.apply(each, code=1).err
        assert stacks.wire.writes == []
    stacks.show("ROLLBACK_COMPLETE")
    stacks.after("DeleteStack", None)
    assert "replace Stack/app" in stacks.apply(task).out


def test_tags_and_a_role_are_deployed_though_they_change_no_resource(stacks):
    stacks.apply(stack(), role("deployer"))
    for fields in ({"tags": {"a": "1"}}, {"role_arn": "deployer", "parameters": {"Delay": 5}}):
        stacks.apply(stack(**fields), role("deployer"))
        stacks.diff(stack(**fields), role("deployer"))
    assert stacks.change_sets() == []


def test_tags_that_an_update_did_not_set_are_reported(stacks):
    stacks.apply(stack())
    with_steps(stacks, step("Jobs", "AWS::SQS::Queue"))
    stacks.wire.fail("cloudformation:UpdateStack", "ValidationError", "No updates are to be performed.")
    assert "still differs: tags" in stacks.apply({**CHANGED, "tags": {"a": "1"}}).err


def test_an_existing_stack_needs_adopt_and_keeps_its_tags(stacks):
    body = template()
    stacks.api.create_stack(StackName="app", TemplateBody=json.dumps(body), Tags=[{"Key": "theirs", "Value": "1"}])
    assert "--adopt" in stacks.apply(stack(template=body), code=1).err
    stacks.apply(stack(template=body), options=["--adopt"])
    tags = {each["Key"]: each["Value"] for each in stacks.live()["Tags"]}
    assert (tags["theirs"], tags["recon:owner"]) == ("1", "shop")
    stacks.diff(stack(template=body))


def test_a_shared_stack_is_only_read(stacks):
    stacks.api.create_stack(StackName="app", TemplateBody=json.dumps(template(Outputs={"A": {"Value": "1"}})))
    shared = {"kind": "Stack", "name": "app", "lifecycle": "ExistsAndValidates"}
    assert "a = 1" in stacks.apply(shared, outputs={"a": "${{ Stack/app.A }}"}).out
    assert "parameters.Delay" in stacks.diff({**shared, "parameters": {"Delay": 9}}, code=1).err


def test_a_nested_stack_with_its_parents_mark_is_neither_a_match_nor_a_leftover(stacks):
    stacks.apply(stack())
    parent = stacks.live()
    stacks.api.create_stack(StackName="inner", TemplateBody=json.dumps(template()), Tags=parent["Tags"])
    name = "<StackName>inner</StackName>"
    stacks.rewrite("DescribeStacks", name, name + xml({"ParentId": parent["StackId"]}))
    stacks.diff(stack())


@pytest.mark.parametrize(
    ("declared", "made"), [("app", "awseb-e-1-stack"), ("app-${{ aws.region }}", "StackSet-app-1")]
)
def test_other_stacks_that_a_mark_spread_to_are_not_taken_for_its_own(stacks, declared, made):
    task = {**stack(), "name": declared}
    stacks.apply(task)
    (own,) = stacks.names()
    stacks.api.create_stack(StackName=made, TemplateBody=json.dumps(template()), Tags=stacks.live(own)["Tags"])
    stacks.diff(task)
    stacks.run("delete --yes --no-lock", task)
    assert stacks.names() == [made]
    assert "create Stack/app" in stacks.diff(task, code=2).out


def test_a_stack_deployed_from_the_cloudformation_output_is_no_leftover(stacks, tmp_path):
    stacks.recon("update", "-f", write_manifest(tmp_path, [role("web")]), "--target=cloudformation", "--out", tmp_path)
    body, tags = (tmp_path / "template.json").read_text(), [{"Key": "recon:owner", "Value": "shop"}]
    stacks.api.create_stack(StackName="output", TemplateBody=body, Tags=tags)
    assert "Stack/" not in stacks.run("delete", stack()).out
