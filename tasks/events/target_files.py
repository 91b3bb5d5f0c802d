"""Targets in the file targets. Terraform names their rule by bus and name; CloudFormation lists them in it."""

from collections.abc import Iterator

from reconciler.engine import Problem, ReconError, has_references
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform
from reconciler.tasks.events.rule import EventBridgeRule, bus_and_name
from reconciler.tasks.events.target import EventBridgeTarget


@terraform.render.register
def _target_blocks(target: EventBridgeTarget, module: Terraform) -> Iterator[Block]:
    if rule := module.graph.linked(target.rule, EventBridgeRule):
        bus, name = rule.event_bus, rule.ref("name") if rule.is_wanted else rule.name
    elif ":rule/" in str(target.rule) or not has_references(target.rule):
        bus, name = bus_and_name(str(target.rule))
    else:
        raise ReconError(Problem("Terraform needs the rule's name", "Name a task, or write the ARN out.", ("rule",)))
    yield Block.of(target, rule=name, event_bus_name=bus)


@cloudformation.render.register
def _target_resources(target: EventBridgeTarget, template: CloudFormation) -> Iterator[Resource]:
    if not template.holds(template.graph.linked(target.rule, EventBridgeRule)):
        message = "CloudFormation can add a target only to a rule that the same template creates"
        raise ReconError(Problem(message, "Declare the rule, or use another target.", ("rule",)))
    return iter(())


@cloudformation.render.register
def _rule_resources(rule: EventBridgeRule, template: CloudFormation) -> Iterator[Resource]:
    targets = [task for task in template.graph.linking(EventBridgeTarget, "rule", rule) if task.is_wanted]
    yield Resource.of(rule, Targets=[Cfn.render(task) for task in sorted(targets, key=lambda t: t.name)] or None)
