"""Where templates come from, how they are checked and compared, and what the file targets make of them."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconciler.tasks.cloudformation.difference import differences
from support.cfn_lint import lint_template
from support.policies import role
from support.stacks import NESTED, queue, reply, stack, template

YAML = """\
AWSTemplateFormatVersion: 2010-09-09
Description: Costs ${price} and ${{ this.too }}
Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-jobs
      DelaySeconds: 5
Outputs:
  Arn:
    Value: !GetAtt Jobs.Arn
"""
LARGE = template(Metadata={"Padding": "x" * 52_000})
NAMED_ROLE = {"Resources": {"Web": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "web"}}}}


@pytest.fixture
def s3(stacks):
    client = stacks.aws.client("s3", "eu-west-1")
    client.create_bucket(Bucket="templates", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    return client


def put(s3, body):
    return s3.put_object(Bucket="templates", Key="app.json", Body=json.dumps(body))


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"parameters": {"Dealy": 1}}, "Did you mean 'Delay'"),
        ({"parameters": {"Delay": "soon"}}, "parameters.Delay: 'soon' is not a number"),
        ({"template": template(parameters={"Tier": {"Type": "String"}})}, "parameters.Tier: has no value"),
        ({"template": template(parameters={"Key": {"Type": "String", "NoEcho": True}})}, "in `keep_parameters`"),
        ({"template": NAMED_ROLE, "capabilities": ["CAPABILITY_IAM"]}, "lacks CAPABILITY_NAMED_IAM, which Web needs"),
        ({"template": template(Transform="AWS::Serverless-2016-10-31")}, "lacks CAPABILITY_AUTO_EXPAND"),
        ({"template": {"Resources": {"Jobs": queue({"Ref": "Nothing"})}}}, "Nothing"),
        ({"template": "missing.yaml"}, "missing.yaml cannot be read"),
        ({"template": "https://example.com/a.json"}, "s3://"),
        ({"template": "s3://${{ aws.region }}/a.json"}, "cannot hold a reference"),
        ({"template": LARGE}, "template_bucket"),
        ({"on_failure": "DELETE", "disable_rollback": True}, "contradicts"),
        ({"name": "my_stack"}, "hyphens"),
    ],
)
def test_faults_are_found_offline(stacks, fields, said):
    error = stacks.run("validate", stack(**fields), code=1).err
    assert said in error and "recon.yaml:" in error
    assert stacks.wire.calls == []


def test_a_fault_in_a_file_names_its_line_and_a_misspelt_output_is_caught(stacks, tmp_path):
    (tmp_path / "app.yaml").write_text(YAML.replace("Jobs.Arn", "Job.Arn"))
    assert "app.yaml:11" in stacks.run("validate", stack(template="app.yaml"), code=1).err
    (tmp_path / "app.yaml").write_text(YAML)
    error = stacks.run("validate", stack(template="app.yaml"), outputs={"a": "${{ Stack/app.Arm }}"}, code=1).err
    assert "Did you mean 'Arn'" in error


def test_the_service_checks_a_template_before_any_write(stacks):
    stacks.wire.fail("cloudformation:GetTemplateSummary", "ValidationError", "Unrecognized resource types")
    assert "Unrecognized resource types" in stacks.apply(role("web"), stack(), code=1).err
    assert stacks.wire.writes == []


def test_a_file_is_sent_as_written_and_compared_by_structure(stacks, tmp_path):
    (tmp_path / "app.yaml").write_bytes(b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode())
    stacks.apply(stack(template="app.yaml"))
    assert stacks.sent("CreateStack")[0]["TemplateBody"] == YAML

    same = {
        "Outputs": {"Arn": {"Value": {"Fn::GetAtt": "Jobs.Arn"}}},
        "Resources": {"Jobs": queue({"Fn::Sub": "${AWS::StackName}-jobs"}, DelaySeconds="5")},
        "Description": "Costs ${price} and ${{ this.too }}",
        "AWSTemplateFormatVersion": "2010-09-09",
    }
    (tmp_path / "app.json").write_text(json.dumps(same))
    stacks.diff(stack(template="app.json"))


def test_a_json_number_keeps_its_digits(stacks):
    def task(version):
        return stack(template=json.dumps(template(Metadata={"Version": "V"})).replace('"V"', version))

    stacks.apply(task("1.10"))
    stacks.diff(task("1.10"))
    assert "1.10 -> 1.1" in stacks.diff(task("1.1"), code=2).out


def test_text_that_comes_back_as_question_marks_is_no_difference_yet_is_deployed(stacks):
    def task(word):
        return stack(template=yaml.dump(template(Description=word), allow_unicode=True))

    stacks.apply(task("café"))
    stacks.rewrite("GetTemplate", "[éè]", "?")
    assert "outside ASCII" in stacks.diff(task("café")).out
    stacks.diff(task("cafe"), code=2)
    stacks.apply(task("cafè"))
    assert "cafè" in stacks.api.get_template(StackName="app")["TemplateBody"]


values = st.recursive(
    st.text(max_size=3) | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


def as_text(value):
    if isinstance(value, dict):
        return {key: as_text(value[key]) for key in reversed(value)}
    return (
        list(map(as_text, value)) if isinstance(value, list) else value if isinstance(value, str) else json.dumps(value)
    )


@given(values, values)
def test_values_differ_exactly_when_their_texts_do(one, other):
    assert list(differences(one, as_text(one))) == []
    assert bool(list(differences(one, other))) == (as_text(one) != as_text(other))


def test_what_was_read_from_s3_is_what_is_deployed(stacks, s3):
    def overwrite(request, forward):
        answered = forward(request)
        put(s3, template("other"))
        return answered

    put(s3, template("compared"))
    stacks.wire.intercept("s3:GET object", overwrite)
    stacks.apply(stack(template="s3://templates/app.json"))
    assert "compared" in stacks.sent("CreateStack")[0]["TemplateBody"]
    (read,) = (each for each in stacks.wire.requests if each.name == "s3:GET object")
    assert "/eu-west-1/" in read.headers["Authorization"]

    assert "other" in stacks.diff(stack(template="s3://templates/app.json", template_s3_region="eu-west-1"), code=2).out
    assert "s3:GET ?location" not in stacks.wire.calls


def test_a_large_template_in_s3_is_pinned_by_version_or_checked_again(stacks, s3):
    task = stack(template="s3://templates/app.json")
    put(s3, LARGE)
    stacks.wire.reply("s3:HEAD object", "", headers={"ETag": '"another"'})
    assert "changed after the plan" in stacks.apply(task, code=1).err

    s3.put_bucket_versioning(Bucket="templates", VersioningConfiguration={"Status": "Enabled"})
    version = put(s3, LARGE)["VersionId"]
    stacks.apply(task)
    url = stacks.sent("CreateStack")[0]["TemplateURL"]
    assert url == f"https://s3.eu-west-1.amazonaws.com/templates/app.json?versionId={version}"


def test_a_template_in_s3_is_checked_in_the_plan_and_its_secrets_are_hidden(stacks, s3):
    task = stack(template="s3://templates/app.json")
    assert "does not exist" in stacks.diff(task, code=1).err
    put(s3, template(parameters={"Password": {"Type": "String", "NoEcho": True}}))
    assert "parameters.Password" in stacks.diff(task, code=1).err
    task["parameters"] = {"Password": "xyz"}
    assert "no output 'Arn'" in stacks.diff(task, outputs={"a": "${{ Stack/app.Arn }}"}, code=1).err
    assert "xyz" not in stacks.diff(task, code=2).out


def test_a_large_template_goes_through_the_named_bucket(stacks, s3):
    settings = {"defaults": {"Stack": {"template_bucket": "templates"}}}
    stacks.apply(stack(template=LARGE), **settings)
    assert stacks.sent("CreateStack")[0]["TemplateURL"].startswith(
        "https://s3.eu-west-1.amazonaws.com/templates/recon/"
    )
    stacks.diff(stack(template=LARGE), **settings)


def render(stacks, target, *tasks):
    out = stacks.folder / "out"
    stacks.run("update", *tasks, options=["--target", target, "--out", out], outputs={"arn": "${{ Stack/app.Arn }}"})
    return out


def test_cloudformation_nests_the_template_beside_its_parent(stacks, tmp_path):
    (tmp_path / "app.yaml").write_text(YAML)
    out = render(stacks, "cloudformation", stack(template="app.yaml", enable_termination_protection=False))
    parent = json.loads((out / "template.json").read_text())
    ((name, nested),) = parent["Resources"].items()
    assert (out / nested["Properties"]["TemplateURL"]).read_text() == YAML
    assert parent["Outputs"]["Arn"]["Value"] == {"Fn::GetAtt": [name, "Outputs.Arn"]}
    assert lint_template(out / "template.json") == []


def test_terraform_gets_escaped_text_an_upload_for_a_large_template_and_no_secret(stacks, tmp_path):
    (tmp_path / "app.yaml").write_text(YAML)
    body = template(parameters={"Password": {"Type": "String", "NoEcho": True}}, Metadata=LARGE["Metadata"])
    large = stack("large", template=body, template_bucket="templates", parameters={"Password": "a-password"})
    text = (render(stacks, "terraform", stack(template="app.yaml"), large) / "main.tf.json").read_text()
    module = json.loads(text)
    assert module["resource"]["aws_cloudformation_stack"]["app"]["template_body"] == YAML.replace("${", "$${")
    (upload,) = module["resource"]["aws_s3_object"]
    assert f"aws_s3_object.{upload}.key" in module["resource"]["aws_cloudformation_stack"]["large"]["template_url"]
    assert module["output"]["arn"]["value"] == '${aws_cloudformation_stack.app.outputs["Arn"]}'
    assert "a-password" not in text


def test_terraform_uploads_a_large_template_where_cloudformation_finds_it(stacks, s3, terraform):
    def apply(padding):
        body = template(Metadata={"Padding": padding * 52_000})
        large = stack(template=body, template_bucket="templates", template_s3_region="eu-west-1", protect=True)
        out = stacks.folder / "out"
        stacks.run("update", large, options=["--target", "terraform", "--out", out])
        return out

    terraform.apply(apply("x"))
    (create,) = (each for each in stacks.wire.requests if each.name == "cloudformation:CreateStack")
    assert b"TemplateURL=https%3A%2F%2Fs3.eu-west-1.amazonaws.com%2Ftemplates%2Frecon%2F" in create.body
    assert terraform.plan(apply("y")).returncode == 2  # the stack's protection does not hold the old upload


@pytest.mark.parametrize("target", ["terraform", "cloudformation"])
def test_a_template_in_s3_is_addressed_within_the_stacks_partition(stacks, target):
    (file,) = render(stacks, target, stack(template="s3://templates/app.json", region="cn-north-1")).iterdir()
    assert "https://s3.cn-north-1.amazonaws.com.cn/templates/app.json" in file.read_text()


def test_a_nested_stack_needs_no_capability_though_the_summary_lists_them_all(stacks):
    listed = ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
    summary = reply("GetTemplateSummary", Capabilities=listed)
    stacks.wire.intercept("cloudformation:GetTemplateSummary", lambda *_: summary, times=9)
    assert "lacks CAPABILITY_NAMED_IAM" in stacks.diff(stack(), code=1).err
    assert "create Stack/app" in stacks.diff(stack(template={"Resources": {"Inner": NESTED}}), code=2).out


def test_what_a_loop_makes_is_listed_and_checked(stacks):
    made = {"Web${Tier}": NAMED_ROLE["Resources"]["Web"], "Inner${Tier}": NESTED}
    body = {"Transform": "AWS::LanguageExtensions", "Resources": {"Fn::ForEach::Tiers": ["Tier", ["a"], made]}}
    task = stack(template=body, capabilities=["CAPABILITY_AUTO_EXPAND"])
    assert "lacks CAPABILITY_NAMED_IAM" in stacks.run("validate", task, code=1).err

    task["capabilities"].append("CAPABILITY_NAMED_IAM")
    stacks.wire.deny("cloudformation:GetTemplateSummary")
    assert "+ Inner${Tier} (AWS::CloudFormation::Stack)" in stacks.diff(task, code=2).out
