from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    Local,
    NeedsReplacement,
    OnCreate,
    Output,
    Problem,
    Required,
    To,
    between,
    in_parallel,
    is_known,
    matches,
    model,
)
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.contention import Contending
from reconciler.tasks.elb.base import ElbTask
from reconciler.tasks.elb.load_balancer import NetworkLoadBalancer
from reconciler.tasks.elb.target_group import TargetGroup
from reconciler.tasks.searching import searches_others

MODERN_TLS = "ELBSecurityPolicy-TLS13-1-2-2021-06"
"""The API's own default still accepts TLS 1.0."""
_SPARE_CALLS = 50
"""A region's default quota of load balancers."""
_GROUP_PROTOCOLS = {
    "TCP": ("TCP", "TCP_UDP"),
    "TLS": ("TCP", "TLS"),
    "UDP": ("UDP", "TCP_UDP"),
    "TCP_UDP": ("TCP_UDP",),
}


def _forwarded_to(actions: Sequence[Mapping[str, Any]]) -> str | None:
    """The one group that gets all the traffic."""
    arns = {action.get("TargetGroupArn") for action in actions}
    arns |= {each["TargetGroupArn"] for a in actions for each in a.get("ForwardConfig", {}).get("TargetGroups", ())}
    arns.discard(None)
    return arns.pop() if len(arns) == 1 else None


@model
class Listener(Contending, ElbTask):
    """A port of a load balancer, and the target group that it forwards to."""

    types = (Cfn("AWS::ElasticLoadBalancingV2::Listener"), Tf("aws_lb_listener", lambda live: live.arn))
    noun = "listener"
    arn_prefix = "listener/"
    permissions = Permissions(
        sweep="DescribeLoadBalancers DescribeListeners DescribeTags",
        read="",
        write="CreateListener DeleteListener ModifyListener AddTags RemoveTags",
    )

    name: Annotated[str, Local, "Names the task, within its load balancer."]
    load_balancer: Annotated[
        Link, To(NetworkLoadBalancer, "arn", parent=True), Immutable, Aws("LoadBalancerArn"), Tf("load_balancer_arn"),
        "The load balancer that listens.",
    ]  # fmt: skip
    port: Annotated[int | None, Required, between(1, 65535), "The port that clients connect to."] = None
    protocol: Annotated[
        Literal["TCP", "TLS", "UDP", "TCP_UDP"] | None, OnCreate("TCP"), "Unset: TLS with a certificate, or else TCP."
    ] = None
    target_group: Annotated[
        Link | None, To(TargetGroup, "arn", holds=True), Required,
        Aws("DefaultActions", lambda arn: [{"Type": "forward", "TargetGroupArn": arn}], _forwarded_to),
        Tf("default_action", lambda arn: {"type": "forward", "target_group_arn": arn}),
        "Where connections go.",
    ] = None  # fmt: skip
    certificate_arn: Annotated[
        str | None, matches(r"arn:[^:]+:(acm|iam):.+", "the ARN of a certificate in ACM or IAM"),
        Aws("Certificates", lambda arn: [{"CertificateArn": arn}], lambda c: c[0].get("CertificateArn") if c else None),
        "The certificate, for TLS.",
    ] = None  # fmt: skip
    ssl_policy: Annotated[str | None, f"The TLS versions and ciphers. Unset: {MODERN_TLS}."] = None
    alpn_policy: Annotated[
        Literal["HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred", "None"] | None, Default("None"),
        Aws("AlpnPolicy", lambda policy: [policy], lambda policies: policies[0] if policies else None),
        "The protocols that TLS offers.",
    ] = None  # fmt: skip

    arn = Output(Cfn("Ref"))

    def key(self) -> Hashable:
        return self.load_balancer, self.port or self.name

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if not self.is_wanted:
            return
        if self.protocol == "TLS" and not self.certificate_arn:
            yield Problem("is required for TLS", path=("certificate_arn",))
        elif self.protocol not in (None, "TLS") or not self.certificate_arn:
            for name in ("certificate_arn", "ssl_policy", "alpn_policy"):
                if getattr(self, name):
                    yield Problem("is only for a TLS listener with a certificate", path=(name,))

    def prepared(self, spec: Spec) -> Self:
        task = super().prepared(spec)
        return task.replaced(protocol="TLS") if self.certificate_arn else task

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        group, protocol = graph.linked(self.target_group, TargetGroup), self.protocol or "TCP"
        if group and group.is_wanted and self.is_wanted and (group.protocol or "TCP") not in _GROUP_PROTOCOLS[protocol]:
            remedy = f"Give it a group whose protocol is {' or '.join(_GROUP_PROTOCOLS[protocol])}."
            yield Problem(f"a {protocol} listener cannot forward to {group.task_id}", remedy, ("target_group",))
        first = next(
            (each for each in graph.linking(Listener, "target_group", self.target_group) if each.is_wanted), self
        )
        if self.is_wanted and first.load_balancer != self.load_balancer:
            remedy = "A group serves one load balancer. Declare another."
            yield Problem(f"is also the group of {first.task_id}", remedy, ("target_group",))

    def with_defaults(self) -> Self:
        task = super().with_defaults()
        return task.replaced(ssl_policy=task.ssl_policy or MODERN_TLS) if task.protocol == "TLS" else task

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        def listeners(balancer: NetworkLoadBalancer) -> list[Any]:
            # A load balancer has at most 50, which fit one page.
            reply = cls.api(cloud).optional("describe_listeners", **balancer.selector(), PageSize=400)
            return list(reply.get("Listeners", ()))

        every, named = cloud.all(NetworkLoadBalancer), cloud.wanted(NetworkLoadBalancer)
        near = [b for b in every if named & {b.name, b.arn} or (b.mark and b.mark.owner == cloud.owner)]
        others = len(every) - len(near)
        wide = searches_others(cloud, cls, f"{others} other load balancers in {cloud.region}", others <= _SPARE_CALLS)
        pages = in_parallel(listeners, every if wide else near)
        for item, tags in cls.with_tags(cloud, [item for page in pages for item in page]):
            found = cls.from_reply(item, {"arn": item["ListenerArn"]}, tags, name=str(item["Port"]))
            yield found if found.protocol == "TLS" else found.replaced(ssl_policy=None, certificate_arn=None)

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and not is_known(self.load_balancer):
            raise NeedsReplacement(Problem("goes with its load balancer"), harmless=True)
        super().check_changes(actual, changes)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if changes.keys() & {"port", "protocol"}:
            yield f"listens on {self.protocol or (actual and actual.protocol) or 'TCP'} port {self.port}"

    def contested(self, other: Self) -> str:
        if self.load_balancer == other.load_balancer:
            return f"port {self.port}" if self.port == other.port else ""
        return "its target group" if self.target_group == other.target_group else ""

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["ListenerArn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        request = Api.render(self, changes)
        if "protocol" in changes and self.protocol == "TLS":
            request |= self.with_defaults().request(["certificate_arn", "ssl_policy"])
        self.api(cloud).modify_listener(**actual.selector(), **request)
