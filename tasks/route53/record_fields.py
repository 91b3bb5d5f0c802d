"""The structured values of a DNS record."""

from typing import Annotated, Any

from reconciler.engine import Default, Model, OnCreate, Task, compared_as, model
from reconciler.engine.references import Reference, label, only_reference
from reconciler.targets.aws import Aws
from reconciler.tasks.elb import NetworkLoadBalancer
from reconciler.tasks.route53.text import plain_name


@model
class Alias(Model):
    """An AWS resource, or another record, whose addresses a record answers with."""

    name: Annotated[str, compared_as(plain_name), Aws("DNSName", decode=plain_name), "The target's domain name."]
    zone_id: Annotated[str, Aws("HostedZoneId"), "The id of the zone that the target is in."]
    evaluate_target_health: Annotated[
        bool | None, OnCreate(False), Default(False), "Answer only while the target is healthy."
    ] = None


@model
class Geolocation(Model):
    """The clients that a record is for."""

    continent: Annotated[str | None, Aws("ContinentCode"), "Such as EU."] = None
    country: Annotated[str | None, Aws("CountryCode"), "Such as DE, or * for everywhere else."] = None
    subdivision: Annotated[str | None, Aws("SubdivisionCode"), "A state of the country US."] = None


def as_alias(value: Any) -> Any:
    """A load balancer, or its name, stands for an alias to it."""
    if isinstance(value, Alias):
        return value
    kind = NetworkLoadBalancer.__name__
    if isinstance(value, Task):
        task_id = value.task_id
    elif (reference := only_reference(value)) and "/" in reference.source:
        task_id = reference.source
    else:
        task_id = f"{kind}/{label(value).removeprefix(f'{kind}/')}"
    if not task_id.startswith(f"{kind}/") or set(task_id.partition("(")[0]) & set(".:{}"):
        raise ValueError(f"must be the name of a declared {kind}, or a mapping with a name and a zone_id")
    return Alias(name=str(Reference(task_id, "dns_name")), zone_id=str(Reference(task_id, "zone_id")))
