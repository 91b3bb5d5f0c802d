"""Policies, roles and tokens, judged by what the tokens can do."""

import json

import pytest

from support import ROOT

POLICY = {"kind": "ConsulPolicy", "name": "app", "rules": 'key_prefix "app/" { policy = "write" }'}
ROLE = {"kind": "ConsulRole", "name": "app", "policies": ["app"]}
TOKEN = {"kind": "ConsulToken", "name": "app", "roles": ["app"]}
OUTPUTS = {"token": "${{ ConsulToken/app.secret }}"}
CHOSEN = "5ec2e700-0000-4000-8000-00000000ca11"


def test_a_token_has_the_rules_of_its_roles_in_the_current_syntax(shop):
    rules = [{"key": "exact", "policy": "write"}, {"key_prefix": "app/", "policy": "read"}]
    shop.declare(TOKEN, ROLE, {**POLICY, "rules": rules}).apply()
    assert [shop.access(shop.secret(), key) for key in ("exact", "exactly", "app/a")] == ["rw", "", "r"]


def test_a_policy_holds_only_in_its_datacenters(shop):
    shop.declare(TOKEN, ROLE, {**POLICY, "datacenters": ["dc2"]}).apply()
    assert shop.access(shop.secret(), "app/a") == ""
    shop.declare(TOKEN, ROLE, {**POLICY, "datacenters": ["dc2", "dc1"]}).apply()
    assert shop.access(shop.secret(), "app/a") == "rw"


def test_the_diff_shows_the_rule_that_changed_and_what_it_opens(shop):
    kept = [{"key_prefix": "", "policy": "write"}, {"node": "a", "policy": "read"}]
    shop.declare({**POLICY, "rules": [*kept, {"key": "k", "policy": "read"}, {"acl": "write"}]}).apply()
    out = shop.declare({**POLICY, "rules": [*kept, {"acl": "read"}]}).run("diff", code=2).out
    assert [line.strip() for line in out.splitlines()[2:-2]] == [
        '- acl = "write"',
        '+ acl = "read"',
        '- key "k" { policy = "read" }',
        '! widens access: write on key "k"',
    ]


def test_a_plan_makes_four_calls_however_much_there_is(shop):
    tasks = [{**POLICY, "name": f"p{n}"} for n in range(20)]
    tasks += [{"kind": "ConsulToken", "name": f"p{n}", "policies": [f"p{n}"]} for n in range(20)]
    shop.declare(*tasks, {"kind": "ACL", "name": "a", "rules": [{"acl": "read"}]}).apply()
    shop.wire.clear()
    shop.run("diff")
    assert len(shop.wire.calls) == 4


def test_rules_that_were_reworded_by_hand_are_no_difference(shop):
    shop.declare(POLICY).apply()
    (policy,) = shop.listed("policies")
    reworded = {**policy, "Rules": '{"key_prefix": {"app/": {"policy": "write"}}}'}
    shop.consul.api("PUT", f"/v1/acl/policy/{policy['ID']}", reworded)
    shop.run("diff")


def test_someone_elses_policy_is_never_read(shop):
    shop.consul.api("PUT", "/v1/acl/policy", {"Name": "theirs", "Rules": 'namespace "a" { future "" { b = 1 } }'})
    shop.declare(POLICY).apply("--prune")
    shop.run("delete", "--yes")
    assert [policy["Name"] for policy in shop.listed("policies")] == ["theirs"]
    assert shop.wire.count("consul:GET /v1/acl/policy/*") == 0


def test_a_change_keeps_the_fields_that_are_left_out(shop):
    shop.declare(TOKEN, ROLE, {**POLICY, "datacenters": ["dc1"]}).apply()
    shop.declare(
        *({"kind": task["kind"], "name": "app", "description": "New"} for task in (TOKEN, ROLE, POLICY))
    ).apply()
    assert shop.access(shop.secret(), "app/a") == "rw"
    assert shop.listed("policies")[0]["Datacenters"] == ["dc1"]


def test_what_held_a_replaced_policy_holds_the_new_one(shop):
    shop.declare(TOKEN, ROLE, POLICY).apply()
    shop.consul.api("PUT", "/v1/acl/role", {"Name": "theirs", "Policies": [{"Name": "app"}]})
    assert "the role theirs, which is not ours" in shop.apply("--replace", "ConsulPolicy/app").err
    assert shop.access(shop.secret(), "app/a") == "rw"


def test_a_policy_outside_is_linked_by_id_or_read_by_name(shop):
    outside = shop.consul.api("PUT", "/v1/acl/policy", {"Name": "app", "Rules": POLICY["rules"]})
    shop.declare(TOKEN, {**ROLE, "policies": [outside["ID"]]}).apply()
    assert shop.access(shop.secret(), "app/a") == "rw"
    shop.declare(TOKEN, ROLE, {**POLICY, "lifecycle": "ExistsAndValidates"}).run("diff")
    refusal = shop.declare(TOKEN, {**ROLE, "policies": [CHOSEN]}).refusal()
    assert "does not exist here" in refusal and "region" not in refusal
    assert "no ConsulPolicy is called 'app'" in shop.declare(ROLE).run("validate", code=1).err


@pytest.mark.parametrize(
    "task", [POLICY, {**ROLE, "policies": []}, {**TOKEN, "roles": []}, {"kind": "ACL", "name": "a"}]
)
def test_ownership_and_protection(shop, task):
    shop.declare({**task, "protect": True}).apply()
    assert "belongs to the deployment 'shop'" in shop.declare(task, name="other").refusal("--adopt")
    assert "is protected" in shop.declare({**POLICY, "name": "kept"}).refusal("--prune")


def test_a_name_that_differs_in_case_is_the_same_policy(shop):
    shop.consul.api("PUT", "/v1/acl/policy", {"Name": "APP"})
    assert "--adopt" in shop.declare(POLICY, ROLE).refusal()
    shop.apply("--adopt")
    assert [policy["Name"] for policy in shop.listed("policies")] == ["APP"]


def test_a_token_whose_mark_was_erased_is_not_made_again(shop):
    shop.declare(TOKEN, ROLE, POLICY).apply()
    (token,) = shop.listed("tokens")
    shop.consul.api("PUT", f"/v1/acl/token/{token['AccessorID']}", {**token, "Description": "tidied up"})
    assert "--adopt" in shop.refusal()
    shop.apply("--adopt")
    assert len(shop.listed("tokens")) == 1


def test_of_two_tokens_with_one_description_existing_id_chooses(shop):
    first, _ = (shop.consul.api("PUT", "/v1/acl/token", {"Description": "app"}) for _ in range(2))
    assert "matches 2" in shop.declare(TOKEN, ROLE, POLICY).refusal("--adopt")
    shop.declare({**TOKEN, "existing_id": first["AccessorID"]}, ROLE, POLICY).apply("--adopt")
    assert shop.access(first["SecretID"], "app/a") == "rw"


def test_a_secret_is_shown_only_to_someone_who_asks(shop, tmp_path):
    shop.declare(TOKEN, ROLE, POLICY, outputs=OUTPUTS)
    results = [shop.apply("-vv"), shop.run("diff", "-vv", "--format=json"), shop.run("outputs", "-vv")]
    shop.run("update", "--target=terraform", "--imports", "--out", tmp_path)
    secret = shop.secret()
    assert secret in shop.run("outputs", "--show-secrets").out
    results.append(shop.run("delete", "--yes", "-vv"))
    shop.declare({**TOKEN, "secret_id": CHOSEN}, ROLE, POLICY, {"kind": "ACL", "name": "a"}, outputs=OUTPUTS)
    results.append(shop.apply("-vv"))
    assert CHOSEN in shop.run("outputs", "--show-secrets").out

    shown = str([results, (tmp_path / "main.tf.json").read_text(), [request.path for request in shop.wire.requests]])
    assert [each for each in (secret, CHOSEN, shop.consul.token) if each in shown] == []


def test_a_token_made_anew_has_a_new_secret(shop):
    shop.declare(TOKEN, ROLE, POLICY).apply()
    first = shop.secret()
    shop.run("delete", "--yes")
    shop.apply()
    assert shop.secret() != first


def test_a_plan_needs_only_acl_read(shop, monkeypatch):
    shop.declare(
        {**TOKEN, "secret_id": CHOSEN},
        ROLE,
        POLICY,
        {**TOKEN, "name": "b"},
        outputs={"b": "${{ ConsulToken/b.secret }}"},
    )
    shop.apply()
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", shop.token_by_hand('acl = "read"')["SecretID"])
    shop.run("diff")
    assert "<hidden>" not in str(shop.run("outputs", "--show-secrets", code=1))


def test_the_token_in_use_is_neither_deleted_nor_demoted(shop, monkeypatch):
    admin = {**POLICY, "rules": [{"acl": "write"}]}
    boss = {"kind": "ACL", "name": "boss", "token": CHOSEN, "token_type": "management"}
    shop.declare(TOKEN, ROLE, admin).apply()
    secret = shop.secret()
    shop.declare(TOKEN, ROLE, admin, boss).apply()

    monkeypatch.setenv("CONSUL_HTTP_TOKEN", secret)
    assert shop.refusal(command="delete").count("recon is running with it") == 3
    for tasks in (
        [{**TOKEN, "roles": []}, ROLE, admin],
        [TOKEN, {**ROLE, "policies": []}, admin],
        [TOKEN, ROLE, POLICY],
    ):
        assert "would demote" in shop.declare(*tasks, boss).refusal()
    shop.declare({**TOKEN, "description": "Harmless"}, ROLE, admin, boss).apply("--no-lock")

    monkeypatch.setenv("CONSUL_HTTP_TOKEN", CHOSEN)
    assert "would demote" in shop.declare({**boss, "token_type": "client"}).refusal()
    assert "running with it" in shop.declare({**boss, "state": "absent"}).refusal()


def test_terraform_gives_working_tokens_and_recon_then_only_reads(shop, terraform, tmp_path, monkeypatch):
    rules = [{"key": "app/", "policy": "write"}, {"key": "${{ var.hidden }}", "policy": "read"}]
    variables = {"hidden": {"secret": True, "default": 'a"b{'}}
    outputs = {**OUTPUTS, "acl": "${{ ACL/app.secret }}"}
    acl = {"kind": "ACL", "name": "app", "rules": rules}
    shop.declare(TOKEN, ROLE, POLICY, acl, outputs=outputs, variables=variables, consul={"datacenter": "dc1"})
    shop.run("update", "--target=terraform", "--out", tmp_path)
    assert json.loads((tmp_path / "main.tf.json").read_text())["provider"] == {"consul": {"datacenter": "dc1"}}
    monkeypatch.setenv("TF_VAR_hidden", 'a"b{')
    terraform.apply(tmp_path)

    secrets = terraform.outputs(tmp_path)
    assert [shop.access(secret, "app/a") for secret in secrets.values()] == ["rw", "rw"]
    assert shop.access(secrets["acl"], "a%22b%7B") == "r"
    shop.run("diff")
    assert "was deployed with terraform" in shop.declare({**POLICY, "rules": []}).refusal()


def test_the_example_hands_a_token_to_aws(aws, shop):
    shop.manifest = ROOT / "examples/consul/recon.yaml"
    shop.apply()
    outputs = shop.run("outputs", "--show-secrets", "--format=json").json
    assert [shop.access(outputs["web_token"], key) for key in ("shop/prod/web/a", "shop/prod/a", "b")] == [
        "rw",
        "r",
        "",
    ]
    tags = aws.client("iam").get_role(RoleName="shop-prod-web")["Role"]["Tags"]
    accessor = shop.consul.api("GET", "/v1/acl/token/self", token=outputs["web_token"])["AccessorID"]
    assert {"Key": "consul-token", "Value": accessor} in tags


def test_what_is_imported_is_adopted_unchanged(shop, tmp_path):
    secret = shop.token_by_hand('key_prefix "a${{b}}" { policy = "write" } # why')["SecretID"]
    shop.consul.api("PUT", "/v1/acl/policy", {"Name": "Newer", "Rules": 'future "" { policy = "read" }'})
    links = {"Policies": [{"Name": "Newer"}], "ServiceIdentities": [{"ServiceName": "web"}]}
    shop.consul.api("PUT", "/v1/acl/role", {"Name": "web", **links})
    for description in ("", "by hand", 'login: {"a": 1}'):
        links = {"Roles": [{"Name": "web"}], "Policies": [{"Name": "global-management"}]}
        shop.consul.api("PUT", "/v1/acl/token", {"Description": description, "Local": True, **links})
    shop.manifest = tmp_path / "imported.yaml"
    shop.recon("import", "--consul", "--out", shop.manifest).expect(0)
    assert secret not in shop.manifest.read_text()

    plan = shop.run("diff", "--adopt", "--format=json", code=2).json
    assert {change["field"] for action in plan["changes"] for change in action["fields"]} == {"mark"}
    shop.apply("--adopt")
    assert shop.access(secret, "a$%7B%7Bb%7D%7D") == "rw"
    assert len(shop.listed("tokens")) == 4
