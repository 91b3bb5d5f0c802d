import json

from support.contract import Example
from support.policies import role, trust


def template(*queues, **sections):
    """moto keeps a stack's first outputs through a change set, so these have none."""
    properties = {"DelaySeconds": {"Ref": "Delay"}} if sections else {}
    resources = {
        name: {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": f"stack-{name.lower()}", **properties}}
        for name in queues
    }
    return {**sections, "Resources": resources}


DELAY = {"Parameters": {"Delay": {"Type": "Number", "Default": 0}}}
ROLES = [
    {**role(name), "assume_role_policy": trust("cloudformation.amazonaws.com")}
    for name in ("stack-deployer", "stack-other-deployer")
]
NESTED_REFUSES = ("role_arn", "on_failure", "enable_termination_protection")

EXAMPLES = [
    Example(
        {
            "kind": "Stack",
            "name": "stack-jobs",
            "template": template("Jobs"),
            "role_arn": "stack-deployer",
            "on_failure": "DELETE",
            "timeout_in_minutes": 5,
            "enable_termination_protection": True,
            "tags": {"cost": "1", "dropped": "soon"},
        },
        given=ROLES,
        changes={
            "tags": {"cost": "2"},
            "role_arn": "stack-other-deployer",
            "template": template("Jobs", "Retries"),
            "enable_termination_protection": False,
        },
        drift=lambda aws, live: aws.client("cloudformation").update_stack(
            StackName=live.name, TemplateBody=json.dumps(template("Jobs")), RoleARN=live.role_arn
        ),
        unemulated={"enable_termination_protection": "moto has no UpdateTerminationProtection"},
        refused={"cloudformation": NESTED_REFUSES, "terraform": ("enable_termination_protection",)},
    ),
    Example(
        {
            "kind": "Stack",
            "name": "stack-mail",
            "template": template(
                "Mail", Parameters={**DELAY["Parameters"], "Tier": {"Type": "String", "Default": "a"}}
            ),
            "parameters": {"Delay": 5},
            "keep_parameters": ["Tier"],
            "capabilities": ["CAPABILITY_IAM"],
            "disable_rollback": True,
        },
        changes={"parameters": {"Delay": 10}},
        not_by_terraform="its import reads no parameters, and moto returns no capabilities, so both show as changes",
        refused={"cloudformation": ("disable_rollback", "keep_parameters"), "terraform": ("keep_parameters",)},
    ),
]
