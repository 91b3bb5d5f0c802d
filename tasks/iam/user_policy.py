from typing import Annotated

from reconciler.engine import Link, To, model
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.principal_policy import PrincipalPolicy, inline_import_id
from reconciler.tasks.iam.user import IAMUser


@model
class IAMUserPolicy(PrincipalPolicy):
    """A user's inline policy, its attached policies, or both.

    On a user of ours, the `external_policies` of all its tasks together are exact.
    """

    types = (Cfn("AWS::IAM::Policy"), Tf("aws_iam_user_policy", inline_import_id))
    holder_kind = IAMUser
    max_inline_size = 2048
    permissions = Permissions(
        sweep=IAMUser.permissions.sweep,
        read=IAMUser.permissions.read,
        write="PutUserPolicy DeleteUserPolicy AttachUserPolicy DetachUserPolicy",
    )

    user: Annotated[Link, To(IAMUser, "name", parent=True), Cfn("Users", lambda one: [one]), "Whose policy it is."]
