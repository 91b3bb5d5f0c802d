from collections.abc import Hashable, Iterable, Iterator
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Graph, Immutable, Link, Local, Problem, To, in_parallel, is_known, model
from reconciler.targets import terraform
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.route53.text import plain_name
from reconciler.tasks.route53.zone import DNSZone
from reconciler.tasks.vpc import VPC


@model
class DNSZoneAssociation(AwsTask):
    """Lets a VPC see a private zone that someone else manages. It belongs to the VPC's owner."""

    types = (
        Cfn.refused("CloudFormation can associate a VPC only with a zone of the same template"),
        Tf("aws_route53_zone_association", lambda live: f"{live.zone}:{live.vpc}:{live.raw['Region']}"),
    )
    service = "route53"
    markable = False
    permissions = Permissions(
        sweep="ListHostedZonesByVPC ListHostedZones ListTagsForResources GetHostedZone"
        " ec2:DescribeTags ec2:DescribeVpcs",
        read="",
        write="AssociateVPCWithHostedZone DisassociateVPCFromHostedZone",
    )

    name: Annotated[str, Local, "Names the task, within its VPC."]
    vpc: Annotated[Link, To(VPC, parent=True), Tf("vpc_id"), "The VPC."]
    zone: Annotated[Link, To(DNSZone), Immutable, Tf("zone_id"), "The private zone."]

    def key(self) -> Hashable:
        return self.vpc, self.zone

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        if (zone := graph.linked(self.zone, DNSZone)) and zone.is_wanted and zone.exclusive is not False:
            yield Problem(f"{zone.task_id} is managed here", "List the VPC in its `vpcs` instead.", ("zone",))

    @classmethod
    def might_own(cls, cloud: AwsCloud) -> bool:
        return VPC.might_own(cloud)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        ours = {vpc.id for vpc in cloud.all(VPC) if cloud.importing or (vpc.mark and vpc.mark.owner == cloud.owner)}
        found = [each for page in in_parallel(lambda vpc: cls._of_vpc(cloud, vpc), sorted(ours)) for each in page]
        return [each for each in found if each._stands_alone(cloud)]

    @classmethod
    def _of_vpc(cls, cloud: AwsCloud, vpc: Any) -> list[Self]:
        def read() -> list[Self]:
            request = {"VPCId": vpc, "VPCRegion": cloud.region}
            return [
                cls.live(
                    name=plain_name(item["Name"]),
                    vpc=vpc,
                    zone=item["HostedZoneId"],
                    raw={**item, "Region": cloud.region},
                )
                for item in cls.api(cloud).pages("list_hosted_zones_by_vpc", "HostedZoneSummaries", **request)
            ]

        return cloud.shared(("zones of", vpc), read)

    def _stands_alone(self, cloud: AwsCloud) -> bool:
        """Otherwise it is part of its zone: of one that we manage, or of one that cannot be left without a VPC."""
        zone = cloud.by_output(DNSZone, "id", self.zone)
        if zone is None:
            return True
        if task := cloud.shared("managed zones", lambda: _managed_zones(cloud)).get(zone.id):
            vpc = cloud.parent_of(self)
            listed = {each.task_id if (each := cloud.graph.linked(link, VPC)) else link for link in task.vpcs or ()}
            return task.exclusive is False and listed.isdisjoint((self.vpc, vpc and vpc.mark and vpc.mark.task_id))
        ours = zone.mark and zone.mark.owner == cloud.owner
        return not (ours or cloud.importing) and len(zone.associations(cloud)) > 1

    def find(self, cloud: AwsCloud) -> Self | None:
        found = self._of_vpc(cloud, self.vpc) if is_known(self.vpc) else ()
        return next((each for each in found if each.zone == self.zone), None)

    def built_in(self) -> str:
        service = self.raw.get("Owner", {}).get("OwningService")
        return f"{service} made it" if service else ""

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        yield "lets the VPC see a private zone"

    def _request(self, cloud: AwsCloud) -> dict[str, Any]:
        return {"HostedZoneId": self.zone, "VPC": {"VPCId": self.vpc, "VPCRegion": cloud.region}}

    def create(self, cloud: AwsCloud) -> Self:
        self.api(cloud).associate_vpc_with_hosted_zone(**self._request(cloud))
        return self.created()

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).disassociate_vpc_from_hosted_zone(**self._request(cloud))


def _managed_zones(cloud: AwsCloud) -> dict[str, DNSZone]:
    """By the id of each live zone that a task manages, or is about to adopt, that task."""
    tasks = [task for task in cloud.graph.of_kind(DNSZone) if task.writes]
    named: dict[object, DNSZone] = {
        name: task for task in tasks for name in (task.task_id, task.existing_id or task.domain)
    }
    return {
        zone.id: task
        for zone in cloud.all(DNSZone)
        if (task := named.get(zone.mark and zone.mark.task_id) or named.get(zone.id) or named.get(zone.domain))
    }


@terraform.render.register
def _(association: DNSZoneAssociation, module: Terraform) -> Iterator[Block]:
    yield Block.of(association, region=None, vpc_region=association.region)
