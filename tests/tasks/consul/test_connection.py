import json
import os
import shutil
import ssl

import pytest
from urllib3.exceptions import InsecureRequestWarning

from support.contract import write_manifest
from support.environment import dead_url
from support.messages import Reply
from support.wire import ALWAYS

POLICY = {"kind": "ConsulPolicy", "name": "app", "rules": [{"key_prefix": "app/", "policy": "write"}]}
TOKEN = {"kind": "ConsulToken", "name": "app", "policies": ["app"]}
STRANGER = "5ec2e700-0000-4000-8000-00000000ca11"


def test_tls_is_verified_and_takes_a_client_certificate(start_consul, recon, tmp_path, monkeypatch):
    agent = start_consul(tls=True, verify_clients=True)
    manifest = write_manifest(tmp_path, [POLICY])
    recon("update", "-f", manifest, "--yes").expect(0)

    files = {"ca_file": "CONSUL_CACERT", "client_cert": "CONSUL_CLIENT_CERT", "client_key": "CONSUL_CLIENT_KEY"}
    for field, variable in files.items():
        shutil.copy(os.environ[variable], tmp_path / field)
        monkeypatch.delenv(variable)
    monkeypatch.setenv("CONSUL_HTTP_ADDR", dead_url())
    section = {"address": agent.url.removeprefix("https://"), **{field: field for field in files}}

    def diff(code, **changes):
        return recon("diff", "-f", write_manifest(tmp_path, [POLICY], consul=section | changes)).expect(code).err

    diff(0)
    assert f"TLS with Consul at {agent.url} failed" in diff(1, ca_file=None)
    assert "certificate" in diff(1, tls_server_name="other.example")
    assert agent.url in diff(1, client_cert=None, client_key=None)
    assert "cannot read" in diff(1, ca_file="gone.pem")
    with pytest.warns(InsecureRequestWarning):
        diff(0, ca_file=None, verify=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(agent.ca_file))  # as if the system trusted it
    loads, load = [], ssl.SSLContext.load_cert_chain
    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", lambda *given: loads.append(load(*given)))
    diff(0, ca_file=None)
    assert len(loads) == 1  # a second, during another connection's handshake, would crash OpenSSL
    assert "certificate" in diff(1, ca_file=None, tls_server_name="other.example")


def test_the_section_wins_over_the_environment_and_its_token_stays_secret(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("CONSUL_HTTP_ADDR", dead_url())
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", STRANGER)
    section = {"address": shop.consul.url, "token": "${{ var.token }}", "datacenter": "dc1"}
    shop.declare(POLICY, consul=section, variables={"token": {"secret": True}})
    assert "--var token=" in shop.refusal()
    result = shop.run("update", "--yes", "-vv", "--var", f"token={shop.consul.token}")
    assert {request.headers["X-Consul-Token"] for request in shop.wire.requests} == {shop.consul.token}
    assert all("dc=dc1" in request.path for request in shop.wire.requests)

    shop.declare(POLICY, consul={**section, "token": shop.consul.token})
    shop.run("update", "--target=terraform", "--out", tmp_path)
    emitted = (tmp_path / "main.tf.json").read_text()
    assert shop.consul.token not in str(result) + emitted and "127.0.0.1" not in emitted


def test_a_token_file_may_end_in_a_line_break(shop, monkeypatch, tmp_path):
    (tmp_path / "token").write_bytes(f"{shop.consul.token}\r\n".encode())
    monkeypatch.setenv("CONSUL_HTTP_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.delenv("CONSUL_HTTP_TOKEN")
    shop.declare(POLICY).run("diff", code=2)


def test_mistakes_in_the_section_have_a_line(recon, tmp_path):
    (tmp_path / "recon.yaml").write_text("name: shop\nconsul:\n  adress: x\n  address: http://me:hunter2@127.0.0.1\n")
    error = recon("validate", "-f", tmp_path / "recon.yaml").expect(1).err
    assert "recon.yaml:3" in error and "Did you mean 'address'" in error
    assert "recon.yaml:4" in error and "hunter2" not in error


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CONSUL_HTTP_TOKEN", STRANGER, "refused the token"),
        ("CONSUL_HTTP_TOKEN", "", "Set CONSUL_HTTP_TOKEN"),
        ("CONSUL_HTTP_ADDR", None, "cannot reach"),
    ],
)
def test_a_refusal_or_silence_is_never_absence(shop, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, dead_url() if value is None else value)
    error = shop.declare({**POLICY, "state": "absent"}).refusal()
    assert message in error and os.environ["CONSUL_HTTP_ADDR"] in error and STRANGER not in error


def test_a_redirect_does_not_carry_the_token_away(shop):
    shop.wire.reply("consul:GET *", "", 307, {"Location": f"{shop.consul.url}/v1/elsewhere"}, ALWAYS)
    assert "307" in shop.declare(POLICY).refusal()
    assert shop.wire.count("*elsewhere") == 0


def test_consul_alone_needs_nothing_of_aws_and_the_reverse(shop, aws):
    def imported(*tasks):
        process = shop.recon.spawn("update", "--yes", "-f", shop.declare(*tasks).manifest, env={"PYTHONVERBOSE": "1"})
        return {
            line.split("'")[1] for line in process.result().expect(0).err.splitlines() if line.startswith("import '")
        }

    modules = imported(POLICY, TOKEN)
    assert "urllib3" in modules and not modules & {"boto3", "botocore", "hcl2"}
    assert aws.wire.calls == []
    shop.wire.clear()
    assert "reconciler.targets.consul.client" not in imported({"kind": "IAMUser", "name": "app"})
    assert shop.wire.calls == []


def test_a_section_alone_finds_leftovers(shop):
    shop.declare(POLICY).apply()
    shop.manifest.write_text("name: shop\nconsul: {}\n")
    assert "leftover ConsulPolicy/app" in shop.run("diff", code=2).out


def test_the_sandbox_never_touches_the_users_consul(shop, monkeypatch):
    monkeypatch.setenv("CONSUL_HTTP_SSL", "true")
    shop.declare(POLICY, TOKEN, consul={"address": shop.consul.url, "datacenter": "east"})
    assert "Second plan: No changes" in shop.run("update", "--sandbox", "--yes").out
    monkeypatch.setenv("PATH", str(shop.folder))
    assert "needs the `consul` program" in shop.run("update", "--sandbox", "--yes", code=1).err
    assert shop.wire.calls == []


def test_a_server_that_is_not_consul_is_named(shop):
    shop.wire.reply("consul:*", "<html>Not Found</html>", 404, times=ALWAYS)
    assert "does not answer as Consul" in shop.declare(POLICY).run("diff", code=1).err


def test_the_answers_of_later_versions(shop):
    """Secrets in the list, fields and hashes that 1.7 lacks, and 404 for what is missing."""
    extras = {
        "TemplatedPolicies": [{"TemplateName": "builtin/dns"}],
        "NodeIdentities": [{"NodeName": "n", "Datacenter": "dc1"}],
    }
    shop.declare(POLICY, TOKEN).apply()
    secret, sent = shop.secret(), []

    def listing_with(fields):
        return lambda request, forward: Reply(
            200, json.dumps([each | fields for each in json.loads(forward(request).body)]).encode()
        )

    def take_write(request, _):
        sent.append(json.loads(request.body))
        return Reply(200, request.body)

    shop.wire.intercept("consul:GET /v1/acl/tokens", listing_with({"SecretID": secret, **extras}), ALWAYS)
    shop.wire.intercept("consul:GET /v1/acl/policies", listing_with({"Hash": "b3RoZXI="}), ALWAYS)
    shop.wire.intercept("consul:PUT /v1/acl/token/*", take_write)
    results = [shop.run("diff", "-vv")]
    nodes = [{"node_name": "m", "datacenter": "dc1"}]
    results.append(shop.declare(POLICY, {**TOKEN, "node_identities": nodes}).run("update", "--yes", "-vv"))
    assert sent[0]["TemplatedPolicies"] == extras["TemplatedPolicies"]
    assert sent[0]["NodeIdentities"] == [{"NodeName": "m", "Datacenter": "dc1"}]
    assert secret not in str([results, sent])

    shop.wire.reply("consul:GET /v1/acl/policy/*", "Requested policy does not exist: ACL not found", 404)
    assert "now does not show it" in shop.run("diff", code=1).err
    shop.wire.reply("consul:DELETE *", "Cannot find token to delete", 404, times=ALWAYS)
    shop.run("delete", "--yes")
    assert all(
        call.split()[1].startswith(("/v1/acl/pol", "/v1/acl/role", "/v1/acl/token", "/v1/kv", "/v1/session"))
        for call in shop.wire.calls
    )
