from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Change,
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    Model,
    NeedsReplacement,
    OnCreate,
    Output,
    Problem,
    ReconError,
    Separate,
    Task,
    To,
    Unordered,
    is_known,
    matches,
    model,
)
from reconciler.engine.compare import diff
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.contention import Contending
from reconciler.tasks.elb.base import NAME, ElbTask, attribute
from reconciler.tasks.s3 import S3Bucket, S3BucketPolicy
from reconciler.tasks.vpc import ElasticIP, InternetGateway, SecurityGroup, Subnet

_LOGGING = "access_logs.s3.enabled"
_PROVISIONING_SECONDS = 900


@model
class SubnetMapping(Model):
    """A subnet, with the load balancer's fixed addresses there."""

    subnet: Annotated[Link, To(Subnet), Aws("SubnetId"), Tf("subnet_id"), "The subnet."]
    elastic_ip: Annotated[
        Link | None, To(ElasticIP), Aws("AllocationId"), Tf("allocation_id"), "Its public address, unless internal."
    ] = None
    private_ipv4_address: Annotated[str | None, Aws("PrivateIPv4Address"), "Its address, if internal."] = None
    ipv6_address: Annotated[str | None, Aws("IPv6Address"), "Its IPv6 address, if dualstack."] = None

    def addresses(self) -> set[tuple[Link, Link]]:
        """Each with the subnet within which it is unique, if any."""
        places = ("", self.elastic_ip), (self.subnet, self.private_ipv4_address), (self.subnet, self.ipv6_address)
        return {(subnet, address) for subnet, address in places if address}


@model
class NetworkLoadBalancer(Contending, ElbTask):
    """A Network Load Balancer. It is internal unless it says otherwise."""

    types = (Cfn("AWS::ElasticLoadBalancingV2::LoadBalancer"), Tf("aws_lb", lambda live: live.arn))
    noun = "load_balancer"
    arn_prefix = "loadbalancer/"
    permissions = Permissions(
        sweep="DescribeLoadBalancers DescribeTags",
        read="DescribeLoadBalancerAttributes",
        write="CreateLoadBalancer DeleteLoadBalancer ModifyLoadBalancerAttributes SetSubnets SetSecurityGroups"
        " SetIpAddressType AddTags RemoveTags iam:CreateServiceLinkedRole ec2:DescribeAccountAttributes"
        " ec2:DescribeAddresses ec2:DescribeInternetGateways ec2:DescribeSecurityGroups ec2:DescribeSubnets"
        " ec2:DescribeVpcs ec2:DescribeNetworkInterfaces ec2:GetSecurityGroupsForVpc",
    )

    name: Annotated[
        str, NAME, matches(r"(?!internal-).*", "a name that does not start with internal-"), Immutable,
        Api(reply="LoadBalancerName"), "Unique in the region.",
    ]  # fmt: skip
    internal: Annotated[
        bool | None, Immutable, OnCreate(True),
        Aws("Scheme", lambda inside: "internal" if inside else "internet-facing"),
        "False gives it public addresses. Unset: true.",
    ] = None  # fmt: skip
    subnets: Annotated[Sequence[Link] | None, To(Subnet, holds=True), Unordered, "One in each zone that it serves."] = (
        None
    )
    subnet_mappings: Annotated[
        Sequence[SubnetMapping] | None, Unordered, Tf("subnet_mapping"), "In place of `subnets`, to fix addresses."
    ] = None
    security_groups: Annotated[
        Sequence[Link] | None,
        To(SecurityGroup, holds=True),
        Unordered,
        "One that is created with none can never have any.",
    ] = None
    ip_address_type: Annotated[Literal["ipv4", "dualstack"] | None, Default("ipv4"), "What clients can use."] = None
    cross_zone: Annotated[
        bool | None, Separate, Default(False), *attribute("load_balancing.cross_zone.enabled"),
        Tf("enable_cross_zone_load_balancing"), "Spread traffic over the targets of all zones.",
    ] = None  # fmt: skip
    deletion_protection: Annotated[
        bool | None, Separate, Default(False), *attribute("deletion_protection.enabled"),
        Tf("enable_deletion_protection"), "AWS itself refuses to delete it.",
    ] = None  # fmt: skip
    access_logs_bucket: Annotated[
        Link | None, To(S3Bucket, "name"), Separate, *attribute("access_logs.s3.bucket"), Tf(None),
        "Where access logs go. Empty: nowhere.",
    ] = None  # fmt: skip
    access_logs_prefix: Annotated[
        str | None, Separate, *attribute("access_logs.s3.prefix"), Tf(None), "Their folder in the bucket."
    ] = None

    arn = Output(Cfn("Ref"))
    dns_name = Output(Cfn("DNSName"))
    zone_id = Output(Cfn("CanonicalHostedZoneID"))

    def key(self) -> Hashable:
        return self.name.lower()

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted and bool(self.subnets) == bool(self.subnet_mappings):
            yield Problem("needs either subnets or subnet_mappings")
        if self.is_wanted and self.internal is not False and any(m.elastic_ip for m in self.subnet_mappings or ()):
            yield Problem("an internal load balancer has no elastic_ip", "Set `internal: false`.", ("subnet_mappings",))
        if self.access_logs_prefix and self.access_logs_bucket is None:
            yield Problem("needs an access_logs_bucket", path=("access_logs_prefix",))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        zones = [subnet.zone for link in self._subnet_links() if (subnet := graph.linked(link, Subnet)) and subnet.zone]
        if twice := next((zone for zone in zones if zones.count(zone) > 1), None):
            yield Problem(f"has two subnets in {twice}", "Keep one in each zone.")

    def needs(self, graph: Graph) -> Iterator[Task]:
        """AWS tries a write to the bucket as logging is turned on, and refuses a public one in a closed VPC."""
        if self.access_logs_bucket:
            yield from graph.linking(S3BucketPolicy, "bucket", self.access_logs_bucket)
        if self.internal is False and self.writes:
            for subnet in self._subnet_links():
                yield from InternetGateway.serving(graph, subnet)

    def _subnet_links(self) -> Sequence[Link]:
        return self.subnets or [mapping.subnet for mapping in self.subnet_mappings or ()]

    def _fixed_addresses(self) -> set[tuple[Link, Link]]:
        return {address for mapping in self.subnet_mappings or () for address in mapping.addresses()}

    def attributes(self, only: Collection[str] | None = None) -> dict[str, str]:
        texts = super().attributes(only)
        if any(key.startswith("access_logs.") for key in texts):
            logs = super().attributes(("access_logs_bucket", "access_logs_prefix"))
            texts |= {**logs, _LOGGING: str(bool(self.access_logs_bucket)).lower()}
        if not self.access_logs_bucket:  # AWS refuses an empty name, even as logging is turned off
            texts.pop(self.attribute_keys()["access_logs_bucket"], None)
        return texts

    def with_attributes(self, texts: Mapping[str, str]) -> Self:
        found = super().with_attributes(texts)
        return found if texts.get(_LOGGING) == "true" else found.replaced(access_logs_bucket="")

    @classmethod
    def _listing(cls, cloud: AwsCloud) -> list[Any]:
        return cls.api(cloud).pages("describe_load_balancers", "LoadBalancers", PageSize=400)

    @classmethod
    def _of_every_type(cls, cloud: AwsCloud) -> list[Any]:
        return cloud.shared("load balancers", lambda: cls._listing(cloud))

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for item, tags in cls.with_tags(cloud, [i for i in cls._of_every_type(cloud) if i["Type"] == "network"]):
            mappings = list(map(_mapping, item["AvailabilityZones"]))
            yield cls.from_reply(
                item, _outputs(item), tags, subnet_mappings=mappings, internal=item.get("Scheme") == "internal"
            )

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        """Its subnets are shown in the form that is declared, or else in the shorter one that says it all."""
        found, mappings = super().inspect(cloud, wanted), self.subnet_mappings or ()
        if wanted.subnet_mappings if wanted else self._fixed_addresses():
            return found
        return found.replaced(subnets=sorted(str(each.subnet) for each in mappings), subnet_mappings=None)

    def completed_by(self, actual: Self) -> Self:
        other_form = "subnet_mappings" if self.subnets else "subnets"
        return super().completed_by(actual).replaced(**{other_form: None})

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.writes and (status := actual.raw["State"]["Code"]) in ("provisioning", "failed"):
            changes["status"] = Change("status", status, "active", immutable=status == "failed")
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        super().check_changes(actual, changes)
        if actual and "security_groups" in changes and not (actual.security_groups and self.security_groups):
            raise NeedsReplacement(Problem("cannot go from none to some, or back", path=("security_groups",)))
        live = {mapping.subnet: mapping for mapping in (actual and actual.subnet_mappings) or ()}
        for mapping in self.subnet_mappings or ():
            if is_known(mapping.subnet) and diff(mapping, live.get(mapping.subnet, mapping)).keys() - {"ipv6_address"}:
                raise NeedsReplacement(Problem("cannot change its address in a subnet", path=("subnet_mappings",)))

    def contested(self, other: Self) -> str:
        return next((f"the address {each}" for _, each in self._fixed_addresses() & other._fixed_addresses()), "")

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        yield from super().review(cloud, actions)
        types = {item["LoadBalancerName"].lower(): item["Type"] for item in cls._of_every_type(cloud)}
        for action in actions:
            if action.verb == "create" and (type_ := types.get(action.subject.key(), "network")) != "network":
                yield Problem(f"is taken by a load balancer of the type {type_}", path=("name",), task=action.id)

    def check_delete(self, cloud: AwsCloud) -> None:
        if self.with_attributes(self.read_attributes(cloud)).deletion_protection:
            raise ReconError("has deletion protection", remedy="Apply `deletion_protection: false` first.")

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        return ["faces the internet"] if self.internal is False and "internal" in changes else ()

    def create(self, cloud: AwsCloud) -> Self:
        item = self.create_call(cloud, Type="network")
        return self.created(**_outputs(item)).replaced(raw=item)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api, selector = self.api(cloud), actual.selector()
        self.write_attributes(cloud, actual, changes)
        if "security_groups" in changes:
            api.set_security_groups(**selector, **self.request(["security_groups"]))
        if "status" in changes:
            cloud.wait("it to become active", lambda: actual._is_active(cloud), _PROVISIONING_SECONDS)
        if changes.keys() & {"subnets", "subnet_mappings"}:
            api.set_subnets(**selector, **self.request(["subnets", "subnet_mappings", "ip_address_type"]))
        if "ip_address_type" in changes:
            api.set_ip_address_type(**selector, **self.request(["ip_address_type"]))

    def delete(self, cloud: AwsCloud) -> None:
        """Its interfaces outlive it, and their addresses can be neither released nor used again meanwhile."""
        super().delete(cloud)
        its_own = [{"Name": "description", "Values": [f"ELB {self.arn.partition(self.arn_prefix)[2]}"]}]

        def are_free() -> bool:
            return not cloud.client("ec2").describe_network_interfaces(Filters=its_own)["NetworkInterfaces"]

        if any(_mapping(zone).addresses() for zone in self.raw["AvailabilityZones"]):
            cloud.wait("its addresses to be free", are_free)

    def _is_active(self, cloud: AwsCloud) -> bool:
        items = cloud.batch("load balancer states", self.arn, lambda _: self._listing(cloud))
        state = next((item["State"] for item in items if item["LoadBalancerArn"] == self.arn), {"Code": "unseen"})
        if state["Code"] == "failed":
            remedy = f"Remove the cause, then pass --replace {self.task_id}."
            raise ReconError(f"AWS could not set it up: {state.get('Reason', 'no reason given')}", remedy=remedy)
        return state["Code"].startswith("active")


def _outputs(item: Mapping[str, Any]) -> dict[str, str]:
    return {"arn": item["LoadBalancerArn"], "dns_name": item["DNSName"], "zone_id": item["CanonicalHostedZoneId"]}


def _mapping(zone: Mapping[str, Any]) -> SubnetMapping:
    addresses = {key: value for each in zone.get("LoadBalancerAddresses", ()) for key, value in each.items()}
    if "AllocationId" in addresses:  # AWS then chooses the private address
        addresses.pop("PrivateIPv4Address", None)
    return SubnetMapping.unchecked(**Api.values(SubnetMapping, {**zone, **addresses}))
