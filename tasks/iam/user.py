from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Self

from reconciler.engine import Changes, Immutable, Link, Model, Output, Problem, Separate, To, Unordered, model
from reconciler.errors import raise_any
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.iam.entity import iam_name
from reconciler.tasks.iam.key_record import PREFIX as KEY_RECORD
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.principal import Principal
from reconciler.tasks.policy import Policy, policy_problems, policy_size, size_problems
from reconciler.tasks.policy_meaning import same_meaning, widening

MAX_INLINE_SIZE = 2048


@model
class InlinePolicy(Model):
    """A policy that is part of a user."""

    name: Annotated[str, iam_name(128), Cfn("PolicyName"), "Unique within the user."]
    policy_document: Annotated[Policy, "What it allows and denies."]

    def validate(self) -> Iterator[Problem]:
        return policy_problems(self.policy_document, "policy_document", "identity")


@model
class IAMUser(Principal):
    """An IAM user."""

    types = (Cfn("AWS::IAM::User"), Tf("aws_iam_user"))
    noun = "user"
    arn_prefix = "user/"
    permissions = Permissions(
        sweep="GetAccountAuthorizationDetails",
        read="GetUser ListUserPolicies GetUserPolicy ListAttachedUserPolicies GetPolicy",
        write="CreateUser UpdateUser DeleteUser TagUser UntagUser PutUserPermissionsBoundary"
        " DeleteUserPermissionsBoundary PutUserPolicy DeleteUserPolicy AttachUserPolicy DetachUserPolicy"
        " ListGroupsForUser RemoveUserFromGroup DeleteLoginProfile",
    )

    name: Annotated[str, Immutable, iam_name(64), Aws("UserName"), Output(Cfn("Ref")), "Unique in the account."]
    inline_policies: Annotated[
        Sequence[InlinePolicy] | None, Unordered, Separate, Api(None), Cfn("Policies"), Tf(None), "All that it has."
    ] = None
    external_policies: Annotated[
        Sequence[Link] | None, To(IAMPolicy, "arn"), Unordered, Separate, Api(None), Cfn(None), Tf(None),
        "All the managed policies that are attached to it.",
    ] = None  # fmt: skip

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        yield from self._size_problems(declared=True)
        if len(self._documents()) != len(self.inline_policies or ()):
            yield Problem("has two policies of one name", path=("inline_policies",))

    def _documents(self) -> dict[str, object]:
        return {policy.name: policy.policy_document for policy in self.inline_policies or ()}

    def _size_problems(self, declared: bool) -> Iterator[Problem]:
        total = sum(policy_size(document, declared) for document in self._documents().values())
        return size_problems(total, MAX_INLINE_SIZE, "come to", ("inline_policies",))

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for item in cls.details(cloud):
            user = cls.from_reply(item, {"arn": item["Arn"]})
            inline = [InlinePolicy(name=name, policy_document=document) for name, document in user.inline().items()]
            yield user.replaced(inline_policies=inline, external_policies=user.attached())

    def completed_by(self, actual: Self) -> Self:
        """Terraform would otherwise take off the tags that say which access key is whose."""
        records = {tag["Key"]: tag["Value"] for tag in actual.raw.get("Tags", ()) if tag["Key"].startswith(KEY_RECORD)}
        completed = super().completed_by(actual)
        return completed.replaced(tags={**(completed.tags or {}), **records})

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        raise_any(self._size_problems(declared=False))
        super().check_changes(actual, changes)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        yield from super().widens(actual, changes)
        before = actual._documents() if actual else {}
        for name, document in self._documents().items():
            yield from widening(before.get(name), document)
        attached = (actual and actual.external_policies) or ()
        yield from (f"attaches {arn}" for arn in self.external_policies or () if arn not in attached)

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(arn=self.create_call(cloud)["User"]["Arn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.write_boundary(cloud, changes)
        if "inline_policies" in changes:
            before, after = actual._documents(), self._documents()
            # Shrink before growing, so that the sum fits at every moment.
            for name in sorted(before | after, key=lambda n: policy_size(after.get(n)) - policy_size(before.get(n))):
                if not same_meaning(after.get(name, {}), before.get(name, {})):
                    self.write_inline(cloud, name, after.get(name))
        if "external_policies" in changes:
            self.write_attachments(cloud, actual.external_policies or (), self.external_policies or ())

    def delete(self, cloud: AwsCloud) -> None:
        for name in self._documents():
            self.write_inline(cloud, name, None)
        self.write_attachments(cloud, self.external_policies or (), ())
        super().delete(cloud)

    def let_go(self, cloud: AwsCloud) -> None:
        api = self.api(cloud)
        for group in api.pages("list_groups_for_user", "Groups", UserName=self.name):
            api.remove_user_from_group(GroupName=group["GroupName"], UserName=self.name)
        api.delete_login_profile(UserName=self.name)
