"""Kills, lost replies, throttling, server faults and the lease."""

import threading

import pytest

from reconciler import ApplyError, load
from reconciler.engine import lease
from reconciler.engine.lease import Holder

KEY = "/v1/kv/recon/shop/lease"
RULES = [{"key_prefix": "app/", "policy": "write"}]


def services(count):
    return [
        task
        for name in map("app-{}".format, range(count))
        for task in (
            {"kind": "ConsulPolicy", "name": name, "rules": RULES},
            {"kind": "ConsulToken", "name": name, "policies": [name]},
            {"kind": "ACL", "name": name, "rules": RULES},
        )
    ]


def counts(shop):
    return len(shop.listed("policies")), len(shop.listed("tokens"))


def test_a_fifth_of_calls_failing_and_of_replies_lost(shop):
    shop.wire.unreliable(fail=0.2, lose=0.2, seed=1)
    shop.declare(*services(6)).apply()
    assert counts(shop) == (12, 12)
    shop.run("delete", "--yes")
    assert counts(shop) == (0, 0)
    assert len(shop.wire.faults) > 10


def test_throttling_slows_the_calls(shop):
    shop.wire.throttle(20)
    shop.declare(*services(8)).apply()
    assert counts(shop) == (16, 16)
    assert 0 < len(shop.wire.faults) < 60


def test_a_lost_leader_is_waited_for_and_a_bad_request_is_not(shop):
    shop.wire.fail("consul:PUT /v1/acl/policy", "No cluster leader", status=500, times=2)
    shop.declare(services(1)[0]).apply()
    shop.wire.clear()
    shop.wire.fail("consul:PUT /v1/acl/role", "rpc error making call: Invalid Role: no", status=500)
    assert "Invalid Role" in shop.declare({"kind": "ConsulRole", "name": "a"}).run("update", "--yes", code=1).err
    assert shop.wire.count("consul:PUT /v1/acl/role") == 1


def test_a_long_wait_says_what_it_is_for(shop, monkeypatch):
    monkeypatch.setattr("reconciler.targets.retries.QUIET_SECONDS", 0)
    shop.wire.fail("consul:PUT /v1/acl/policy", "No cluster leader", status=500, times=3)
    said = shop.declare(services(1)[0]).run("update", "--yes").err
    assert said.count("No cluster leader; trying again for up to 30 s") == 1


def test_a_create_that_arrives_after_the_next_run_makes_no_second_token(shop):
    held = []
    shop.wire.intercept("consul:PUT /v1/acl/token", lambda request, forward: held.append((request, forward)))
    shop.declare({"kind": "ConsulToken", "name": "a"}).apply()
    ((request, forward),) = held
    assert forward(request).status == 500
    assert counts(shop) == (0, 1)


def test_a_killed_apply_frees_its_lease_at_once_on_this_host(shop):
    shop.declare(services(1)[2])
    for write in (2, 3, 4):  # the lease, the policy and the token
        assert shop.recon.kill_at_write(shop.wire, write, "update", "--yes", "-f", shop.manifest, after=True).code == -9
        shop.apply("--lock-timeout=0")
        assert counts(shop) == (1, 1)
        shop.run("delete", "--yes", "--lock-timeout=0")


def test_racing_applies_do_not_interleave(shop):
    shop.wire.latency = 0.02
    shop.declare(*services(3))
    racers = [shop.recon.spawn("update", "--yes", "-f", shop.manifest) for _ in range(3)]
    assert [racer.result().code for racer in racers] == [0, 0, 0]
    assert shop.wire.count("consul:PUT /v1/acl/*") == 12
    assert shop.consul.api("GET", "/v1/session/list") == []


def test_the_loser_is_told_who_holds_the_lease_and_plans_take_none(shop):
    holder = Holder.this_process()._replace(user="ci", host="runner-7")
    shop.declare(services(1)[1] | {"policies": []}).apply()  # by now the agent is in its own catalog
    session = shop.consul.api("PUT", "/v1/session/create", {})["ID"]
    assert shop.consul.api("PUT", f"{KEY}?acquire={session}", holder._asdict())
    shop.declare(*services(1)).run("diff", code=2)
    assert "ci on runner-7" in shop.refusal("--lock-timeout=0")
    shop.apply("--no-lock")


def test_a_holder_that_loses_its_lease_stops_writing(shop, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    plan = load(shop.declare(*services(1)[:2]).manifest).plan()
    sessions = []

    def end_the_session(request, forward):
        sessions.extend(shop.consul.api("GET", "/v1/session/list"))
        shop.consul.api("PUT", f"/v1/session/destroy/{sessions[0]['ID']}")
        for keeper in (thread for thread in threading.enumerate() if thread.name == "recon-lease"):
            keeper.join(30)
        return forward(request)

    shop.wire.intercept("consul:PUT /v1/acl/policy", end_the_session)
    with pytest.raises(ApplyError, match="the lease was lost"):
        plan.apply()
    assert counts(shop) == (1, 0)
    assert lease.TRUSTED_SECONDS < int(sessions[0]["TTL"].removesuffix("s")) < 30  # Consul waits twice as long
    assert sessions[0]["LockDelay"] == 0


def test_a_missing_permission_for_the_lease_is_named(shop, monkeypatch):
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", shop.token_by_hand('acl = "write"')["SecretID"])
    error = shop.declare(*services(1)).refusal()
    needed = 'key "recon/shop/lease" { policy = "write" }', 'session_prefix "" { policy = "write" }'
    assert all(text in error for text in (*needed, "--no-lock"))

    policy = shop.listed("policies")[0]
    shop.consul.api("PUT", f"/v1/acl/policy/{policy['ID']}", {**policy, "Rules": "\n".join(['acl = "write"', *needed])})
    shop.apply()
