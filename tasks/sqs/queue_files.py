"""A queue in the file targets."""

from collections.abc import Iterator
from typing import Any

from reconciler.engine import Json
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.sqs.queue import SQSQueue


@terraform.render.register
def _blocks(queue: SQSQueue, module: Terraform) -> Iterator[Block]:
    # Terraform waits until it reads back what it sent, so it must send the version that SQS would fill in.
    policy = (
        Json({"Version": "2008-10-17", **queue.policy}) if isinstance(queue.policy, dict) and queue.policy else None
    )
    own_key = {"sqs_managed_sse_enabled": None} if queue.kms_master_key_id else {}  # it refuses both side by side
    live: Any = module.live.get(queue.task_id)
    size = queue.max_message_size or (live and live.max_message_size)  # its default is not the service's
    yield Block.of(queue, fifo_queue=queue.is_fifo or None, policy=policy, max_message_size=size, **own_key)


@terraform.lookup.register
def _lookup(queue: SQSQueue, module: Terraform) -> Block:
    return Block(Tf.type_of(queue), {"name": queue.name})


@cloudformation.render.register
def _resources(queue: SQSQueue, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(queue, FifoQueue=queue.is_fifo or None)
    if queue.policy:
        properties = {"Queues": [queue.ref("url")], "PolicyDocument": Json(queue.policy)}
        yield Resource("AWS::SQS::QueuePolicy", properties, "policy")
