from typing import Annotated, Self

from reconciler.engine import Changes, Immutable, Output, model
from reconciler.engine.marks import DIRECT
from reconciler.errors import ReconError
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import iam_name
from reconciler.tasks.iam.key_record import PREFIX as KEY_RECORD
from reconciler.tasks.iam.key_record import KeyRecord
from reconciler.tasks.iam.principal import Principal


@model
class IAMUser(Principal):
    """An IAM user. Its permissions are IAMUserPolicy tasks."""

    types = (Cfn("AWS::IAM::User"), Tf("aws_iam_user"))
    noun = "user"
    arn_prefix = "user/"
    permissions = Permissions(
        sweep="GetAccountAuthorizationDetails",
        read="GetUser ListUserPolicies GetUserPolicy ListAttachedUserPolicies GetPolicy ListAccessKeys ListMFADevices",
        write="CreateUser DeleteUser TagUser UntagUser PutUserPermissionsBoundary DeleteUserPermissionsBoundary"
        " ListGroupsForUser RemoveUserFromGroup DeleteLoginProfile",
    )

    name: Annotated[str, Immutable, iam_name(64), Aws("UserName"), Output(Cfn("Ref")), "Unique in the account."]

    def completed_by(self, actual: Self) -> Self:
        """Terraform would otherwise take off the tags that say which access key is whose."""
        records = {tag["Key"]: tag["Value"] for tag in actual.raw.get("Tags", ()) if tag["Key"].startswith(KEY_RECORD)}
        completed = super().completed_by(actual)
        return completed.replaced(tags={**(completed.tags or {}), **records})

    def check_delete(self, cloud: AwsCloud) -> None:
        """IAM would refuse only at the last call, when the user had lost its policies and its password."""
        api, records = self.api(cloud), KeyRecord.all_in(self.raw.get("Tags", ())).values()
        ours = [record for record in records if record.owner == cloud.owner]
        keys = api.pages("list_access_keys", "AccessKeyMetadata", UserName=self.name)
        recorded = [record.key_among(keys, records) for record in ours]
        held = [f"the access key {key['AccessKeyId']}" for key in keys if key not in recorded]
        if self.mark and self.mark.target != DIRECT:
            held = []  # the file targets' keys have no record
        held += ["an MFA device"] if api.pages("list_mfa_devices", "MFADevices", UserName=self.name) else []
        if held:
            raise ReconError(f"cannot be deleted while it has {' and '.join(held)}", remedy="Remove that first.")

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["User"]["Arn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.write_boundary(cloud, changes)

    def let_go(self, cloud: AwsCloud) -> None:
        api = self.api(cloud)
        for group in api.pages("list_groups_for_user", "Groups", UserName=self.name):
            api.remove_user_from_group(GroupName=group["GroupName"], UserName=self.name)
        api.delete_login_profile(UserName=self.name)
