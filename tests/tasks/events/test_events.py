import json
from collections import Counter

import pytest

from reconciler import ApplyError, ReconError
from support.cfn_lint import lint_template
from support.contract import deployment_of
from support.policies import allow, role

RULE = {"kind": "EventBridgeRule", "name": "spot", "event_pattern": {"source": ["aws.ec2"]}}
FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:handler"


@pytest.fixture
def shop(aws, tmp_path):
    return lambda *tasks: deployment_of(tmp_path, list(tasks))


def target(name, arn=FUNCTION):
    return {"kind": "EventBridgeTarget", "name": name, "rule": "spot", "arn": arn}


def termination_queue():
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": "${{ SQSQueue/nth.arn }}",
        "Condition": {"ArnEquals": {"aws:SourceArn": "${{ EventBridgeRule/spot.arn }}"}},
    }
    return [{"kind": "SQSQueue", "name": "nth", "policy": {"Statement": [statement]}}, RULE, target("nth", "nth")]


def test_a_queue_policy_names_its_own_queue_and_the_rule_that_feeds_it(aws, shop):
    shop(*termination_queue()).apply(lock=False)
    assert shop(*termination_queue()).plan().changes == []

    sqs = aws.client("sqs")
    url = sqs.get_queue_url(QueueName="nth")["QueueUrl"]
    live = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert json.loads(live["Policy"])["Statement"][0]["Resource"] == live["QueueArn"]


def test_that_makes_no_cycle_in_cloudformation(tmp_path):
    (template,) = deployment_of(tmp_path, termination_queue()).render("cloudformation", tmp_path)
    assert [finding for finding in lint_template(template) if "E3004" in str(finding)] == []


def test_an_update_keeps_what_is_not_declared(aws, shop):
    shop({**RULE, "description": "kept", "enabled": False}, target("a")).apply(lock=False)
    events = aws.client("events")
    events.put_targets(
        Rule="spot", Targets=[{"Id": "a", "Arn": FUNCTION, "HttpParameters": {"PathParameterValues": ["x"]}}]
    )
    shop({**RULE, "event_pattern": {"account": [123456789012]}}, {**target("a"), "input": "1"}).apply(lock=False)

    rule, (live,) = events.describe_rule(Name="spot"), events.list_targets_by_rule(Rule="spot")["Targets"]
    assert (rule["Description"], rule["State"]) == ("kept", "DISABLED")
    assert json.loads(rule["EventPattern"]) == {"account": ["123456789012"]}
    assert (live["Input"], live["HttpParameters"]) == ("1", {"PathParameterValues": ["x"]})


def test_a_failure_inside_a_200_fails_the_apply(aws, shop):
    failure = {"TargetId": "a", "ErrorCode": "ValidationException", "ErrorMessage": "no such thing"}
    aws.wire.reply("events:PutTargets", json.dumps({"FailedEntryCount": 1, "FailedEntries": [failure]}))
    with pytest.raises(ApplyError, match="no such thing"):
        shop(RULE, target("a")).apply(lock=False)


def test_a_full_rule_makes_room_first(aws, shop):
    shop(RULE, *map(target, "abcde")).apply(lock=False)
    with pytest.raises(ReconError, match="would have 6 targets"):
        shop(RULE, *map(target, "abcdf")).plan()

    aws.wire.clear()
    shop(RULE, *map(target, "abcdf")).apply(prune=True, lock=False)
    assert aws.wire.writes == ["events:RemoveTargets", "events:PutTargets"]


def test_a_rule_on_another_bus(aws, shop):
    tasks = {**RULE, "event_bus": "orders"}, target("a")
    with pytest.raises(ReconError, match="no event bus called orders"):
        shop(*tasks).plan()
    aws.client("events").create_event_bus(Name="orders")
    shop(*tasks).apply(lock=False)
    assert shop(*tasks).plan().changes == []

    shop().apply(destroy=True, lock=False)
    assert aws.client("events").list_rules(EventBusName="orders")["Rules"] == []


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({**RULE, "event_pattern": {"source": "aws.ec2"}}, "source must be a list"),
        ({**RULE, "schedule_expression": "rate(1 hours)"}, "rate.1 hour"),
        ({**RULE, "schedule_expression": "cron(0 3 * * * *)"}, "one day being"),
        ({"kind": "SQSQueue", "name": "q", "kms_data_key_reuse_period_seconds": 60}, "has no effect without"),
        ({"kind": "SQSQueue", "name": "q", "content_based_deduplication": True}, "only for FIFO"),
    ],
)
def test_what_would_fail_or_do_nothing_is_refused_offline(tmp_path, task, message):
    with pytest.raises(ReconError, match=message):
        deployment_of(tmp_path, [task]).graph()


def test_a_queue_waits_for_a_new_principal_and_for_no_other(aws, shop):
    def queue(principal):
        policy = allow("sqs:SendMessage", "${{ EventBridgeRule/spot.arn }}", Principal={"AWS": principal})
        return {"kind": "SQSQueue", "name": "work", "policy": policy}

    refusal = "sqs:CreateQueue", "InvalidAttributeValue", "Invalid value for the parameter Policy."
    aws.wire.fail(*refusal)
    with pytest.raises(ApplyError, match="parameter Policy"):
        shop(RULE, queue("arn:aws:iam::123456789012:role/typo")).apply(lock=False)

    aws.wire.fail(*refusal)
    shop(RULE, role("new"), queue("${{ IAMRole/new.arn }}")).apply(lock=False)
    assert len(aws.client("sqs").list_queues()["QueueUrls"]) == 1


def test_a_rule_is_deleted_although_its_targets_linger(aws, shop):
    shop(RULE, target("a")).apply(lock=False)
    aws.wire.fail("events:DeleteRule", "ValidationException", "Rule can't be deleted since it has targets.")
    shop(RULE).apply(destroy=True, lock=False)
    assert aws.client("events").list_rules()["Rules"] == []


def test_a_target_must_be_in_its_rules_region(tmp_path):
    far = {**RULE, "region": "eu-west-2"}
    with pytest.raises(ReconError, match="EventBridgeRule/spot is in eu-west-2, not in us-east-1"):
        deployment_of(tmp_path, [far, target("a")]).graph()
    deployment_of(tmp_path, [far, {**target("a"), "region": "eu-west-2"}]).graph()


def test_a_plan_reads_of_a_queue_only_what_is_declared(aws, shop):
    queues = [{"kind": "SQSQueue", "name": name} for name in "abc"]
    queues[0]["delay_seconds"] = 5
    shop(*queues).apply(lock=False)
    aws.wire.clear()
    assert shop(*queues).plan().changes == []
    reads = Counter(name for name in aws.wire.calls if name.startswith("sqs:"))
    assert reads == {"sqs:ListQueues": 1, "sqs:ListQueueTags": 3, "sqs:GetQueueAttributes": 1}


def test_deleting_a_queue_warns_of_its_messages(aws, shop):
    queue, sqs = {"kind": "SQSQueue", "name": "work"}, aws.client("sqs")
    shop(queue).apply(lock=False)
    sqs.send_message(QueueUrl=sqs.get_queue_url(QueueName="work")["QueueUrl"], MessageBody="unread")
    assert "its messages, about 1" in str(shop(queue).plan(destroy=True).warnings)
