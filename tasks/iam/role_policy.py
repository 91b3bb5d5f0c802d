from typing import Annotated

from reconciler.engine import Link, To, model
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.principal_policy import PrincipalPolicy, inline_import_id
from reconciler.tasks.iam.role import IAMRole


@model
class IAMRolePolicy(PrincipalPolicy):
    """A role's inline policy, its attached policies, or both.

    On a role of ours, the `external_policies` of all its tasks together are exact.
    """

    types = (Cfn("AWS::IAM::Policy"), Tf("aws_iam_role_policy", inline_import_id))
    holder_kind = IAMRole
    max_inline_size = 10240
    permissions = Permissions(
        sweep=IAMRole.permissions.sweep,
        read=IAMRole.permissions.read,
        write="PutRolePolicy DeleteRolePolicy AttachRolePolicy DetachRolePolicy",
    )

    role: Annotated[Link, To(IAMRole, "name", parent=True), Cfn("Roles", lambda one: [one]), "Whose policy it is."]
