"""IAM kinds."""

from reconciler.tasks.iam import attachments as attachments  # registers its renderers
from reconciler.tasks.iam.access_key import IAMAccessKey
from reconciler.tasks.iam.instance_profile import IAMInstanceProfile
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.oidc_provider import IAMOIDCProvider
from reconciler.tasks.iam.role import IAMRole
from reconciler.tasks.iam.role_policy import IAMRolePolicy
from reconciler.tasks.iam.user import IAMUser
from reconciler.tasks.iam.user_policy import IAMUserPolicy

__all__ = [
    "IAMAccessKey", "IAMInstanceProfile", "IAMOIDCProvider", "IAMPolicy", "IAMRole", "IAMRolePolicy", "IAMUser",
    "IAMUserPolicy",
]  # fmt: skip
