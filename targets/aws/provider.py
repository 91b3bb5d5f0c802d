"""Credentials, regions and clients."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.engine.cloud import Cloud, Memo, Provider
from reconciler.engine.graph import Graph
from reconciler.engine.references import texts
from reconciler.engine.run import Run
from reconciler.errors import ReconError
from reconciler.targets.terraform import provider_arguments

if TYPE_CHECKING:
    from reconciler.engine.lease import Lease
    from reconciler.targets.aws.client import Client

# An interpolated partition or account stands between the colons as a reference.
_ARN = re.compile(r"arn:[^:\"]{0,40}:([a-z0-9-]+):[^:\"]{0,40}:([^:\"]{0,40}):([^\"\s]+)")


class AwsSettings(NamedTuple):
    region: str | None = None
    regions: Sequence[str] = ()
    account: str | None = None
    assume_role: str | None = None
    profile: str | None = None
    session: Any = None

    def named_region(self) -> str | None:
        """The default region, unless that is left to the session. botocore does not read AWS_REGION."""
        return self.region or (None if self.session else os.environ.get("AWS_REGION"))


@provider_arguments.register
def _(settings: AwsSettings) -> dict[str, Any]:
    arguments = {
        "region": settings.region,
        "allowed_account_ids": settings.account and [settings.account],
        "assume_role": settings.assume_role and {"role_arn": settings.assume_role},
    }
    return {name: value for name, value in arguments.items() if value}


def _one_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "recon-clients")


class AwsProvider(Provider):
    name = "aws"
    attributes = ("account_id", "region", "partition")
    where_to_look = "Check its account and region."
    settings: AwsSettings

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._once = Memo()
        # A session is not safe for threads, and each thread that loaded a model would keep its own megabytes.
        self._client_maker = _one_thread()
        run.closers.append(self._end_client_maker)

    def _end_client_maker(self) -> None:
        used, self._client_maker = self._client_maker, _one_thread()
        used.shutdown(wait=False)

    @staticmethod
    def mentions(text: str) -> Iterable[tuple[str, str]]:
        """Each ARN as (service, resource), where an S3 object counts as its bucket and an IAM path is left out."""
        for service, account, resource in _ARN.findall(text) if "arn:" in text else ():
            first, _, rest = resource.partition("/")
            if service == "s3":
                yield service, first
            elif account != "aws":
                yield (
                    service,
                    f"{first}/{rest.rpartition('/')[2]}" if service == "iam" and first != "oidc-provider" else resource,
                )

    @classmethod
    @contextmanager
    def sandbox(cls, graph: Graph) -> Iterator[Mapping[str, Any]]:
        from reconciler.targets.aws.sandbox import sandbox_session

        settings = graph.spec.settings[cls.name]
        uses_aws_policies = any(":aws:policy/" in text for _, text in texts(list(graph.tasks.values())))
        with sandbox_session(settings.account, uses_aws_policies) as session:
            yield {"session": session, "assume_role": None, "region": settings.region or "us-east-1"}

    @property
    def session(self) -> Any:
        from reconciler.targets.aws.session import open_session

        return self._once("session", lambda: open_session(self.settings))

    def regions(self) -> Sequence[str]:
        return self._regions

    @cached_property
    def _regions(self) -> list[str]:
        settings = self.settings
        default = settings.named_region() or self.session.region_name
        if not default:
            raise ReconError("no AWS region is set", remedy="Set `region` in the manifest, or pass --region.")
        others = {task.region for task in self.run.graph.tasks.values() if task.region and task.provider is type(self)}
        return [default, *sorted({*others, *settings.regions} - {default})]

    def cloud(self, region: str | None) -> "AwsCloud":
        return AwsCloud(self, region)

    def client(self, service: str, region: str | None = None) -> "Client":
        def make() -> "Client":
            from reconciler.targets.aws.client import Client
            from reconciler.targets.aws.session import make_client, share_tls

            made = self._client_maker.submit(make_client, self.session, service, place).result()
            share_tls(made, self._once)
            self.run.closers.append(made.close)
            return Client(self.run, made)

        place = region or self.regions()[0]
        return self._once((service, place), make)

    def attribute(self, name: str, region: str | None) -> str:
        if name == "region":
            return region or self.regions()[0]
        caller = self._once("caller", lambda: self.client("sts").get_caller_identity())
        return str(caller["Account"] if name == "account_id" else caller["Arn"].split(":")[1])

    def lease(self, wait: float) -> "Lease":
        from reconciler.targets.aws.lease import SsmLease

        return SsmLease(self, wait)

    def clear_abandoned_lease(self) -> None:
        from reconciler.targets.aws.lease import SsmLease

        with suppress(ReconError):  # it is in nobody's way, so this is not worth failing for
            SsmLease(self, 0).clear_if_abandoned()

    def place(self) -> str:
        return f"account {self.attribute('account_id', None)} in {self.regions()[0]}"

    def check(self) -> None:
        account = self.attribute("account_id", None)
        if self.settings.account not in (None, account):
            message = f"the manifest is for account {self.settings.account}, but the credentials are for {account}"
            raise ReconError(message, remedy="Check AWS_PROFILE or --profile.")


class AwsCloud(Cloud):
    provider: AwsProvider
    region: str

    def client(self, service: str) -> "Client":
        return self.provider.client(service, self.region)

    @property
    def account_id(self) -> str:
        return self.provider.attribute("account_id", None)

    def arn(self, service: str, resource: str, *, regional: bool = True, in_account: bool = True) -> str:
        place = self.region if regional else "", self.account_id if in_account else ""
        return ":".join(("arn", self.provider.attribute("partition", None), service, *place, resource))
