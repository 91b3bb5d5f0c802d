"""Inline and attached policies in the file targets, whose shapes differ from ours and from each other's."""

from collections.abc import Iterator
from typing import Any

from reconciler.engine import Graph, Json, Problem, ReconError
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.role import IAMRole
from reconciler.tasks.iam.role_policy import IAMRolePolicy
from reconciler.tasks.iam.user import IAMUser


def _declared_policy(graph: Graph, arn: object) -> IAMPolicy | None:
    """The task behind a reference, or behind the literal ARN of a policy that the manifest declares."""
    named = (
        graph.tasks.get(f"IAMPolicy/{name.partition('/')[2]}") for _, name in IAMPolicy.provider.mentions(str(arn))
    )
    policy = graph.linked(arn, IAMPolicy) or next(named, None)
    return policy if isinstance(policy, IAMPolicy) else None


def _attachment_blocks(task: IAMRolePolicy | IAMUser, noun: str, holder: Any, module: Terraform) -> Iterator[Block]:
    for arn in dict.fromkeys(task.external_policies or ()):
        policy = module.graph.linked(arn, IAMPolicy)
        live_policy = policy and module.live.get(policy.task_id)

        def import_id(live: Any, arn: Any = live_policy.arn if live_policy else arn) -> str | None:  # type: ignore[attr-defined]
            return f"{getattr(live, 'role', live.name)}/{arn}" if arn in live.external_policies else None

        suffix = policy.name if policy else str(arn)
        yield Block(f"aws_iam_{noun}_policy_attachment", {noun: holder, "policy_arn": arn}, suffix, import_id)


@terraform.render.register
def _role_policy_blocks(task: IAMRolePolicy, module: Terraform) -> Iterator[Block]:
    if task.policy_document:
        yield Block.of(task)
    yield from _attachment_blocks(task, "role", task.role, module)
    if task.settles_attachments(module.graph):
        arns = dict.fromkeys(arn for each in task.siblings(module.graph) for arn in each.external_policies or ())
        body = {"role_name": task.role, "policy_arns": list(arns)}
        yield Block("aws_iam_role_policy_attachments_exclusive", body, import_id=lambda live: live.role)


@terraform.render.register
def _user_blocks(user: IAMUser, module: Terraform) -> Iterator[Block]:
    yield Block.of(user)
    yield from _attachment_blocks(user, "user", user.ref("name"), module)
    for policy in user.inline_policies or ():

        def import_id(live: IAMUser, name: str = policy.name) -> str | None:
            return f"{live.name}:{name}" if name in live.inline() else None

        body = {"user": user.ref("name"), "name": policy.name, "policy": Json(policy.policy_document)}
        yield Block("aws_iam_user_policy", body, policy.name, import_id)


# CloudFormation has no attachment: either the role lists the policy, or the policy lists the role. A policy of the
# same template does the listing, because its document may refer to the role.


@cloudformation.render.register
def _role_policy_resources(task: IAMRolePolicy, template: CloudFormation) -> Iterator[Resource]:
    if task.policy_document:
        yield Resource.of(task)
    if not template.holds(template.graph.linked(task.role, IAMRole)):
        for index, arn in enumerate(task.external_policies or ()):
            if not template.holds(_declared_policy(template.graph, arn)):
                message = "CloudFormation can attach a policy only if the same template creates the role or the policy"
                raise ReconError(
                    Problem(message, "Declare one of them, or use another target.", ("external_policies", index))
                )


@cloudformation.render.register
def _role_resources(role: IAMRole, template: CloudFormation) -> Iterator[Resource]:
    children = [task for task in template.graph.linking(IAMRolePolicy, "role", role) if task.is_wanted]
    arns = {str(arn) for task in children for arn in task.external_policies or ()}
    listed = sorted(arn for arn in arns if not template.holds(_declared_policy(template.graph, arn)))
    yield Resource.of(role, ManagedPolicyArns=listed or None)


@cloudformation.render.register
def _policy_resources(policy: IAMPolicy, template: CloudFormation) -> Iterator[Resource]:
    def roles_by_policy() -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for task in template.graph.of_kind(IAMRolePolicy):
            for arn in task.external_policies or () if task.is_wanted else ():
                if declared := _declared_policy(template.graph, arn):
                    found.setdefault(declared.task_id, set()).add(str(task.role))
        return found

    yield Resource.of(policy, Roles=sorted(template.shared(IAMPolicy, roles_by_policy).get(policy.task_id, ())) or None)


@cloudformation.render.register
def _user_resources(user: IAMUser, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(user, ManagedPolicyArns=list(dict.fromkeys(user.external_policies or ())) or None)
