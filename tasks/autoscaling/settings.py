"""The structured settings of an Auto Scaling group."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal

from reconciler.engine import Default, Model, Problem, between, matches, model
from reconciler.targets.aws import Aws
from reconciler.targets.terraform import Tf

COUNT = between(0, 2**31 - 1)
SpotStrategy = Literal[
    "lowest-price", "capacity-optimized", "capacity-optimized-prioritized", "price-capacity-optimized"
]


def each(key: str) -> Callable[[list[Any]], list[Any]]:
    """Reads one key of every item in a reply's list."""
    return lambda items: [item[key] for item in items if key in item]


def is_on(setting: Model | None) -> bool:
    """`{}` turns a setting off."""
    return bool(setting and any(setting.set_fields()))


@model
class MixedInstances(Model):
    """Several instance types, and a share of Spot capacity."""

    instance_types: Annotated[
        Sequence[str] | None,
        Aws("LaunchTemplate.Overrides", lambda types: [{"InstanceType": t} for t in types], each("InstanceType")),
        Tf("launch_template.override", lambda types: [{"instance_type": t} for t in types] or None),
        "In place of the template's type, by priority.",
    ] = None
    on_demand_base_capacity: Annotated[
        int | None,
        COUNT,
        Default(0),
        Aws("InstancesDistribution.OnDemandBaseCapacity"),
        Tf("instances_distribution.on_demand_base_capacity"),
        "How many instances are always On-Demand.",
    ] = None
    on_demand_percentage_above_base_capacity: Annotated[
        int | None,
        between(0, 100),
        Default(100),
        Aws("InstancesDistribution.OnDemandPercentageAboveBaseCapacity"),
        Tf("instances_distribution.on_demand_percentage_above_base_capacity"),
        "The share of the others that is On-Demand. The rest is Spot.",
    ] = None
    on_demand_allocation_strategy: Annotated[
        Literal["prioritized", "lowest-price"] | None,
        Default("prioritized"),
        Aws("InstancesDistribution.OnDemandAllocationStrategy"),
        Tf("instances_distribution.on_demand_allocation_strategy"),
        "How On-Demand types are chosen.",
    ] = None
    spot_allocation_strategy: Annotated[
        SpotStrategy | None,
        Default("lowest-price"),
        Aws("InstancesDistribution.SpotAllocationStrategy"),
        Tf("instances_distribution.spot_allocation_strategy"),
        "How Spot pools are chosen.",
    ] = None
    spot_instance_pools: Annotated[
        int | None,
        between(1, 20),
        Default(2),
        Aws("InstancesDistribution.SpotInstancePools"),
        Tf("instances_distribution.spot_instance_pools"),
        "With lowest-price: how many of the cheapest pools to use.",
    ] = None
    spot_max_price: Annotated[
        str | None,
        matches(r"(\d+(\.\d+)?)?", "a price such as 0.25"),
        Aws("InstancesDistribution.SpotMaxPrice"),
        Tf("instances_distribution.spot_max_price"),
        "The most to pay for an hour, in dollars. Empty: the On-Demand price.",
    ] = None

    def validate(self) -> Iterator[Problem]:
        if self.spot_instance_pools and self.spot_allocation_strategy not in (None, "lowest-price"):
            yield Problem("applies only to the strategy lowest-price", path=("spot_instance_pools",))


@model
class WarmPool(Model):
    """Instances that are prepared ahead, so that the group scales out sooner."""

    min_size: Annotated[int | None, COUNT, "The fewest to keep ready."] = None
    max_group_prepared_capacity: Annotated[
        int | None, between(-1, 2**31 - 1), Default(-1), "The most in the group and pool together. -1: `max_size`."
    ] = None
    pool_state: Annotated[Literal["Stopped", "Running", "Hibernated"] | None, "How they wait."] = None
    reuse_on_scale_in: Annotated[
        bool | None,
        Aws("InstanceReusePolicy.ReuseOnScaleIn"),
        Tf("instance_reuse_policy.reuse_on_scale_in"),
        "Whether instances return to the pool when the group shrinks.",
    ] = None


@model
class InstanceRefresh(Model):
    """Replaces, a few at a time, the instances that run another version of the launch template."""

    min_healthy_percentage: Annotated[int, between(0, 100), "The share of the group that stays in service."] = 90
    max_healthy_percentage: Annotated[int, between(100, 200), "Over 100, new instances start before old ones end."] = (
        100
    )
    instance_warmup: Annotated[int | None, COUNT, "Seconds before a new instance counts as ready."] = None
    skip_matching: Annotated[bool, "Whether to spare the instances that are up to date."] = True

    def validate(self) -> Iterator[Problem]:
        if self.max_healthy_percentage - self.min_healthy_percentage > 100:
            yield Problem("must be within 100 of min_healthy_percentage", path=("max_healthy_percentage",))
