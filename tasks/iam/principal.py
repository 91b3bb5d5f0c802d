"""Roles and users: how they are read, and what hangs on them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Denied, Link, Local, To, in_parallel, model
from reconciler.targets.aws import Api, AwsCloud, AwsError
from reconciler.targets.aws.sifting import keeping
from reconciler.targets.aws.tags import split_tags
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.iam.entity import IamEntity
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.policy import policy_text

FEW = 20
"""Up to this many are quicker to read one by one than to list, since a listing returns the whole account."""


def _or_none(arn: str) -> str | None:
    return arn or None


@model
class Principal(IamEntity):
    permissions_boundary: Annotated[
        Link | None,
        To(IAMPolicy, "arn", holds=True),
        Api("", _or_none, reply="PermissionsBoundary.PermissionsBoundaryArn"),
        Cfn("", _or_none),
        Tf("", _or_none),
        "A policy that caps what it may do. Empty: none.",
    ] = None
    exclusive: Annotated[bool | None, Local, "False lets others add inline policies and attachments."] = None

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return (cls.from_reply(item, {"arn": item["Arn"]}) for item in cls._details(cloud))

    @classmethod
    def _details(cls, cloud: AwsCloud) -> list[Any]:
        """Each one with its tags, inline policies and attachments, in the shape of the bulk read."""
        wanted = cloud.wanted(cls)
        if cloud.sweeping or len(wanted) > FEW:
            try:
                return cls._in_bulk(cloud, {name.lower() for name in wanted})
            except Denied:
                wanted = wanted | cls._others_of_ours(cloud, wanted) if cloud.sweeping else wanted
        details = in_parallel(lambda name: cls._detail(cloud, name), sorted(wanted))
        return list({detail["Arn"]: detail for detail in details if detail}.values())

    @classmethod
    def _in_bulk(cls, cloud: AwsCloud, wanted: Collection[str]) -> list[Any]:
        entity = cls.noun.title()
        with keeping(lambda name, owner: cloud.importing or owner == cloud.owner or name.lower() in wanted):
            return cls.api(cloud).pages(
                "get_account_authorization_details", f"{entity}DetailList", Filter=[entity], MaxItems=1000
            )

    @classmethod
    def summaries(cls, cloud: AwsCloud) -> Mapping[str, Any]:
        def read() -> Mapping[str, Any]:
            items = cls.api(cloud).pages(f"list_{cls.noun}s", f"{cls.noun.title()}s", MaxItems=1000)
            return {item[f"{cls.noun.title()}Name"]: item for item in items}

        return cloud.shared((cls, "summaries"), read)

    @classmethod
    def _others_of_ours(cls, cloud: AwsCloud, wanted: Collection[str]) -> set[str]:
        def is_ours(name: str) -> bool:
            mark = split_tags(cls.live(name=name).read_tags(cloud))[1]
            return bool(mark and mark.owner == cloud.owner)

        try:
            others = [name for name in cls.summaries(cloud) if name not in wanted]
            verdicts = [True] * len(others) if cloud.importing else in_parallel(is_ours, others)
        except Denied as error:
            cloud.run.listing_denied(error)
            return set()
        return {name for name, ours in zip(others, verdicts, strict=True) if ours}

    @classmethod
    def _detail(cls, cloud: AwsCloud, name: str) -> Any:
        api, noun, entity = cls.api(cloud), cls.noun, cls.noun.title()
        selector = {f"{entity}Name": name}
        if not (reply := api.optional(f"get_{noun}", **selector)):
            return None
        inline = api.pages(f"list_{noun}_policies", "PolicyNames", **selector)
        documents = [api.optional(f"get_{noun}_policy", **selector, PolicyName=each) for each in inline]
        return reply[entity] | {
            f"{entity}PolicyList": [document for document in documents if document],
            "AttachedManagedPolicies": api.pages(f"list_attached_{noun}_policies", "AttachedPolicies", **selector),
        }

    def inline(self) -> dict[str, Any]:
        """On a live thing: its inline documents by name."""
        items = (self.raw or {}).get(f"{self.noun.title()}PolicyList", ())
        return {item["PolicyName"]: item["PolicyDocument"] for item in items}

    def attached(self) -> list[str]:
        return sorted(item["PolicyArn"] for item in (self.raw or {}).get("AttachedManagedPolicies", ()))

    def write_inline(self, cloud: AwsCloud, name: str, document: Any) -> None:
        request = {**self.selector(), "PolicyName": name}
        if document:
            self.api(cloud).call(f"put_{self.noun}_policy", {**request, "PolicyDocument": policy_text(document)})
        else:
            self.api(cloud).call(f"delete_{self.noun}_policy", request)

    def write_attachments(self, cloud: AwsCloud, before: Iterable[Any], after: Iterable[Any]) -> None:
        """New policies go on before old ones come off, unless the quota has no room for both."""

        def change(verb: str, arn: str) -> None:
            self.api(cloud).call(f"{verb}_{self.noun}_policy", {**self.selector(), "PolicyArn": arn})

        leaving = sorted(set(before) - set(after))
        for arn in sorted(set(after) - set(before)):
            try:
                change("attach", arn)
            except AwsError as error:
                if error.code != "LimitExceeded" or not leaving:
                    raise
                change("detach", leaving.pop())
                change("attach", arn)
        for arn in leaving:
            change("detach", arn)

    def write_boundary(self, cloud: AwsCloud, changes: Changes) -> None:
        if "permissions_boundary" in changes:
            verb = "put" if self.permissions_boundary else "delete"
            request = self.request(["name", "permissions_boundary"])
            self.api(cloud).call(f"{verb}_{self.noun}_permissions_boundary", request)

    def widens(self, actual: Any, changes: Changes) -> Iterable[str]:
        yield from super().widens(actual, changes)
        if "permissions_boundary" in changes and actual and actual.permissions_boundary:
            yield f"{'changes' if self.permissions_boundary else 'removes'} the permissions boundary"
