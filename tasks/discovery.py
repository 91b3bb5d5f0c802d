"""Finding our things in services whose listings show no tags: buckets, queues and rules."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, ClassVar, Self

from reconciler.engine import Denied, ReconError, Unclear, has_references, in_parallel, model
from reconciler.targets.aws import AwsCloud
from reconciler.targets.aws.tags import OWNER
from reconciler.tasks.aws import Tagged
from reconciler.tasks.searching import searches_everything, warn_of_narrow_search

FEW = 8
"""Up to this many undeclared things are read one by one, which has no lag. Beyond it, the tag index is asked."""
_SERVICES = ["s3", "sqs", "events"]


@model
class Discovered(Tagged):
    """A kind that is read one at a time, by its locator: what follows `arn_prefix` in its ARN."""

    listed_newest_first: ClassVar[bool] = False

    def locator(self) -> str:
        return self.name

    @classmethod
    def listing(cls, cloud: AwsCloud) -> Mapping[str, Any]:
        """What the service lists of each thing in the region, by locator."""
        raise NotImplementedError

    @classmethod
    def locators(cls, cloud: AwsCloud) -> Collection[str]:
        """Those that may be leftovers."""
        return cls.listing(cloud)

    @classmethod
    def from_listing(cls, cloud: AwsCloud, locator: str) -> Any:
        """What the listing shows of one thing, if the run reads that anyway. It may lack new things."""
        with suppress(Denied):
            return cls.listing(cloud).get(locator) if cloud.sweeping else None
        return None

    @classmethod
    def fetch(cls, cloud: AwsCloud, locator: str) -> Self | None:
        """One thing, with its tags."""
        raise NotImplementedError

    @classmethod
    def wanted_locators(cls, cloud: AwsCloud) -> Collection[str]:
        return cloud.wanted(cls)

    @classmethod
    def look(cls, cloud: AwsCloud, locator: str) -> Self | None:
        return cloud.shared((cls, "one", locator), lambda: cls.fetch(cloud, locator))

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        wanted = cls.wanted_locators(cloud)
        denials: dict[str, Denied] = {}

        def look(locator: str) -> Any:
            try:
                return cls.look(cloud, locator)
            except Denied as error:  # `find` raises it again for the task that it concerns
                denials[locator] = error
                return None

        others = cls._undeclared(cloud, wanted) if cloud.sweeping else []
        things = in_parallel(look, [*sorted(wanted), *others])
        if unread := [locator for locator in others if locator in denials]:
            ours = cls._indexed(cloud)
            if doubtful := [locator for locator in unread if ours is None or locator in ours]:
                cloud.run.warn(f"leftovers may be missed: the tags of {cls.__name__} {doubtful[0]} may not be read")
        return [thing for thing in things if thing]

    @classmethod
    def _undeclared(cls, cloud: AwsCloud, wanted: Collection[str]) -> Sequence[str]:
        try:
            others = [locator for locator in cls.locators(cloud) if locator not in wanted]
        except Denied as error:
            if not wanted:
                raise
            cloud.run.listing_denied(error)
            return []
        if len(others) <= FEW or searches_everything(cloud) or (ours := cls._indexed(cloud)) is None:
            return others
        cls._check_index(cloud, wanted, ours)
        newest = others[:FEW] if cls.listed_newest_first else []
        return [locator for locator in others if locator in ours or locator in newest]

    @classmethod
    def _check_index(cls, cloud: AwsCloud, wanted: Collection[str], indexed: set[str]) -> None:
        """An index that lacks one of our declared things may lack leftovers too."""

        def is_ours(locator: str) -> bool:
            with suppress(Denied):
                return bool((thing := cls.look(cloud, locator)) and thing.mark and thing.mark.owner == cloud.owner)
            return False

        unindexed = sorted(set(wanted) - indexed)
        if missed := next(compress(unindexed, in_parallel(is_ours, unindexed)), None):
            warn_of_narrow_search(cloud, cls, f"the tag index does not yet show {missed}")

    @classmethod
    def _indexed(cls, cloud: AwsCloud) -> set[str] | None:
        """What the Resource Groups Tagging API says is ours; None if it will not say."""
        arns = cloud.shared("tag index", lambda: _tag_index(cloud))
        pattern = re.compile(f"arn:[^:]+:{cls.service}:[^:]*:[^:]*:{cls.arn_prefix}(.+)")
        return None if arns is None else {match[1] for arn in arns if (match := pattern.fullmatch(arn))}

    def find(self, cloud: AwsCloud) -> Self | None:
        if not has_references(self.locator()):
            self.look(cloud, self.locator())  # raises the refusal that `read` passed over
        return super().find(cloud)

    def require_unused(self, taken: object) -> None:
        """These services answer a repeated create with success, which would take over what appeared since the plan."""
        if taken:
            raise Unclear(f"{self.locator()} exists already", patience=5)


def _tag_index(cloud: AwsCloud) -> list[str] | None:
    try:
        items = cloud.client("resourcegroupstaggingapi").pages(
            "get_resources",
            "ResourceTagMappingList",
            TagFilters=[{"Key": OWNER, "Values": [cloud.owner]}],
            ResourceTypeFilters=_SERVICES,
            ResourcesPerPage=100,
        )
    except ReconError:
        cloud.run.sleep()  # an interruption is no refusal
        return None
    return [item["ResourceARN"] for item in items]
