from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Self

from reconciler.engine import Changes, Immutable, Link, Output, Separate, To, model
from reconciler.targets import cloudformation
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import IamEntity, iam_name
from reconciler.tasks.iam.role import IAMRole


@model
class IAMInstanceProfile(IamEntity):
    """Hands a role to EC2 instances."""

    types = (Cfn("AWS::IAM::InstanceProfile"), Tf("aws_iam_instance_profile"))
    noun = "instance_profile"
    arn_prefix = "instance-profile/"
    permissions = Permissions(
        sweep="ListInstanceProfiles ListInstanceProfileTags",
        read="GetRole GetInstanceProfile",
        write="CreateInstanceProfile DeleteInstanceProfile TagInstanceProfile UntagInstanceProfile"
        " AddRoleToInstanceProfile RemoveRoleFromInstanceProfile PassRole",
    )

    name: Annotated[
        str, Immutable, iam_name(128), Aws("InstanceProfileName"), Output(Cfn("Ref")), "Unique in the account."
    ]
    role: Annotated[
        Link | None,
        To(IAMRole, "name"),
        Separate,
        Api(None, decode=lambda roles: roles[0]["RoleName"] if roles else None, reply="Roles"),
        Cfn("Roles", lambda role: [role] if role else []),
        Tf("", lambda role: role or None),
        "The role that it holds. Empty: none.",
    ] = None
    tags: Annotated[
        Mapping[str, str] | None, Api(None), Cfn.refused("CloudFormation cannot tag an instance profile"), "Its tags."
    ] = None

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return cls.listed_with_tags(cloud, "list_instance_profiles", "InstanceProfiles")

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["InstanceProfile"]["Arn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        actual.let_go(cloud)
        if self.role:
            self.api(cloud).add_role_to_instance_profile(InstanceProfileName=self.name, RoleName=self.role)

    def delete(self, cloud: AwsCloud) -> None:
        self.let_go(cloud)
        super().delete(cloud)

    def let_go(self, cloud: AwsCloud) -> None:
        if self.role:
            self.api(cloud).remove_role_from_instance_profile(InstanceProfileName=self.name, RoleName=self.role)


@cloudformation.render.register
def _(profile: IAMInstanceProfile, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(profile.replaced(role=profile.role or ""))  # Roles is mandatory there
