from support.contract import Example

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}
CERTIFICATE = "arn:aws:iam::123456789012:server-certificate/elb"
REGION = "${{ aws.region }}"
VPC = {"kind": "VPC", "name": "elb", "cidr": "10.60.0.0/16"}
A, B, C = (
    {"kind": "Subnet", "name": f"elb-{zone}", "vpc": "elb", "cidr": f"10.60.{n}.0/24", "zone": REGION + zone}
    for n, zone in enumerate("abc")
)
FIREWALLS = [{"kind": "SecurityGroup", "name": f"elb-{n}", "vpc": "elb", "description": "elb"} for n in (1, 2)]
BALANCER = {"kind": "NetworkLoadBalancer", "name": "elb-front", "subnets": ["elb-a"]}
GROUPS = [{"kind": "TargetGroup", "name": f"elb-{name}", "vpc": "elb", "port": 80} for name in ("blue", "green")]
LISTENER = {"kind": "Listener", "load_balancer": "elb-front", "target_group": "elb-blue"}


def retag(aws, live):
    aws.client("elbv2").add_tags(ResourceArns=[live.arn], Tags=[{"Key": "cost", "Value": "9"}])


EXAMPLES = [
    Example(
        {
            "kind": "TargetGroup",
            "name": "elb-api",
            "vpc": "elb",
            "port": 443,
            "protocol": "TCP_UDP",
            "target_type": "ip",
            "ip_address_type": "ipv4",
            "health_check": {"path": "/healthz", "interval": 10, "healthy_threshold": 2, "matcher": "200"},
            "targets": ["10.60.0.10"],
            "deregistration_delay": 30,
            "connection_termination": True,
            "preserve_client_ip": True,
            "proxy_protocol_v2": True,
            "stickiness": False,
            "tags": TAGS,
        },
        given=[VPC],
        changes={
            "health_check": {"protocol": "HTTPS", "port": 8443, "path": "/readyz", "timeout": 5},
            "targets": ["10.60.0.11"],
            "deregistration_delay": 0,
            "connection_termination": False,
            "preserve_client_ip": False,
            "proxy_protocol_v2": False,
            "stickiness": True,
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("elbv2").modify_target_group(TargetGroupArn=live.arn, HealthCheckPath="/x"),
    ),
    Example(
        {
            "kind": "NetworkLoadBalancer",
            "name": "elb-inside",
            "subnets": ["elb-a", "elb-b"],
            "security_groups": ["elb-1"],
            "ip_address_type": "ipv4",
            "cross_zone": True,
            "deletion_protection": False,
            "access_logs_bucket": "elb-logs",
            "access_logs_prefix": "api",
            "tags": TAGS,
        },
        given=[VPC, A, B, C, *FIREWALLS, {"kind": "S3Bucket", "name": "elb-logs"}],
        changes={
            "subnets": ["elb-a", "elb-c"],
            "security_groups": ["elb-2"],
            "ip_address_type": "dualstack",
            "cross_zone": False,
            "deletion_protection": True,
            "access_logs_prefix": "other",
            "access_logs_bucket": "",
            "tags": OTHER_TAGS,
        },
        unemulated={"changing deletion_protection": "it would then, rightly, not be deleted"},
        drift=retag,
    ),
    Example(
        {
            "kind": "NetworkLoadBalancer",
            "name": "elb-outside",
            "internal": False,
            "subnet_mappings": [{"subnet": "elb-a"}],
        },
        given=[VPC, A, B],
        changes={"subnet_mappings": [{"subnet": "elb-a"}, {"subnet": "elb-b"}]},
    ),
    Example(
        {
            **LISTENER,
            "name": "elb-tls",
            "port": 443,
            "certificate_arn": CERTIFICATE,
            "ssl_policy": "ELBSecurityPolicy-TLS13-1-3-2021-06",
            "alpn_policy": "HTTP2Preferred",
            "tags": TAGS,
        },
        given=[VPC, A, BALANCER, *GROUPS],
        changes={
            "port": 8443,
            "target_group": "elb-green",
            "certificate_arn": f"{CERTIFICATE}-2",
            "ssl_policy": "ELBSecurityPolicy-TLS13-1-2-2021-06",
            "alpn_policy": "HTTP1Only",
            "tags": OTHER_TAGS,
        },
        unemulated={
            "changing certificate_arn": "moto changes it only on HTTPS listeners",
            "changing alpn_policy": "moto ignores it in ModifyListener",
        },
        drift=retag,
    ),
    Example(
        {**LISTENER, "name": "elb-dns", "port": 53, "protocol": "UDP", "target_group": "elb-both"},
        given=[VPC, A, BALANCER, {**GROUPS[0], "name": "elb-both", "protocol": "TCP_UDP"}],
        changes={"protocol": "TCP"},
    ),
]
