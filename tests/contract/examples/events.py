from support.contract import Example
from support.policies import role

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}
ROLE = role("events-caller")
RULE = {"kind": "EventBridgeRule", "name": "events-hourly", "schedule_expression": "rate(1 hour)"}
QUEUES = [{"kind": "SQSQueue", "name": name} for name in ("events-inbox.fifo", "events-failed")]
FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:handler"


def target(name, **fields):
    return {"kind": "EventBridgeTarget", "name": name, "rule": "events-hourly", "arn": FUNCTION, **fields}


EXAMPLES = [
    Example(
        {
            "kind": "EventBridgeRule",
            "name": "events-spot",
            "event_bus": "default",
            "event_pattern": {"source": ["aws.ec2"], "detail": {"size": [{"numeric": [">", 0]}]}},
            "schedule_expression": "rate(5 minutes)",
            "enabled": False,
            "description": "Spot warnings",
            "role": "events-caller",
            "tags": TAGS,
        },
        given=[ROLE],
        changes={
            "event_pattern": '{"source": ["aws.health"]}',
            "schedule_expression": "",
            "enabled": True,
            "description": "Health",
            "role": "",
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("events").disable_rule(Name=live.name),
    ),
    Example(
        target(
            "inbox",
            arn="events-inbox.fifo",
            role="events-caller",
            message_group_id="all",
            dead_letter_queue="events-failed",
            maximum_retry_attempts=3,
            maximum_event_age_seconds=3600,
            input='{"tick": true}',
        ),
        given=[RULE, ROLE, *QUEUES],
        changes={
            "message_group_id": "ticks",
            "arn": FUNCTION,
            "role": "",
            "dead_letter_queue": "",
            "maximum_retry_attempts": 0,
            "maximum_event_age_seconds": 60,
            "input": "",
        },
        drift=lambda aws, live: aws.client("events").remove_targets(Rule="events-hourly", Ids=[live.name]),
    ),
    Example(
        target("shaped", input_transformer={"paths": {"at": "$.time"}, "template": '"At <at>"'}),
        given=[RULE],
        changes={"input_transformer": {"paths": {"id": "$.id"}, "template": '"<id>"'}},
    ),
    Example(target("part", input_path="$.detail"), given=[RULE], changes={"input_path": "$.time"}),
]
