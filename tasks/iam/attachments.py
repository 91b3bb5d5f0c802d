"""Inline and attached policies in the file targets, whose shapes differ from ours and from each other's."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from reconciler.engine import Graph, Problem, ReconError
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.principal import Principal
from reconciler.tasks.iam.principal_policy import PrincipalPolicy
from reconciler.tasks.iam.role_policy import IAMRolePolicy
from reconciler.tasks.iam.user_policy import IAMUserPolicy


def _declared_policy(graph: Graph, arn: object) -> IAMPolicy | None:
    """The task behind a reference, or behind the literal ARN of a policy that the manifest declares."""
    named = (
        graph.tasks.get(f"IAMPolicy/{name.partition('/')[2]}") for _, name in IAMPolicy.provider.mentions(str(arn))
    )
    policy = graph.linked(arn, IAMPolicy) or next(named, None)
    return policy if isinstance(policy, IAMPolicy) else None


@terraform.render.register
def _blocks(task: PrincipalPolicy, module: Terraform) -> Iterator[Block]:
    noun = task.holder_kind.noun
    # Were attachments named after the task, moving one to another would detach it as well as attach it.
    holder = task.holder_kind.unchecked(name=task.task_id.partition("/")[2].rpartition("/")[0])
    if task.policy_document:
        yield Block.of(task)
    for arn in dict.fromkeys(task.external_policies or ()):
        policy = module.graph.linked(arn, IAMPolicy)
        live_policy: Any = policy and module.live.get(policy.task_id)

        def import_id(live: Any, arn: Any = live_policy.arn if live_policy else arn) -> str | None:
            return f"{live.holder}/{arn}" if arn in live.external_policies else None

        suffix = policy.name if policy else str(arn)
        attachment = {noun: task.holder, "policy_arn": arn}
        yield Block(f"aws_iam_{noun}_policy_attachment", attachment, suffix, import_id, holder)
    if task.settles_attachments(module.graph):
        arns = dict.fromkeys(arn for each in task.siblings(module.graph) for arn in each.external_policies or ())
        body = {f"{noun}_name": task.holder, "policy_arns": list(arns)}
        yield Block(f"aws_iam_{noun}_policy_attachments_exclusive", body, "", lambda live: live.holder, holder)


def _attachments(template: CloudFormation) -> dict[str, dict[str, set[str]]]:
    """CloudFormation has no attachment, so one end lists the other: by task id, what each must list.

    A policy of the same template does the listing, since its document may refer to its holder, unless the holder
    waits for that policy anyway.
    """
    graph = template.graph
    listings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for task in (each for each in (*graph.of_kind(IAMRolePolicy), *graph.of_kind(IAMUserPolicy)) if each.is_wanted):
        holder = graph.linked(task.holder, Principal)
        for arn in task.external_policies or ():
            policy = _declared_policy(graph, arn)
            if (
                policy
                and policy.is_wanted
                and not (holder and holder.is_wanted and policy.task_id in graph.closure([holder.task_id]))
            ):
                listings[policy.task_id][f"{task.holder_kind.noun.title()}s"].add(task.holder)
            elif holder:
                listings[holder.task_id]["ManagedPolicyArns"].add(str(arn))
    return listings


@cloudformation.render.register
def _listing_resources(task: Principal | IAMPolicy, template: CloudFormation) -> Iterator[Resource]:
    listings = template.shared(_attachments, lambda: _attachments(template)).get(task.task_id, {})
    yield Resource.of(task, **{name: sorted(listings[name]) for name in sorted(listings)})


@cloudformation.render.register
def _inline_resources(task: PrincipalPolicy, template: CloudFormation) -> Iterator[Resource]:
    if task.policy_document:
        yield Resource.of(task)
    if not template.holds(template.graph.linked(task.holder, Principal)):
        for index, arn in enumerate(task.external_policies or ()):
            if not template.holds(_declared_policy(template.graph, arn)):
                message = "CloudFormation can attach a policy only if the template creates it or its holder"
                remedy = "Declare one of them, or use another target."
                raise ReconError(Problem(message, remedy, ("external_policies", index)))
