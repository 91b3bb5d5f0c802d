from urllib.parse import quote

import pytest

SECRET = "5ec2e700-0000-4000-8000-00000000ca11"
OTHER_SECRET = "5ec2e700-0000-4000-8000-00000000ca12"
RULES = [{"key": "", "policy": "read"}, {"key": "app", "policy": "write"}, {"key": "private", "policy": "deny"}]
AS_HCL = 'key "private" { policy = "deny" } # all of it\nkey "" { policy = "read", }\nkey "app" { policy = "write" }'


def acl(name="Web access", **fields):
    return {"kind": "ACL", "name": name, "rules": RULES, **fields}


@pytest.mark.parametrize(("rules", "other_form"), [(RULES, AS_HCL), (AS_HCL, RULES)], ids=["list", "hcl"])
def test_rules_cover_everything_under_their_prefix(shop, rules, other_form):
    shop.declare(acl(rules=rules)).apply()
    assert [shop.access(shop.secret(), key) for key in ("app/deep/key", "other", "private/key")] == ["rw", "r", ""]
    shop.declare(acl(rules=other_form)).run("diff")


def test_quotes_and_braces_in_a_key_stay_text(shop):
    keys = ['a" { policy = "read" } key_prefix "', "${x", "b\\n}", "é%{y}"]
    shop.declare(acl(rules=[{"key": key, "policy": "write"} for key in keys])).apply()
    assert [shop.access(shop.secret(), quote(key)) for key in (*keys, "a", "other")] == ["rw"] * 4 + ["", ""]


def test_a_rename_a_promotion_and_a_demotion_keep_the_token(shop):
    shop.declare(acl(token=SECRET)).apply()
    (token,) = shop.listed("tokens")

    assert "name: Web access -> shop" in shop.declare(acl("shop", token=SECRET)).apply("--prune").out
    assert [policy["Name"] for policy in shop.listed("policies")] == ["acl-shop"]
    assert "may do everything" in shop.declare(acl("shop", token_type="management")).apply().out
    assert shop.access(SECRET, "private/key") == "rw"
    assert "management -> client" in shop.declare(acl("shop")).apply().out
    assert shop.access(SECRET, "private/key") == ""
    assert [each["AccessorID"] for each in shop.listed("tokens")] == [token["AccessorID"]]

    shop.declare(acl("shop"), acl()).apply()  # the old name is free again
    assert len(shop.listed("tokens")) == 2


def test_a_rename_that_is_cut_short_is_finished(shop):
    shop.declare(acl(token=SECRET)).apply()
    shop.wire.fail("consul:PUT /v1/acl/token/*", "Invalid just now", status=500)
    shop.declare(acl("shop", token=SECRET)).run("update", "--yes", code=1)
    shop.apply("--prune")
    assert (len(shop.listed("policies")), shop.secret(), shop.access(SECRET, "app")) == (1, SECRET, "rw")


def test_a_new_secret_needs_replace(shop):
    shop.declare(acl(token=SECRET)).apply()
    assert "--replace ACL/Web access" in shop.declare(acl(token=OTHER_SECRET)).refusal()
    shop.apply("--replace", "ACL/Web access")
    assert (shop.access(SECRET, "app"), shop.access(OTHER_SECRET, "app")) == ("", "rw")


@pytest.mark.parametrize("plural", ["tokens", "policies"])
def test_a_part_that_was_deleted_by_hand_is_restored_or_cleared_away(shop, plural):
    def delete_part():
        (part,) = shop.listed(plural)
        path = f"token/{part['AccessorID']}" if plural == "tokens" else f"policy/{part['ID']}"
        shop.consul.api("DELETE", f"/v1/acl/{path}")

    shop.declare(acl(token=SECRET)).apply()
    delete_part()
    shop.apply()
    assert shop.access(SECRET, "app") == "rw"
    delete_part()
    shop.declare(acl(state="absent")).apply()
    assert shop.listed("tokens") == shop.listed("policies") == []


@pytest.mark.parametrize("found_by", [{"token": SECRET}, {"name": "old"}], ids=["secret", "name"])
def test_a_legacy_token_is_taken_over_with_adopt(shop, found_by):
    shop.consul.api("PUT", "/v1/acl/create", {"ID": SECRET, "Name": "old", "Rules": 'key "" { policy = "write" }'})
    assert "--adopt" in shop.declare(acl(**found_by)).refusal()
    assert "own rules would be lost" in shop.declare(acl(**found_by, rules=None)).refusal("--adopt")
    shop.declare(acl(**found_by)).apply("--adopt")
    assert (shop.secret(), shop.access(SECRET, "app"), shop.access(SECRET, "other")) == (SECRET, "rw", "r")


def test_a_legacy_token_that_gets_no_accessor_is_not_absent(shop, monkeypatch):
    monkeypatch.setattr("reconciler.targets.consul.provider.ACCESSOR_SECONDS", 0)
    shop.wire.reply("consul:GET /v1/acl/tokens", '[{"AccessorID": "", "Description": "old"}]', times=2)
    assert "yet to give an accessor" in shop.declare(acl("old")).refusal("--adopt")
    shop.declare(acl("other")).run("diff", code=2)


def test_a_secret_that_may_not_be_read_names_the_permission(shop, monkeypatch):
    shop.declare(acl(), outputs={"token": "${{ ACL/Web access.secret }}"}).apply()
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", shop.token_by_hand('acl = "read"')["SecretID"])
    shop.run("outputs")
    error = shop.run("outputs", "--show-secrets", code=1).err
    assert 'acl = "write"' in error and "Apply the deployment" not in error


def test_a_file_name_in_place_of_rules_gets_a_hint(shop):
    assert "!file acl/web.hcl" in shop.declare(acl(rules="acl/web.hcl")).run("validate", code=1).err


def test_adoption_without_rules_leaves_the_tokens_access(shop):
    secret = shop.token_by_hand('key "x" { policy = "write" }')["SecretID"]
    shop.declare(acl(token=secret, rules=None)).apply("--adopt")
    assert shop.access(secret, "x") == "rw"
    assert "- policy by-hand" in shop.declare(acl(token=secret)).apply().out
    assert shop.access(secret, "x") == "r"


def test_two_tasks_cannot_share_a_token(shop):
    assert "is the same as" in shop.declare(acl(token=SECRET), acl("other", token=SECRET)).refusal()
    shop.declare(acl(token=SECRET)).apply()
    assert "means the token of ACL/Web access" in shop.declare(acl(), acl("other", token=SECRET)).refusal()
    rival = {"kind": "ConsulToken", "name": "other", "secret_id": SECRET}
    assert "means the token of ACL/Web access" in shop.declare(rival).refusal("--adopt", "--prune")


def test_a_malformed_secret_is_not_quoted(shop):
    shop.declare(acl(token="hunter2-not-a-uuid"))
    for error in (shop.run("validate", code=1).err, shop.refusal("-vv")):
        assert "token: must be a UUID" in error and "hunter2" not in error
