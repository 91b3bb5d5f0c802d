from support.contract import Example

ZONE = {"kind": "DNSZone", "name": "records.example"}
VPCS = [{"kind": "VPC", "name": f"dns-{n}", "cidr": f"10.7{n}.0.0/16"} for n in (1, 2)]


def record(name, **fields):
    return {"kind": "DNSRecord", "name": f"{name}.records.example", "zone": ZONE["name"], **fields}


def routed(name, **policy):
    return record(name, records=["192.0.2.1"], set_identifier=name, **policy)


def overwrite(aws, live):
    item = {"Name": live.name, "Type": "TXT", "TTL": 5, "ResourceRecords": [{"Value": '"by hand"'}]}
    batch = {"Changes": [{"Action": "UPSERT", "ResourceRecordSet": item}]}
    aws.client("route53").change_resource_record_sets(HostedZoneId=live.zone, ChangeBatch=batch)


EXAMPLES = [
    Example(
        {
            "kind": "DNSZone",
            "name": "dns-inside",
            "domain": "inside.example",
            "private": True,
            "vpcs": ["dns-1"],
            "comment": "ours",
            "tags": {"cost": "1", "dropped": "soon"},
        },
        given=VPCS,
        changes={"vpcs": ["dns-2"], "comment": "still ours", "tags": {"cost": "2"}},
        drift=lambda aws, live: aws.client("route53").update_hosted_zone_comment(Id=live.id, Comment="by hand"),
    ),
    Example(
        {"kind": "DNSZoneAssociation", "name": "dns-shared", "vpc": "dns-2", "zone": "shared.example"},
        given=[*VPCS, {"kind": "DNSZone", "name": "shared.example", "vpcs": ["dns-1"], "exclusive": False}],
        drift=lambda aws, live: aws.client("route53").disassociate_vpc_from_hosted_zone(
            HostedZoneId=live.zone, VPC={"VPCId": live.vpc, "VPCRegion": "us-east-1"}
        ),
        refused={"cloudformation": ("kind",)},
    ),
    Example(
        record("text", type="TXT", records=['say "hi" \\ ${HOME} é', "k" * 300], ttl=60),
        given=[ZONE],
        changes={"records": ["v=spf1 -all"], "ttl": 0},
        drift=overwrite,
    ),
    Example(
        record("cdn", alias={"name": "d1.cloudfront.net", "zone_id": "Z2FDTNDATAQYW2"}),
        given=[ZONE],
        changes={"alias": {"name": "D2.cloudfront.net.", "zone_id": "Z2FDTNDATAQYW2"}},
    ),
    Example(
        routed("weighted", weight=1, health_check_id="11111111-1111-1111-1111-111111111111"),
        given=[ZONE],
        changes={"weight": 0, "health_check_id": "22222222-2222-2222-2222-222222222222"},
    ),
    Example(routed("near", latency_region="us-east-1"), given=[ZONE], changes={"latency_region": "eu-west-1"}),
    Example(routed("spare", failover="SECONDARY"), given=[ZONE], changes={"failover": "PRIMARY"}),
    Example(routed("local", geolocation={"country": "DE"}), given=[ZONE], changes={"geolocation": {"continent": "EU"}}),
    Example(
        routed("many", multivalue=True),
        given=[ZONE],
        unlike_cloudformation={
            "type": "it is part of the task's id",
            "set_identifier": "it is part of the task's id",
            "multivalue": "Route 53 cannot change a routing policy in place",
        },
    ),
]
