from collections.abc import Iterable, Iterator
from typing import Annotated, Self

from reconciler.engine import (
    Binding,
    Changes,
    Default,
    Denied,
    Immutable,
    Json,
    Output,
    Problem,
    Required,
    between,
    matches,
    model,
)
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import iam_name
from reconciler.tasks.iam.principal import FEW, Principal
from reconciler.tasks.policy import Policy, policy_problems, policy_size, policy_text

DEFAULT_TRUST_QUOTA = 2048


@model
class IAMRole(Principal):
    """An IAM role. Its permissions are IAMRolePolicy tasks."""

    types = (Cfn("AWS::IAM::Role"), Tf("aws_iam_role"))
    noun = "role"
    arn_prefix = "role/"
    permissions = Permissions(
        sweep="GetAccountAuthorizationDetails",
        read="GetRole ListRoles ListRolePolicies GetRolePolicy ListAttachedRolePolicies GetPolicy",
        write="CreateRole UpdateRole UpdateAssumeRolePolicy DeleteRole TagRole UntagRole PutRolePermissionsBoundary"
        " DeleteRolePermissionsBoundary ListInstanceProfilesForRole RemoveRoleFromInstanceProfile"
        " DeleteRolePolicy DetachRolePolicy",
    )

    name: Annotated[str, Immutable, iam_name(64), Aws("RoleName"), Output(Cfn("Ref")), "Unique in the account."]
    assume_role_policy: Annotated[
        Policy,
        Required,
        Binding,
        Api("AssumeRolePolicyDocument", policy_text),
        Cfn("AssumeRolePolicyDocument", Json),
        "Who may assume the role.",
    ] = None
    description: Annotated[
        str | None, matches(r"[\t\n\r\x20-\x7e\xa1-\xff]{0,1000}", "at most 1,000 Latin-1 characters"), "Free text."
    ] = None
    max_session_duration: Annotated[int | None, between(3600, 43200), Default(3600), "In seconds."] = None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        yield from policy_problems(self.assume_role_policy, "assume_role_policy", "trust")

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        """The bulk read lacks the description and the session duration."""
        if self.max_session_duration or (wanted and wanted.description is None and not wanted.max_session_duration):
            return self
        item = None
        if cloud.importing or len(cloud.wanted(type(self))) > FEW:
            try:
                item = self.summaries(cloud).get(self.name)
            except Denied:
                item = None
        item = item or self.api(cloud).get_role(RoleName=self.name)["Role"]
        return self.replaced(
            description=item.get("Description"), max_session_duration=item.get("MaxSessionDuration", 3600)
        )

    def built_in(self) -> str:
        return "AWS manages this role" if (self.path or "").startswith(("/aws-service-role/", "/aws-reserved/")) else ""

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if "assume_role_policy" in changes and (size := policy_size(self.assume_role_policy)) > DEFAULT_TRUST_QUOTA:
            yield f"the trust policy has {size:,} characters, over the default quota of {DEFAULT_TRUST_QUOTA:,}"

    def check_delete(self, cloud: AwsCloud) -> None:
        from reconciler.tasks.iam.instance_profile import IAMInstanceProfile

        for name in (item["InstanceProfileName"] for item in self.raw.get("InstanceProfileList", ())):
            profile = cloud.by_output(IAMInstanceProfile, "name", name)
            if not (profile and profile.mark and profile.mark.owner == cloud.owner):
                cloud.run.warn(f"deleting {self.task_id} also takes it out of the instance profile {name}")

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["Role"]["Arn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api = self.api(cloud)
        self.write_boundary(cloud, changes)
        if "assume_role_policy" in changes:
            api.update_assume_role_policy(RoleName=self.name, PolicyDocument=policy_text(self.assume_role_policy))
        if changes.keys() & {"description", "max_session_duration"}:
            both = ["name", "description", "max_session_duration"]  # UpdateRole resets the one that is left out
            api.update_role(**actual.request(both) | self.request(both))

    def let_go(self, cloud: AwsCloud) -> None:
        api = self.api(cloud)
        for profile in api.pages("list_instance_profiles_for_role", "InstanceProfiles", RoleName=self.name):
            name = profile["InstanceProfileName"]
            api.remove_role_from_instance_profile(InstanceProfileName=name, RoleName=self.name)
