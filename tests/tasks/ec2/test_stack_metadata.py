"""Init, Authentication, and the user data that acts on them."""

import base64
import json
import subprocess

import pytest

from reconciler import Deployment, ReconError, load, resolve_template
from reconciler.targets.cloudformation import logical_id
from reconciler.tasks import Bootstrap, Init, InitCommand, InitConfig, Instance, NestedConfigSet
from support import ROOT as PROJECT
from support.aws import AMI
from support.cfn_lint import lint_template
from support.compute import NETWORK, ROOT, group, instance, template
from support.contract import deployment_of, write_manifest
from support.policies import role

INIT, AUTHENTICATION = "AWS::CloudFormation::Init", "AWS::CloudFormation::Authentication"
SIMPLE = {"configs": {"config": {"commands": {"greet": {"command": "echo hello"}}}}}


def resolved(deployment, folder):
    path = deployment.render("cloudformation", folder)[0]
    assert lint_template(path) == []
    return resolve_template(path, region="eu-west-1", account="123456789012", stack_name="web")["Resources"]


def with_file(**file):
    return {"init": {"configs": {"config": {"files": {"/etc/motd": file}}}}}


def test_the_web_server_fetches_its_page_with_its_role(tmp_path):
    resources = resolved(load(PROJECT / "examples/web-server/recon.yaml"), tmp_path)

    holder, waiter = logical_id("LaunchTemplate/web"), logical_id("AutoScalingGroup/web")
    metadata = resources[holder]["Metadata"]
    assert metadata[AUTHENTICATION] == {
        "content": {"type": "S3", "roleName": "web", "buckets": ["example-web-content"]}
    }
    assert metadata[INIT]["serve"]["files"]["/var/www/html/index.html"] == {
        "source": "https://example-web-content.s3.eu-west-1.amazonaws.com/index.html",
        "authentication": "content",
        "mode": "000400",
        "owner": "apache",
        "group": "apache",
    }
    script = base64.b64decode(resources[holder]["Properties"]["LaunchTemplateData"]["UserData"]).decode()
    assert f"cfn-init -v --stack web --region eu-west-1 --resource {holder}\n" in script
    assert f"cfn-signal --stack web --region eu-west-1 --resource {waiter} " in script
    assert resources[waiter]["CreationPolicy"] == {"ResourceSignal": {"Count": 1, "Timeout": "PT10M"}}


def test_the_web_servers_bucket_is_private_and_holds_the_page(aws, recon):
    recon("update", "-f", PROJECT / "examples/web-server/content", "--yes").expect(0)

    s3, bucket = aws.client("s3"), {"Bucket": "example-web-content"}
    assert all(s3.get_public_access_block(**bucket)["PublicAccessBlockConfiguration"].values())
    assert b"It works" in s3.get_object(**bucket, Key="index.html")["Body"].read()


def test_a_json_file_keeps_its_numbers_booleans_and_nulls(tmp_path):
    content = {"interval": 60, "logs": [{"on": True, "filter": None}], "region": 'in "${{ aws.region }}"'}

    (resource,) = resolved(
        deployment_of(tmp_path, [instance(root_volume=ROOT, **with_file(content=content))]), tmp_path
    ).values()

    written = resource["Metadata"][INIT]["config"]["files"]["/etc/motd"]["content"]
    assert json.loads(written) == {**content, "region": 'in "eu-west-1"'}


def test_every_key_gets_the_name_that_cfn_init_reads(tmp_path):
    config = {
        "packages": {"yum": {"httpd": []}, "rpm": {"epel": "https://example.com/epel.rpm"}},
        "groups": {"web": {"gid": 45}, "plain": {}},
        "users": {"web": {"uid": 50, "groups": ["web"], "home_dir": "/srv"}},
        "sources": {"/srv": "https://example.com/site.tgz"},
        "files": {"/etc/app.json": {"content": {"vpc_cidr": "${HOME} ${{ aws.region }}"}}},
        "commands": {"a": {"command": ["ls", "-l"], "ignore_errors": True, "wait_after_completion": 0}},
        "services": {"sysvinit": {"httpd": {"ensure_running": True, "packages": {"yum": ["httpd"]}}}},
    }
    init = {"configs": {"web": config}, "config_sets": {"base": ["web"], "default": [{"config_set": "base"}]}}
    task = instance(root_volume=ROOT, init=init, metadata={"Team": {"on_call": "${{ aws.region }}"}})

    (resource,) = resolved(deployment_of(tmp_path, [task]), tmp_path).values()
    assert resource["Metadata"] == {
        "Team": {"on_call": "eu-west-1"},
        INIT: {
            "configSets": {"base": ["web"], "default": [{"ConfigSet": "base"}]},
            "web": {
                **config,
                "groups": {"web": {"gid": "45"}, "plain": {}},
                "users": {"web": {"uid": "50", "groups": ["web"], "homeDir": "/srv"}},
                "files": {"/etc/app.json": {"content": {"vpc_cidr": "${HOME} eu-west-1"}}},
                "commands": {"a": {"command": ["ls", "-l"], "ignoreErrors": "true", "waitAfterCompletion": "0"}},
                "services": {"sysvinit": {"httpd": {"ensureRunning": True, "packages": {"yum": ["httpd"]}}}},
            },
        },
    }


@pytest.mark.parametrize(("before", "init_code", "signalled"), [("true", 0, 0), ("true", 3, 3), ("false", 0, 1)])
def test_from_python_the_script_signals_how_it_went(tmp_path, before, init_code, signalled):
    init = Init(
        configs={"greet": InitConfig(commands={"a": InitCommand(command="echo hello")})},
        config_sets={"base": ["greet"], "all": [NestedConfigSet(config_set="base")]},
    )
    bootstrap = Bootstrap(config_sets=["all"], before=before)
    server = Instance(name="web", image=AMI, instance_type="t3.micro", root_volume=ROOT, init=init, bootstrap=bootstrap)
    (resource,) = resolved(Deployment(name="web", region="eu-west-1", tasks=[server]), tmp_path).values()

    helpers = f'cfn-init() {{ echo init "$@"; return {init_code}; }}\ncfn-signal() {{ echo signal "$@"; }}\n'
    script = base64.b64decode(resource["Properties"]["UserData"]).decode()
    lines = subprocess.run(["bash", "-c", helpers + script], capture_output=True, text=True).stdout.splitlines()
    where = f"--stack web --region eu-west-1 --resource {logical_id(server)}"
    assert lines[:-1] == [f"init -v {where} --configsets all"] * (before == "true")
    assert lines[-1] == f"signal {where} --exit-code {signalled}"
    assert resource["CreationPolicy"]["ResourceSignal"]["Count"] == 1


def test_windows_gets_a_batch_script_and_nothing_waits_without_a_signal(tmp_path):
    task = instance(root_volume=ROOT, init=SIMPLE, bootstrap={"windows": True, "signal": False})

    (resource,) = resolved(deployment_of(tmp_path, [task]), tmp_path).values()
    script = base64.b64decode(resource["Properties"]["UserData"]).decode()
    assert [line.split()[0] for line in script.splitlines()] == ["<script>", "cfn-init", "</script>"]
    assert "CreationPolicy" not in resource


def test_one_template_cannot_signal_two_groups(tmp_path):
    tasks = [*NETWORK, template(root_volume=ROOT, init=SIMPLE, bootstrap={}), group("one"), group("two")]
    with pytest.raises(ReconError, match="can signal one group, and 2 use it"):
        deployment_of(tmp_path, tasks).render("cloudformation", tmp_path)


def test_keys_are_references_and_passwords_stay_out_of_the_template(tmp_path):
    key = {"access_key_id": "${{ IAMAccessKey/fetch.id }}", "secret_key": "${{ IAMAccessKey/fetch.secret }}"}
    authentication = {"keys": {"type": "S3", **key}, "site": {"type": "basic", "username": "me", "password": "hunter2"}}
    tasks = [
        {"kind": "IAMUser", "name": "web"},
        {"kind": "IAMAccessKey", "name": "fetch", "user": "web"},
        instance(root_volume=ROOT, authentication=authentication),
    ]
    text = deployment_of(tmp_path, tasks).render("cloudformation", tmp_path)[0].read_text()

    written, key_id = json.loads(text), logical_id("IAMAccessKey/web/fetch")
    entries = written["Resources"][logical_id("Instance/server")]["Metadata"][AUTHENTICATION]
    assert entries["keys"]["accessKeyId"] == {"Ref": key_id}
    assert entries["keys"]["secretKey"] == {"Fn::GetAtt": [key_id, "SecretAccessKey"]}
    assert written["Parameters"][entries["site"]["password"]["Ref"]]["NoEcho"] is True
    assert "hunter2" not in text


@pytest.mark.parametrize("make", [instance, template])
@pytest.mark.parametrize("fields", [{"init": SIMPLE}, {"metadata": {"a": "b"}}])
def test_the_other_targets_refuse_and_name_the_way_on(aws, recon, tmp_path, make, fields):
    manifest = write_manifest(tmp_path, [*NETWORK, make(**fields)])

    for arguments in (["--yes"], ["--target=terraform", "--out", tmp_path / "out"]):
        error = recon("update", "-f", manifest, *arguments).expect(1).err
        assert f"{next(iter(fields))}: exists only in a CloudFormation stack: use --target=cloudformation" in error
    assert aws.wire.writes == []


def test_what_a_stack_deployed_is_still_checked_for_drift(aws, recon, tmp_path):
    deployment_of(tmp_path, [instance()]).apply(lock=False)
    ec2 = aws.client("ec2")
    identity = ec2.describe_instances()["Reservations"][0]["Instances"][0]["InstanceId"]
    ec2.create_tags(Resources=[identity], Tags=[{"Key": "recon:target", "Value": "cloudformation"}])

    recon("diff", "-f", write_manifest(tmp_path, [instance(init=SIMPLE, bootstrap={})])).expect(0)
    recon("diff", "-f", write_manifest(tmp_path, [instance(init=SIMPLE, instance_type="t3.large")])).expect(2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (with_file(content="x", onwer="root"), "onwer: unknown field\n  Did you mean 'owner'?"),
        (with_file(content=""), "content: is empty"),
        (with_file(mode="000644"), "exactly one of content and source"),
        (with_file(content="x", source="https://example.com"), "exactly one of content and source"),
        (with_file(content="x", mode=644), "six octal digits"),
        (with_file(content="not base64!", encoding="base64"), "is not base64"),
        (with_file(content={"Ref": "Other"}), "would run as a function"),
        (with_file(content="${{ VPC/missing.id }}"), "no task is called VPC/missing"),
        (with_file(source="https://example.com", authentication="s3"), "no authentication is called 's3'"),
        ({"init": {"configs": {"web": {}}}}, "nothing would run"),
        ({"init": {**SIMPLE, "configSets": {}}}, "Did you mean 'config_sets'?"),
        ({"init": {**SIMPLE, "config_sets": {"a": ["cnofig"]}}}, "no config is called 'cnofig'"),
        ({"init": {**SIMPLE, "config_sets": {"a": [{"config_set": "b"}]}}}, "no config set is called 'b'"),
        ({"init": {**SIMPLE, "config_sets": {"a": [{"config_set": "a"}]}}}, "includes itself"),
        ({"init": {**SIMPLE, "config_sets": {"a": ["config"]}}, "bootstrap": {}}, "no config set is called 'default'"),
        ({"init": SIMPLE, "bootstrap": {}, "user_data": "x"}, "bootstrap.before"),
        ({"bootstrap": {}}, "has nothing to run"),
        ({"metadata": {INIT: {}}}, "Write it in the field `init`"),
        ({"authentication": {"a": {"type": "S3", "access_key_id": "x"}}}, "needs either role"),
        ({"authentication": {"a": {"type": "basic", "username": "x", "buckets": ["b"]}}}, "does not apply to the type"),
        ({"authentication": {"a": {"type": "S3", "role": "web"}}}, "must be the role of instance_profile"),
    ],
)
def test_what_would_fail_at_boot_fails_validation(tmp_path, fields, message):
    with pytest.raises(ReconError) as caught:
        deployment_of(tmp_path, [role("web"), instance(**fields)]).graph()
    assert message in str(caught.value)
