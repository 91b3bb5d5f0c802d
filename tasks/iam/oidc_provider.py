from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Self

from reconciler.engine import (
    Changes,
    Immutable,
    Output,
    Outputs,
    Required,
    Unordered,
    compared_as,
    in_parallel,
    is_known,
    matches,
    model,
)
from reconciler.targets import terraform
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import IamTagged


def _issuer(url: str | None) -> str:
    return (url or "").removeprefix("https://")


@model
class IAMOIDCProvider(IamTagged):
    """An OpenID Connect identity provider. Its URL identifies it."""

    types = (Cfn("AWS::IAM::OIDCProvider"), Tf("aws_iam_openid_connect_provider", lambda live: live.arn))
    noun = "open_id_connect_provider"
    arn_prefix = "oidc-provider/"
    permissions = Permissions(
        sweep="ListOpenIDConnectProviders GetOpenIDConnectProvider",
        read="",
        write="CreateOpenIDConnectProvider DeleteOpenIDConnectProvider TagOpenIDConnectProvider"
        " UntagOpenIDConnectProvider AddClientIDToOpenIDConnectProvider RemoveClientIDFromOpenIDConnectProvider"
        " UpdateOpenIDConnectProviderThumbprint",
    )

    url: Annotated[
        str | None,
        Required,
        Immutable,
        matches(r"https://[^\s?#]{1,247}", "an https:// URL with no query"),
        Api("Url", decode=lambda issuer: f"https://{_issuer(issuer)}"),
        "The issuer.",
    ] = None
    client_ids: Annotated[
        Sequence[str] | None, Required, Unordered, Api("ClientIDList"), Cfn("ClientIdList"), Tf("client_id_list"),
        "The audiences that it accepts.",
    ] = None  # fmt: skip
    thumbprints: Annotated[
        Sequence[str] | None,
        matches(r"[0-9a-fA-F]{40}", "40 hexadecimal digits each"),
        compared_as(lambda prints: {each.lower() for each in prints}),
        Aws("ThumbprintList"),
        Tf("thumbprint_list"),
        "Of the issuer's certificate authority. Unset: IAM fetches one.",
    ] = None

    arn = Output()

    def key(self) -> Hashable:
        return _issuer(self.url) or self.name

    def aliases(self) -> Iterable[Hashable]:
        yield "iam", self.arn_prefix + _issuer(self.url)

    def predict(self, cloud: AwsCloud) -> Outputs:
        return (
            {"arn": cloud.arn("iam", self.arn_prefix + _issuer(self.url), regional=False)} if is_known(self.url) else {}
        )

    def selector(self) -> dict[str, str]:
        return {"OpenIDConnectProviderArn": self.arn}

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        api = cls.api(cloud)
        arns = [item["Arn"] for item in api.list_open_id_connect_providers()["OpenIDConnectProviderList"]]
        items = in_parallel(
            lambda arn: api.optional("get_open_id_connect_provider", OpenIDConnectProviderArn=arn), arns
        )
        return (
            cls.from_reply(item, {"arn": arn}, name=_issuer(item["Url"]))
            for arn, item in zip(arns, items, strict=True)
            if item
        )

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if new := set(self.client_ids or ()) - set((actual and actual.client_ids) or ()):
            yield f"accepts tokens of {self.url} for {', '.join(sorted(new))}"

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["OpenIDConnectProviderArn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api = self.api(cloud)
        if "thumbprints" in changes:
            api.update_open_id_connect_provider_thumbprint(**actual.selector(), ThumbprintList=self.thumbprints)
        before, after = set(actual.client_ids or ()), set(self.client_ids or ())
        for client_id in sorted(after - before):
            api.add_client_id_to_open_id_connect_provider(**actual.selector(), ClientID=client_id)
        for client_id in sorted(before - after):
            api.remove_client_id_from_open_id_connect_provider(**actual.selector(), ClientID=client_id)


@terraform.lookup.register
def _(provider: IAMOIDCProvider, module: Terraform) -> Block:
    return Block(Tf.type_of(provider), {"url": provider.url})
