import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import (
    Changes,
    Check,
    Default,
    Immutable,
    Link,
    Local,
    Output,
    Outputs,
    Problem,
    To,
    in_parallel,
    is_known,
    matches,
    model,
)
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.discovery import Discovered
from reconciler.tasks.events.pattern import Pattern
from reconciler.tasks.iam.role import IAMRole

DEFAULT_BUS = "default"
NAME = matches(r"[\w.-]{1,64}", "1 to 64 letters, digits and _.-")
_RATE = r"rate\((1 (minute|hour|day)|(?!1 )[1-9]\d* (minute|hour|day)s)\)"
_CRON = r"cron\(\S+ \S+ (\? \S+ [^?\s]+|[^?\s]+ \S+ \?) \S+\)"


def or_none(text: str) -> str | None:
    return text or None


def _state(enabled: bool) -> str:
    return "ENABLED" if enabled else "DISABLED"


def _bus_name(bus: str) -> str:
    if not re.fullmatch(r"[\w./-]{1,256}", name := bus.rpartition(":event-bus/")[2], re.ASCII):
        raise ValueError("must be the name or the ARN of an event bus")
    return name


def bus_and_name(rule: str) -> tuple[str, str]:
    """From a rule's ARN or locator."""
    bus, _, name = rule.rpartition(":rule/")[2].rpartition("/")
    return bus or DEFAULT_BUS, name


def _locator(bus: str | None, name: str) -> str:
    return name if bus in (None, DEFAULT_BUS) else f"{bus}/{name}"


@model
class EventBridgeRule(Discovered):
    """Picks events by a pattern, or fires on a schedule. Each EventBridgeTarget sends them somewhere."""

    types = (
        Cfn("AWS::Events::Rule"),
        Tf("aws_cloudwatch_event_rule", lambda live: "/".join(bus_and_name(live.arn))),
    )
    service = "events"
    arn_prefix = "rule/"
    permissions = Permissions(
        sweep="ListEventBuses ListRules ListTagsForResource tag:GetResources",
        read="DescribeRule iam:GetRole",
        write="PutRule TagResource UntagResource DeleteRule iam:PassRole",
    )

    name: Annotated[str, Immutable, NAME, Output(Cfn(encode=lambda rule: rule.name)), "Unique on its bus."]
    event_bus: Annotated[
        str | None, Immutable, Check(_bus_name), Default(DEFAULT_BUS), Aws("EventBusName"), Tf("event_bus_name"),
        "The bus that it listens on, which must exist.",
    ] = None  # fmt: skip
    event_pattern: Annotated[Pattern, "The events that it picks: a mapping or JSON text. Empty: none."] = None
    schedule_expression: Annotated[
        str | None,
        matches(
            f"|{_RATE}|{_CRON}",
            "such as rate(1 hour), rate(5 minutes) or cron(0 12 * * ? *): six fields, one day being ?",
        ),
        Aws("", or_none),
        Tf("", or_none),
        "When it fires, in UTC. Empty: never.",
    ] = None
    enabled: Annotated[
        bool | None, Default(True), Aws("State", _state, lambda state: state != "DISABLED"), Tf("state", _state),
        "Whether it acts.",
    ] = None  # fmt: skip
    description: Annotated[str | None, matches(r"(?s).{0,512}", "at most 512 characters"), "Free text."] = None
    role: Annotated[
        Link | None, To(IAMRole, "arn"), Aws("RoleArn", or_none), Tf("role_arn", or_none),
        "The role with which it calls its targets. Empty: none.",
    ] = None  # fmt: skip
    exclusive: Annotated[bool | None, Local, "False: undeclared targets are no leftovers."] = None

    arn = Output()

    def locator(self) -> str:
        return _locator(self.event_bus, self.name)

    def key(self) -> Hashable:
        return self.locator()

    def aliases(self) -> Iterable[Hashable]:
        yield "events", self.arn_prefix + self.locator()

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"arn": cloud.arn("events", self.arn_prefix + self.locator())} if is_known(self.event_bus) else {}

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted and not (self.event_pattern or self.schedule_expression):
            yield Problem("needs an event_pattern or a schedule_expression")
        if self.schedule_expression and self.event_bus not in (None, DEFAULT_BUS):
            yield Problem("works only on the default bus", path=("schedule_expression",))

    # Reading

    @classmethod
    def _buses(cls, cloud: AwsCloud) -> list[str]:
        items = cloud.shared("event buses", lambda: cls.api(cloud).pages("list_event_buses", "EventBuses", Limit=100))
        return [item["Name"] for item in items]

    @classmethod
    def listing(cls, cloud: AwsCloud) -> Mapping[str, Any]:
        api = cls.api(cloud)

        def rules(bus: str) -> dict[str, Any]:
            items = api.pages("list_rules", "Rules", EventBusName=bus, Limit=100)
            return {_locator(bus, item["Name"]): item for item in items}

        def read() -> Mapping[str, Any]:
            return {locator: item for each in in_parallel(rules, cls._buses(cloud)) for locator, item in each.items()}

        return cloud.shared("event rules", read)

    @classmethod
    def locators(cls, cloud: AwsCloud) -> Collection[str]:
        return [name for name, item in cls.listing(cloud).items() if cloud.importing or not item.get("ManagedBy")]

    @classmethod
    def wanted_locators(cls, cloud: AwsCloud) -> Collection[str]:
        from reconciler.tasks.events.target import EventBridgeTarget

        def collect() -> set[str]:
            parents = [(cloud.graph.linked(each.rule, cls), each) for each in cloud.declared(EventBridgeTarget)]
            rules = [*cloud.declared(cls), *(rule for rule, _ in parents if rule)]
            places = [cloud.run.resolve([rule.event_bus, rule.name], rule) for rule in rules]
            outside = (cloud.run.resolve(target.rule, target) for rule, target in parents if not rule)
            places += [bus_and_name(arn) for arn in outside if is_known(arn)]
            return {_locator(bus and _bus_name(bus), name) for bus, name in places if is_known([bus, name])}

        return cloud.shared((cls, "locators"), collect)

    @classmethod
    def _describe(cls, cloud: AwsCloud, locator: str) -> Any:
        bus, name = bus_and_name(locator)
        return cls.api(cloud).optional("describe_rule", Name=name, EventBusName=bus)

    @classmethod
    def fetch(cls, cloud: AwsCloud, locator: str) -> Self | None:
        item = cls.from_listing(cloud, locator) or cls._describe(cloud, locator)
        if not (item and (tagged := cls.api(cloud).optional("list_tags_for_resource", ResourceARN=item["Arn"]))):
            return None
        return cls.from_reply(item, {"arn": item["Arn"]}, tagged.get("Tags", ()), event_bus=bus_and_name(locator)[0])

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        return bool(cls.by_arn(cloud, text))

    @classmethod
    def by_arn(cls, cloud: AwsCloud, arn: str) -> Self | None:
        rule = cls.look(cloud, _locator(*bus_and_name(arn)))
        return rule if rule and rule.arn == arn else None

    def built_in(self) -> str:
        return f"{manager} manages it" if (manager := self.raw.get("ManagedBy")) else ""

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        for action in actions:
            bus = action.writes and action.wanted.event_bus
            if bus and bus != DEFAULT_BUS and is_known(bus) and bus not in cls._buses(cloud):
                yield Problem(f"there is no event bus called {bus}", path=("event_bus",), task=action.id)

    # Writing

    def create(self, cloud: AwsCloud) -> Self:
        self.require_unused(self._describe(cloud, self.locator()))
        return self.created(arn=self.api(cloud).put_rule(**self.request(), Tags=tag_list(self.all_tags()))["RuleArn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        """PutRule clears what it is not given."""
        request = actual.replaced(**{name: getattr(self, name) for name in changes}).request()
        self.api(cloud).put_rule(**request | ({} if "enabled" in changes else {"State": actual.raw["State"]}))

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        if put:
            self.api(cloud).tag_resource(ResourceARN=actual.arn, Tags=tag_list(put))
        else:
            self.api(cloud).untag_resource(ResourceARN=actual.arn, TagKeys=list(remove))

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_rule(**self.request(["name", "event_bus"]))
