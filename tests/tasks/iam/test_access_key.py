import json

import pytest

from reconciler import ApplyError, ReconError
from support.contract import deployment_of, write_manifest

USER = {"kind": "IAMUser", "name": "ci"}
KEY = {"kind": "IAMAccessKey", "name": "main", "user": "ci"}
STORED = {**KEY, "secret_parameter": "/shop/key"}
BUCKET = {"kind": "S3Bucket", "name": "vault"}
TAKER = {"kind": "S3Object", "name": "key", "bucket": "vault", "content": "${{ IAMAccessKey/ci/main.secret }}"}


@pytest.fixture
def shop(aws, tmp_path):
    return lambda *tasks: deployment_of(tmp_path, [USER, *tasks])


def key_ids(aws):
    return [key["AccessKeyId"] for key in aws.client("iam").list_access_keys(UserName="ci")["AccessKeyMetadata"]]


def by_hand(aws):
    return aws.client("iam").create_access_key(UserName="ci")["AccessKey"]["AccessKeyId"]


def stored(aws):
    parameter = aws.client("ssm").get_parameter(Name="/shop/key", WithDecryption=True)["Parameter"]
    assert parameter["Type"] == "SecureString"
    return json.loads(parameter["Value"])


def stop_after(aws, deployment, writes):
    plan = deployment.plan()
    aws.wire.at_write(writes, lambda: plan.run.stop("killed"), after=True)
    with pytest.raises(ApplyError):
        plan.apply(lock=False)


def test_the_secret_reaches_the_file_and_no_output(aws, recon, tmp_path):
    outputs = {"secret": "${{ IAMAccessKey/ci/main.secret }}"}
    manifest = write_manifest(tmp_path, [USER, {**KEY, "secret_file": "keys/ci.json"}], outputs=outputs)
    result = recon("update", "-f", manifest, "--yes", "-vv").expect(0)

    file = tmp_path / "keys/ci.json"
    held = json.loads(file.read_text())
    assert (file.stat().st_mode & 0o777, [held["AccessKeyId"]]) == (0o600, key_ids(aws))
    assert held["SecretAccessKey"] not in result.out + result.err


def test_a_key_needs_somewhere_to_go_that_holds_nothing_else(aws, shop, tmp_path):
    with pytest.raises(ReconError, match="secret that nobody gets"):
        shop(KEY).apply()
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ReconError, match="holds something other"):
        shop({**KEY, "secret_file": "notes"}).apply()
    assert aws.wire.writes == []


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_a_kill_leaves_one_key_whose_secret_is_stored(aws, shop, writes):
    shop().apply(lock=False)
    theirs = by_hand(aws)
    stop_after(aws, shop(STORED), writes)
    shop(STORED).apply(lock=False)
    assert key_ids(aws) == [theirs, stored(aws)["AccessKeyId"]]


def test_a_kill_before_the_only_user_of_the_secret_is_written_makes_a_new_key(aws, shop):
    shop(BUCKET).apply(lock=False)
    stop_after(aws, shop(BUCKET, KEY, TAKER), 3)
    lost = key_ids(aws)
    shop(BUCKET, KEY, TAKER).apply(lock=False)

    assert len(key_ids(aws)) == len(lost) == 1
    assert key_ids(aws) != lost
    assert aws.client("s3").head_object(Bucket="vault", Key="key")["ContentLength"] == 40
    plan = shop(BUCKET, KEY, TAKER).plan()
    assert plan.changes == []
    assert "neither compared nor written" in str(plan.warnings)
    with pytest.raises(ReconError, match="cannot be read again"):
        shop(BUCKET, KEY, {**TAKER, "name": "second"}).plan()


def test_a_stored_secret_serves_later_tasks_and_can_be_rotated(aws, shop):
    shop(STORED).apply(lock=False)
    first = stored(aws)
    for replace in ([], ["IAMAccessKey/ci/main"]):
        shop(STORED, BUCKET, TAKER).apply(replace=replace, lock=False)
        body = aws.client("s3").get_object(Bucket="vault", Key="key")["Body"].read().decode()
        assert body == stored(aws)["SecretAccessKey"]
    assert key_ids(aws) == [stored(aws)["AccessKeyId"]] != [first["AccessKeyId"]]


def test_keys_made_by_hand_stay_until_adopted(aws, shop):
    shop().apply(lock=False)
    theirs = [by_hand(aws), by_hand(aws)]
    assert shop().plan(prune=True).changes == []
    with pytest.raises(ReconError, match="allows a user 2 keys"):
        shop(STORED).plan()
    with pytest.raises(ReconError, match="--adopt"):
        shop({**KEY, "existing_id": theirs[0]}).plan()

    shop({**KEY, "existing_id": theirs[0]}).apply(adopt=True, lock=False)
    shop().apply(prune=True, lock=False)
    assert key_ids(aws) == theirs[1:]


def test_the_file_targets_refer_to_the_secret(tmp_path):
    (module,) = deployment_of(tmp_path, [USER, KEY, BUCKET, TAKER]).render("terraform", tmp_path)
    (block,) = json.loads(module.read_text())["resource"]["aws_s3_object"].values()
    assert block["content"] == "${aws_iam_access_key.ci_main.secret}"


def test_a_key_that_terraform_made_is_no_difference(aws, shop):
    mark = {"recon:owner": "shop", "recon:task": "IAMUser/ci", "recon:target": "terraform"}
    aws.client("iam").create_user(UserName="ci", Tags=[{"Key": key, "Value": value} for key, value in mark.items()])
    by_hand(aws)
    assert shop(KEY).plan().changes == []
