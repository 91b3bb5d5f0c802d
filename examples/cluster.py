"""The cluster of examples/cluster, built in Python: recon update -f examples/cluster.py --sandbox --yes"""

from pathlib import Path

from reconciler import Deployment
from reconciler import tasks as aws

EVENTS = {
    "scale-in": {"source": ["aws.autoscaling"], "detail-type": ["EC2 Instance-terminate Lifecycle Action"]},
    "spot": {"source": ["aws.ec2"], "detail-type": ["EC2 Spot Instance Interruption Warning"]},
    "maintenance": {"source": ["aws.health"], "detail-type": ["AWS Health Event"]},
}


def allow(*statements):
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]}


def cluster(name, region, admin_cidr, image, public_key, zones="abc"):
    tasks = []

    def add(kind, name, **fields):
        tasks.append(kind(name=name, **fields))
        return tasks[-1]

    # Each zone has a public subnet, and a private one that reaches out through the zone's own NAT gateway.
    vpc = add(aws.VPC, name, cidr="10.0.0.0/16", enable_dns_hostnames=True)
    gateway = add(aws.InternetGateway, name, vpc=vpc)
    shared_table = add(aws.RouteTable, "public", vpc=vpc)
    add(aws.Route, "out", route_table=shared_table, cidr="0.0.0.0/0", internet_gateway=gateway)
    public, private, ways_out = [], [], []
    for index, zone in enumerate(zones):
        place = {"vpc": vpc, "zone": "${{ aws.region }}" + zone}
        for_bastion = {} if index else {"map_public_ip_on_launch": True}
        public.append(add(aws.Subnet, f"public-{zone}", cidr=f"10.0.{index}.0/24", **place, **for_bastion))
        private.append(add(aws.Subnet, f"private-{zone}", cidr=f"10.0.{32 * (index + 1)}.0/19", **place))
        nat = add(aws.NatGateway, f"nat-{zone}", subnet=public[-1], elastic_ip=add(aws.ElasticIP, f"nat-{zone}"))
        table = add(aws.RouteTable, f"private-{zone}", vpc=vpc)
        ways_out.append(add(aws.Route, "out", route_table=table, cidr="0.0.0.0/0", nat_gateway=nat))
        add(aws.RouteTableAssociation, zone, route_table=shared_table, subnet=public[-1])
        add(aws.RouteTableAssociation, zone, route_table=table, subnet=private[-1])

    # Administrators reach the bastion and the load balancer, and nothing else. A task's name will do for the task.
    ssh, https = ({"protocol": "tcp", "from_port": port} for port in (22, 443))
    for group, rules in {
        "bastion": {"ssh": {**ssh, "cidr": admin_cidr}},
        "api": {"https": {**https, "cidr": admin_cidr}},
        "control-plane": {
            "ssh": {**ssh, "source_group": "bastion"},
            "peers": {"protocol": "all", "source_group": "control-plane"},
            "api": {**https, "source_group": "api"},
            "nodes": {**https, "source_group": "nodes"},
        },
        "nodes": {
            "ssh": {**ssh, "source_group": "bastion"},
            "peers": {"protocol": "all", "source_group": "nodes"},
            "control-plane": {"protocol": "all", "source_group": "control-plane"},
        },
    }.items():
        add(aws.SecurityGroup, group, vpc=vpc)
        for rule, fields in rules.items():
            add(aws.SecurityGroupRule, rule, security_group=group, **fields)

    api = add(
        aws.NetworkLoadBalancer, f"{name}-api", internal=False, subnets=public, security_groups=["api"], cross_zone=True
    )
    servers = add(aws.TargetGroup, f"{name}-api", vpc=vpc, port=443, deregistration_delay=30)
    add(aws.Listener, "https", load_balancer=api, port=443, target_group=servers)
    add(aws.DNSRecord, f"api.{name}.internal", zone=add(aws.DNSZone, f"{name}.internal", vpcs=[vpc]), alias=api)

    bucket = add(aws.S3Bucket, name + "-state-${{ aws.account_id }}", versioning=True)

    # Notice that a node is about to go reaches one queue. Its policy names the queue itself, so in a manifest's words.
    queue_arn = "${{ SQSQueue/" + name + "-terminations.arn }}"
    rules = [add(aws.EventBridgeRule, f"{name}-{event}", event_pattern=pattern) for event, pattern in EVENTS.items()]
    sending = {"Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": queue_arn}
    policy = allow({**sending, "Condition": {"ArnEquals": {"aws:SourceArn": [rule.arn for rule in rules]}}})
    queue = add(aws.SQSQueue, f"{name}-terminations", message_retention_seconds=300, policy=policy)
    for rule in rules:
        add(aws.EventBridgeTarget, "queue", rule=rule, arn=queue)

    machine = {"image": image, "ssh_key": add(aws.SSHKey, name, public_key=public_key)}
    disk = {"device_name": "/dev/xvda", "type": "gp3"}
    exposed = {"subnet": public[0], "security_groups": ["bastion"]}
    bastion = add(
        aws.Instance, "bastion", instance_type="t3.micro", root_volume={**disk, "size": 8}, **machine, **exposed
    )

    boot = (Path(__file__).parent / "cluster/boot.sh").read_text().replace("${{ var.bucket }}", bucket.name)
    machine |= {"instance_type": "m6i.large", "root_volume": {**disk, "size": 64}, "user_data": boot}
    trust = allow({"Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}})
    in_cluster = {"Resource": "*", "Condition": {"StringEquals": {"aws:ResourceTag/cluster": name}}}
    for part, grants in {
        "control-plane": allow(
            {"Action": ["s3:GetObject", "s3:PutObject"], "Resource": f"{bucket.arn}/*"},
            {"Action": ["sqs:ReceiveMessage", "sqs:DeleteMessage"], "Resource": queue.arn},
            {"Action": "autoscaling:CompleteLifecycleAction", **in_cluster},
        ),
        "nodes": allow({"Action": "s3:GetObject", "Resource": f"{bucket.arn}/nodes/*"}),
    }.items():
        role = add(aws.IAMRole, f"{name}-{part}", assume_role_policy=trust)
        add(aws.IAMRolePolicy, "cluster", role=role, policy_document=grants)
        profile = add(aws.IAMInstanceProfile, f"{name}-{part}", role=role)
        add(aws.LaunchTemplate, f"{name}-{part}", instance_profile=profile, security_groups=[part], **machine)

    def add_group(part, template, **fields):
        place = {"subnets": private, "depends_on": ways_out}
        return add(aws.AutoScalingGroup, f"{name}-{part}", launch_template=f"{name}-{template}", **place, **fields)

    spot = {
        "instance_types": ["m6i.large", "m6a.large", "m5.large"],
        "on_demand_percentage_above_base_capacity": 0,
        "spot_allocation_strategy": "price-capacity-optimized",
    }
    drain = {
        "transition": "autoscaling:EC2_INSTANCE_TERMINATING",
        "heartbeat_timeout": 300,
        "default_result": "CONTINUE",
    }
    add_group("control-plane", "control-plane", min_size=3, max_size=3, target_groups=[servers])
    add(aws.LifecycleHook, "drain", group=add_group("nodes", "nodes", min_size=3, max_size=12), **drain)
    add(
        aws.LifecycleHook,
        "drain",
        group=add_group("spot", "nodes", min_size=0, max_size=30, mixed_instances=spot),
        **drain,
    )

    outputs = {
        "api": api.dns_name,
        "bastion": bastion.public_ip,
        "state_bucket": bucket.arn,
        "termination_queue": queue.url,
    }
    return Deployment(name=name, region=region, tags={"cluster": name}, tasks=tasks, outputs=outputs)


# These are placeholders, which do for the sandbox.
SETTINGS = {
    "admin_cidr": "203.0.113.0/24",
    "image": "ami-0123456789abcdef0",
    "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g",
}
deployment = cluster("demo", "us-east-1", **SETTINGS)
