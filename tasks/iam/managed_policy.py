from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Denied, Immutable, Json, Output, Problem, Required, model
from reconciler.errors import ReconError, raise_any
from reconciler.targets.aws import Api, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import IamEntity, iam_name
from reconciler.tasks.policy import Policy, policy_problems, policy_size, size_problems

MAX_SIZE = 6144
MAX_VERSIONS = 5
_FEW = 3


@model
class IAMPolicy(IamEntity):
    """A customer managed policy. Attach it with the `external_policies` of an IAMRolePolicy or IAMUserPolicy."""

    types = (Cfn("AWS::IAM::ManagedPolicy"), Tf("aws_iam_policy", lambda live: live.arn))
    noun = "policy"
    arn_prefix = "policy/"
    permissions = Permissions(
        sweep="ListPolicies ListPolicyTags",
        read="GetAccountAuthorizationDetails GetPolicy GetPolicyVersion ListPolicyVersions ListEntitiesForPolicy",
        write="CreatePolicy CreatePolicyVersion DeletePolicyVersion DeletePolicy TagPolicy UntagPolicy"
        " DetachRolePolicy DetachUserPolicy DetachGroupPolicy",
    )

    name: Annotated[
        str,
        Immutable,
        iam_name(128),
        Api("PolicyName"),
        Cfn("ManagedPolicyName"),
        Output(Cfn(encode=lambda policy: policy.name)),
        "Unique in the account.",
    ]
    policy_document: Annotated[Policy, Required, Tf("policy", Json), "What the policy allows and denies."] = None
    description: Annotated[str | None, Immutable, "Free text."] = None
    tags: Annotated[
        Mapping[str, str] | None, Api(None), Cfn.refused("CloudFormation cannot tag a managed policy"), "Its tags."
    ] = None

    arn = Output(Cfn("Ref"))

    def selector(self) -> dict[str, str]:
        return {"PolicyArn": self.arn}

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        yield from policy_problems(self.policy_document, "policy_document", "identity")
        if self.policy_document and self.policy_document.get("Version") != "2012-10-17":  # type: ignore[union-attr]
            yield Problem("must be 2012-10-17 in a managed policy", path=("policy_document", "Version"))
        yield from size_problems(policy_size(self.policy_document, declared=True), MAX_SIZE)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return cls.listed_with_tags(cloud, "list_policies", "Policies", Scope="Local")

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        api, found = self.api(cloud), self
        if not wanted or wanted.description is not None:
            found = self.replaced(description=api.get_policy(PolicyArn=self.arn)["Policy"].get("Description"))
        if wanted and wanted.policy_document is None:
            return found
        version = self.raw["DefaultVersionId"]
        many = cloud.importing or len(cloud.wanted(type(self))) > _FEW
        document = (
            cloud.shared("policy documents", lambda: _documents(cloud)).get((self.arn, version)) if many else None
        )
        document = (
            document or api.get_policy_version(PolicyArn=self.arn, VersionId=version)["PolicyVersion"]["Document"]
        )
        return found.replaced(policy_document=document)

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        raise_any(size_problems(policy_size(self.policy_document), MAX_SIZE))
        super().check_changes(actual, changes)

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if actual and "policy_document" in changes and len(old := actual._old_versions(cloud)) + 1 >= MAX_VERSIONS:
            yield f"IAM keeps {MAX_VERSIONS} versions, so the oldest, {old[0]}, is deleted"

    def check_delete(self, cloud: AwsCloud) -> None:
        from reconciler.tasks.iam.role import IAMRole
        from reconciler.tasks.iam.user import IAMUser

        if not (self.raw.get("AttachmentCount") or self.raw.get("PermissionsBoundaryUsageCount")):
            return
        principals = (each for kind in (IAMRole, IAMUser) for each in cloud.all(kind))
        ours = {(each.noun, each.name) for each in principals if each.mark and each.mark.owner == cloud.owner}
        if self.raw.get("PermissionsBoundaryUsageCount") and (
            capped := self._holders(cloud, "PermissionsBoundary") - ours
        ):
            noun, name = min(capped)
            raise ReconError(f"is the permissions boundary of the {noun} {name}", remedy="Give that another one first.")
        for noun, name in sorted(self._holders(cloud) - ours):
            cloud.run.warn(f"deleting {self.task_id} also detaches it from the {noun} {name}")

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["Policy"]["Arn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        if len(old := actual._old_versions(cloud)) + 1 >= MAX_VERSIONS:
            self.api(cloud).delete_policy_version(PolicyArn=actual.arn, VersionId=old[0])
        self.api(cloud).create_policy_version(
            PolicyArn=actual.arn, **self.request(["policy_document"]), SetAsDefault=True
        )

    def let_go(self, cloud: AwsCloud) -> None:
        api = self.api(cloud)
        for noun, name in self._holders(cloud):
            api.call(f"detach_{noun}_policy", {f"{noun.title()}Name": name, "PolicyArn": self.arn})
        for version in self._old_versions(cloud):
            api.delete_policy_version(PolicyArn=self.arn, VersionId=version)

    def delete(self, cloud: AwsCloud) -> None:
        if self.raw.get("AttachmentCount") or self.raw["DefaultVersionId"] != "v1":
            self.let_go(cloud)
        super().delete(cloud)

    def _old_versions(self, cloud: AwsCloud) -> list[str]:
        versions = self.api(cloud).pages("list_policy_versions", "Versions", PolicyArn=self.arn)
        return sorted(
            (each["VersionId"] for each in versions if not each["IsDefaultVersion"]), key=lambda v: int(v[1:])
        )

    def _holders(self, cloud: AwsCloud, usage: str = "PermissionsPolicy") -> set[tuple[str, str]]:
        pages = self.api(cloud).paged("list_entities_for_policy", PolicyArn=self.arn, PolicyUsageFilter=usage)
        nouns = ("Role", "User", "Group")
        return {
            (noun.lower(), item[f"{noun}Name"])
            for page in pages
            for noun in nouns
            for item in page.get(f"Policy{noun}s", ())
        }


def _documents(cloud: AwsCloud) -> dict[tuple[str, str], Any]:
    try:
        policies = cloud.client("iam").pages(
            "get_account_authorization_details", "Policies", Filter=["LocalManagedPolicy"], MaxItems=1000
        )
    except Denied:
        return {}
    return {
        (each["Arn"], version["VersionId"]): version["Document"]
        for each in policies
        for version in each["PolicyVersionList"]
    }
