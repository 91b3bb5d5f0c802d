from support.compute import NETWORK, ROOT, group, hook, template
from support.contract import Example
from support.policies import role

TAGS = {"cost": "1", "dropped": "soon"}
BASICS = [*NETWORK, template("scaling-a", root_volume={**ROOT, "size": 20})]
OTHERS = [
    {"kind": "Subnet", "name": "compute-b", "vpc": "compute", "cidr": "10.90.2.0/24", "zone": "${{ aws.region }}b"},
    template("scaling-b", root_volume={**ROOT, "size": 20}),
    *({"kind": "TargetGroup", "name": f"scaling-{n}", "vpc": "compute", "protocol": "TCP", "port": 80} for n in "ab"),
]
DROPPED = "moto drops it"

EXAMPLES = [
    Example(
        group(
            "scaling-full",
            launch_template="scaling-a",
            launch_template_version="1",  # Terraform cannot foresee the latest when the template's mark changes
            desired_capacity=1,
            target_groups=["scaling-a"],
            load_balancers=["classic"],
            warm_pool={"min_size": 1, "max_group_prepared_capacity": 5},
            health_check_type="EC2",
            health_check_grace_period=60,
            default_cooldown=100,
            default_instance_warmup=30,
            max_instance_lifetime=86400,
            termination_policies=["OldestInstance"],
            capacity_rebalance=True,
            protect_from_scale_in=False,
            enabled_metrics=["GroupMinSize"],
            suspended_processes=["AZRebalance"],
            group_only_tags=["cost"],
            tags=TAGS,
        ),
        given=[*BASICS, *OTHERS],
        changes={
            "launch_template": "scaling-b",
            "min_size": 0,
            "max_size": 5,
            "desired_capacity": 2,
            "subnets": ["compute-b", "compute-a"],
            "target_groups": ["scaling-b"],
            "load_balancers": [],
            "warm_pool": {},
            "health_check_type": "ELB",
            "health_check_grace_period": 90,
            "default_cooldown": 200,
            "default_instance_warmup": 60,
            "max_instance_lifetime": 0,
            "termination_policies": ["NewestInstance"],
            "capacity_rebalance": False,
            "protect_from_scale_in": True,
            "enabled_metrics": ["GroupMaxSize", "GroupMinSize"],
            "suspended_processes": ["ScheduledActions"],
            "group_only_tags": [],
            "tags": {"cost": "2"},
        },
        drift=lambda aws, live: aws.client("autoscaling").update_auto_scaling_group(
            AutoScalingGroupName=live.name, MaxSize=7
        ),
        unemulated={
            "load_balancers": "there is no classic load balancer to join",
            "default_instance_warmup": DROPPED,
            "max_instance_lifetime": DROPPED,
            "changing default_cooldown": DROPPED,
            "changing termination_policies": DROPPED,
            "changing capacity_rebalance": DROPPED,
        },
        refused={"cloudformation": ("suspended_processes",)},
    ),
    Example(
        group(
            "scaling-mixed",
            launch_template="scaling-a",
            launch_template_version="1",
            min_size=0,
            mixed_instances={
                "instance_types": ["m5.large", "m5a.large"],
                "on_demand_percentage_above_base_capacity": 5,
                "spot_instance_pools": 3,
                "spot_max_price": "0.1",
            },
        ),
        given=BASICS,
        changes={
            "mixed_instances": {"instance_types": ["m5a.large"], "spot_allocation_strategy": "capacity-optimized"},
            "launch_template_version": "2",
        },
    ),
    Example(
        hook(
            "scaling-drain",
            group="scaling-hooked",
            heartbeat_timeout=300,
            default_result="CONTINUE",
            notification_target="arn:aws:sns:us-east-1:123456789012:one",
            role="scaling-a",
            notification_metadata="one",
        ),
        given=[
            *BASICS,
            group("scaling-hooked", launch_template="scaling-a", launch_template_version="1", min_size=0),
            *map(role, ("scaling-a", "scaling-b")),
        ],
        changes={
            "transition": "autoscaling:EC2_INSTANCE_LAUNCHING",
            "heartbeat_timeout": 600,
            "default_result": "ABANDON",
            "notification_target": "arn:aws:sns:us-east-1:123456789012:two",
            "role": "scaling-b",
            "notification_metadata": "two",
        },
        drift=lambda aws, live: aws.client("autoscaling").delete_lifecycle_hook(
            AutoScalingGroupName=live.group, LifecycleHookName=live.name
        ),
        unemulated=dict.fromkeys(("notification_target", "role", "notification_metadata"), DROPPED),
    ),
]
