from support.contract import Example
from support.policies import allow

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}


def senders(service):
    return allow("sqs:SendMessage", "${{ SQSQueue/sqs-work.arn }}", Principal={"Service": service})


EXAMPLES = [
    Example(
        {
            "kind": "SQSQueue",
            "name": "sqs-work",
            "message_retention_seconds": 300,
            "visibility_timeout_seconds": 60,
            "delay_seconds": 5,
            "receive_wait_time_seconds": 10,
            "max_message_size": 2048,
            "policy": senders("events.amazonaws.com"),
            "dead_letters": {"queue": "sqs-failed", "max_receive_count": 3},
            "sqs_managed_sse_enabled": True,
            "tags": TAGS,
        },
        given=[{"kind": "SQSQueue", "name": "sqs-failed"}],
        changes={
            "message_retention_seconds": 600,
            "visibility_timeout_seconds": 0,
            "delay_seconds": 0,
            "receive_wait_time_seconds": 20,
            "max_message_size": 4096,
            "policy": senders("sns.amazonaws.com"),
            "dead_letters": {},
            "sqs_managed_sse_enabled": False,
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("sqs").set_queue_attributes(QueueUrl=live.url, Attributes={"Policy": ""}),
    ),
    Example(
        {
            "kind": "SQSQueue",
            "name": "sqs-orders.fifo",
            "content_based_deduplication": True,
            "deduplication_scope": "messageGroup",
            "fifo_throughput_limit": "perMessageGroupId",
            "kms_master_key_id": "alias/aws/sqs",
            "kms_data_key_reuse_period_seconds": 600,
        },
        changes={
            "content_based_deduplication": False,
            "fifo_throughput_limit": "perQueue",
            "deduplication_scope": "queue",
            "kms_master_key_id": "alias/orders",
            "kms_data_key_reuse_period_seconds": 900,
        },
    ),
]
