import json
from dataclasses import replace

import boto3
import pytest

from reconciler import ApplyError, ReconError
from support.contract import deployment_of
from support.wire import ALWAYS

CHANGE = "route53:POST /hostedzone/*/rrset"
OURS = {"kind": "DNSZone", "name": "example.com"}
OTHER_TASK = {"kind": "IAMUser", "name": "kept"}


@pytest.fixture(scope="module")
def session():
    return boto3.Session()


@pytest.fixture
def deploy(aws, session, tmp_path):
    return lambda *tasks, **settings: deployment_of(tmp_path, list(tasks), session, **settings)


class Zone:
    """A zone as someone else sees it."""

    def __init__(self, aws, name=None):
        self.api = aws.client("route53")
        made = name and self.api.create_hosted_zone(Name=name, CallerReference=name)["HostedZone"]
        self.id = (made or self.api.list_hosted_zones()["HostedZones"][0])["Id"].rpartition("/")[2]

    def change(self, action, name, value, type_="A", ttl=300):
        item = {"Name": name, "Type": type_, "TTL": ttl, "ResourceRecords": [{"Value": value}]}
        batch = {"Changes": [{"Action": action, "ResourceRecordSet": item}]}
        self.api.change_resource_record_sets(HostedZoneId=self.id, ChangeBatch=batch)

    def held(self):
        return {
            f"{each['Name']} {each['Type']}": [value["Value"] for value in each.get("ResourceRecords", ())]
            for each in self.api.list_resource_record_sets(HostedZoneId=self.id)["ResourceRecordSets"]
            if each["Type"] not in ("NS", "SOA")
        }


@pytest.fixture
def shared(aws):
    zone = Zone(aws, "example.com")
    zone.change("CREATE", "www.example.com", "192.0.2.9")
    return zone


THEIRS = {"www.example.com. A": ["192.0.2.9"]}


def record(name, zone="example.com", **fields):
    return {"kind": "DNSRecord", "name": f"{name}.example.com", "zone": zone, "records": ["192.0.2.1"], **fields}


def verbs(plan):
    return [action.verb for action in plan.changes]


def test_our_record_in_anothers_zone_is_made_repaired_and_pruned(shared, deploy):
    api = record("api", shared.id)
    deploy(api, OTHER_TASK).apply(lock=False)
    mark = ['"recon:owner=shop"', f'"recon:task=DNSRecord/{shared.id}/api.example.com/A"', '"recon:target=aws"']
    mark.append('"recon:answers=ee9e7bd6"')
    whole = {**THEIRS, "api.example.com. A": ["192.0.2.1"], "_recon-a.api.example.com. TXT": mark}
    assert shared.held() == whole

    shared.change("DELETE", "api.example.com", "192.0.2.1")
    deploy(api, OTHER_TASK).apply(lock=False)
    assert shared.held() == whole

    assert verbs(deploy(OTHER_TASK).plan()) == ["leftover"]
    deploy(OTHER_TASK).apply(prune=True, lock=False)
    assert shared.held() == THEIRS
    assert (
        shared.api.list_tags_for_resource(ResourceType="hostedzone", ResourceId=shared.id)["ResourceTagSet"]["Tags"]
        == []
    )


def test_anothers_record_under_our_orphaned_mark_is_not_pruned(shared, deploy):
    deploy(record("api", shared.id)).apply(lock=False)
    deploy(record("api", shared.id, records=["192.0.2.2"])).apply(lock=False)
    assert "delete" in verbs(deploy(OTHER_TASK).plan(prune=True))
    shared.change("DELETE", "api.example.com", "192.0.2.2")
    shared.change("CREATE", "api.example.com", "192.0.2.7")

    with pytest.raises(ReconError, match="may be someone else's"):
        deploy(OTHER_TASK).plan(prune=True)
    assert "someone else has changed it" in deploy(record("api", shared.id)).plan().changes[0].notes[0]
    deploy(OTHER_TASK).apply(prune=True, adopt=True, lock=False)
    assert shared.held() == THEIRS


def test_anothers_record_is_changed_only_once_adopted(shared, deploy):
    www = record("www", shared.id)
    for task in (www, {**www, "state": "absent"}):
        with pytest.raises(ReconError, match="no mark of ours"):
            deploy(task).plan()
    deploy(www).apply(destroy=True, lock=False)
    assert shared.held() == THEIRS

    deploy(www).apply(adopt=True, lock=False)
    assert shared.held()["www.example.com. A"] == ["192.0.2.1"]
    with pytest.raises(ReconError, match="belongs to the deployment 'shop'"):
        deploy(www, name="rival").plan(adopt=True)


def test_a_large_account_is_searched_by_runs_that_delete_and_others_say_so(aws, shared, deploy):
    deploy(record("api", shared.id)).apply(lock=False)
    for n in range(25):
        Zone(aws, f"{n}.example").change("CREATE", f"a.{n}.example", "192.0.2.1")
    aws.wire.clear()
    assert "DNSRecord leftovers may be missed: 26 other zones" in str(deploy(OTHER_TASK).plan().warnings)
    assert aws.wire.count("route53:GET */rrset") == 0
    assert sorted(verbs(deploy(OTHER_TASK).plan(prune=True))) == ["create", "delete"]


def test_records_share_a_listing_and_a_batch(aws, shared, deploy):
    many = deploy(*(record(f"r{n}", shared.id) for n in range(40)))
    many.apply(lock=False)
    assert aws.wire.count(CHANGE) < 10
    aws.wire.clear()
    assert verbs(many.plan()) == []
    assert aws.wire.count("route53:*") == 3


def test_a_bad_record_fails_alone(aws, shared, deploy):
    def refuse(request, forward):
        return request.error("InvalidChangeBatch", "no good") if b"r3." in request.body else forward(request)

    aws.wire.intercept(CHANGE, refuse, ALWAYS)
    with pytest.raises(ApplyError, match="no good") as caught:
        deploy(*(record(f"r{n}", shared.id) for n in range(8))).apply(lock=False)
    assert [action.subject.name for action in caught.value.result.failed] == ["r3.example.com"]
    assert len(shared.held()) == 1 + 7 * 2


def test_batches_stay_within_the_limit_of_values(shared, deploy):
    addresses = [f"10.0.{n // 200}.{n % 200}" for n in range(390)]
    deploy(*(record(f"r{n}", shared.id, records=addresses) for n in range(3))).apply(lock=False)
    assert len(shared.held()) == 1 + 3 * 2


def test_route_53s_spelling_is_no_difference(aws, deploy):
    def escaped(request, forward):
        reply = forward(request)
        return replace(reply, body=reply.body.replace(b"<Name>*", rb"<Name>\052"))

    aws.wire.intercept("route53:GET */rrset", escaped, ALWAYS)
    deploy(OURS, record("*", type="CNAME", records="a.example.net")).apply(lock=False)
    respelt = record("*", type="CNAME", records="A.example.net.")
    assert verbs(deploy(OURS, {**respelt, "name": "*.Example.COM."}).plan()) == []


def test_a_cname_gives_way_to_an_address_only_with_prune(aws, deploy):
    deploy(OURS, record("api", type="CNAME", records="a.example.net")).apply(lock=False)
    both = deploy(OURS, record("api"), record("api", type="AAAA", records="2001:db8::1"))
    with pytest.raises(ReconError, match="cannot share its name with the CNAME"):
        both.plan()
    aws.wire.clear()
    both.apply(prune=True, lock=False)
    assert [b"DELETE" in each.body for each in aws.wire.requests if each.is_write][:2] == [True, False]
    assert verbs(both.plan()) == []


def test_records_of_one_name_and_type_share_a_routing_policy(aws, deploy):
    blue, green = (
        record("api", set_identifier="blue", weight=0),
        record("api", set_identifier="green", failover="PRIMARY"),
    )
    with pytest.raises(ReconError, match="same routing policy"):
        deploy(OURS, blue, green).graph()
    deploy(OURS, blue).apply(lock=False)
    with pytest.raises(ReconError, match=r"(?s)same routing policy.*--prune"):
        deploy(OURS, green).plan()
    aws.wire.clear()
    deploy(OURS, green).apply(prune=True, lock=False)
    assert [b"DELETE" in each.body for each in aws.wire.requests if each.is_write] == [True, False]


def test_a_location_widens_from_a_state_to_its_country(deploy):
    def local(**place):
        return deploy(OURS, record("api", set_identifier="local", geolocation=place))

    local(country="US", subdivision="CA").apply(lock=False)
    assert verbs(local(country="US").plan()) == ["update"]
    local(country="US").apply(lock=False)
    assert verbs(local(country="US").plan()) == []


def test_a_change_keeps_what_is_not_declared(aws, deploy):
    deploy(OURS, record("api", ttl=17)).apply(lock=False)
    deploy(OURS, record("api", records="192.0.2.2")).apply(lock=False)
    assert verbs(deploy(OURS, record("api", records="192.0.2.2", ttl=17)).plan()) == []


def test_others_records_in_our_zone_go_only_with_force_destroy(aws, deploy):
    deploy(OURS, record("api")).apply(lock=False)
    zone = Zone(aws)
    zone.change("CREATE", "www.example.com", "192.0.2.9")
    deploy(OURS).apply(prune=True, lock=False)
    assert zone.held() == THEIRS
    for tasks, options in (([OURS], {"destroy": True}), ([OTHER_TASK], {"prune": True})):
        with pytest.raises(ReconError, match=r"not ours: www\.example\.com A"):
            deploy(*tasks).plan(**options)

    deploy({**OURS, "force_destroy": True}).apply(destroy=True, lock=False)
    assert zone.api.list_hosted_zones()["HostedZones"] == []


def test_a_record_that_appears_during_the_apply_saves_the_zone(aws, deploy):
    deploy(OURS, record("api")).apply(lock=False)
    zone = Zone(aws)
    aws.wire.at_write(1, lambda: zone.change("CREATE", "www.example.com", "192.0.2.9"))
    with pytest.raises(ApplyError, match="not ours"):
        deploy(OURS, record("api")).apply(destroy=True, lock=False)
    assert zone.held() == THEIRS


def test_a_protected_record_holds_its_zone(deploy):
    deploy(OURS, record("api", protect=True)).apply(lock=False)
    with pytest.raises(ReconError, match="protected"):
        deploy({**OURS, "state": "absent", "force_destroy": True}).plan()


def test_a_zone_that_was_never_tagged_is_still_ours(aws, deploy):
    aws.wire.fail("route53:POST /tags/hostedzone/*", "InvalidInput")
    with pytest.raises(ApplyError):
        deploy(OURS).apply(lock=False)
    assert sorted(verbs(deploy(OTHER_TASK).plan())) == ["create", "leftover"]

    deploy(OURS, tags={f"tag{n}": "x" for n in range(12)}).apply(lock=False)
    zone = Zone(aws)
    (item,) = zone.api.list_hosted_zones()["HostedZones"]
    tags = zone.api.list_tags_for_resource(ResourceType="hostedzone", ResourceId=zone.id)["ResourceTagSet"]["Tags"]
    assert not item["Config"].get("Comment")
    assert {"Key": "recon:owner", "Value": "shop"} in tags
    assert max(each.body.count(b"<Tag>") for each in aws.wire.requests) == 10


def test_a_second_try_at_a_zone_repeats_the_caller_reference(aws, deploy):
    aws.wire.fail("route53:POST /hostedzone", "ServiceUnavailable", status=503)
    deploy(OURS).apply(lock=False)
    first, second = (each.body for each in aws.wire.requests if each.name == "route53:POST /hostedzone")
    assert first == second


def test_zones_may_share_a_domain(aws, deploy):
    vpc = {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16"}
    inside = {"kind": "DNSZone", "name": "inside", "domain": "example.com", "vpcs": ["main"]}
    first, second = deploy(vpc, OURS, inside), deploy({**vpc, "name": "own"}, {**inside, "vpcs": "own"}, name="rival")
    first.apply(lock=False)
    second.apply(lock=False)
    assert verbs(first.plan()) == verbs(second.plan()) == []
    with pytest.raises(ReconError, match="matches 3 zones"):
        deploy({**OURS, "lifecycle": "ExistsAndValidates"}, name="reader").plan()


def test_our_vpc_joins_and_leaves_a_shared_zone(aws, deploy):
    theirs = {"VPCId": aws.client("ec2").create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"], "VPCRegion": "us-east-1"}
    api = aws.client("route53")
    api.create_hosted_zone(Name="example.com", CallerReference="x", VPC=theirs, HostedZoneConfig={"PrivateZone": True})
    vpc = {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16"}
    link = {"kind": "DNSZoneAssociation", "name": "shared", "vpc": "main", "zone": "example.com"}
    deploy(vpc, {**OURS, "lifecycle": "ExistsAndValidates"}, link).apply(lock=False)
    assert len(api.get_hosted_zone(Id=Zone(aws).id)["VPCs"]) == 2

    assert verbs(deploy({**vpc, "exclusive": False}).plan()) == []
    deploy(vpc).apply(prune=True, lock=False)
    assert api.get_hosted_zone(Id=Zone(aws).id)["VPCs"] == [theirs]


def test_the_file_targets_write_the_mark(tmp_path):
    deployment = deployment_of(tmp_path, [record("*", "Z0123456789", set_identifier="blue", weight=3)])
    (template,), (module,) = (deployment.render(target, tmp_path) for target in ("cloudformation", "terraform"))

    (group,) = json.loads(template.read_text())["Resources"].values()
    mark = group["Properties"]["RecordSets"][1]
    assert (mark["Name"], mark["SetIdentifier"], mark["Weight"]) == ("_recon-a-wildcard.example.com", "blue", 0)
    assert '"recon:target=cloudformation"' in mark["ResourceRecords"]
    (name, _), (_, mark) = json.loads(module.read_text())["resource"]["aws_route53_record"].items()
    assert mark["zone_id"] == f"${{aws_route53_record.{name}.zone_id}}"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "api"}, "is not in the zone example.com"),
        ({"name": "bücher.example.com"}, "xn--"),
        ({"name": "_recon-a.example.com"}, "kept for marks"),
        ({"name": "example.com", "type": "CNAME"}, "top of a zone"),
        ({"records": ["example.net"]}, "no value for the type A"),
        ({"records": []}, "either records or an alias"),
        ({"records": None, "alias": "d1.cloudfront.net"}, "a name and a zone_id"),
        ({"records": None, "alias": "nothing"}, "NetworkLoadBalancer/nothing"),
        ({"weight": 1}, "set_identifier"),
    ],
)
def test_faulty_records_fail_offline(tmp_path, fields, message):
    with pytest.raises(ReconError, match=message):
        deployment_of(tmp_path, [OURS, {**record("api"), **fields}]).render("terraform", tmp_path)


def test_an_imported_zone_is_adopted_as_it_is(shared, recon, tmp_path):
    shared.change("CREATE", "example.com", '"v=spf1 -all"', "TXT")
    before, manifest = shared.held(), tmp_path / "imported.yaml"
    recon("import", "--out", manifest, "--kind", "DNSZone", "--kind", "DNSRecord").expect(0)
    recon("update", "-f", manifest, "--adopt", "--yes").expect(0)
    recon("diff", "-f", manifest).expect(0)

    after = shared.held()
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {"_recon-a.www.example.com. TXT", "_recon-txt.example.com. TXT"}
