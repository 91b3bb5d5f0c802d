"""SQS kinds."""

from reconciler.tasks.sqs import queue_files as queue_files  # registers its renderers
from reconciler.tasks.sqs.queue import DeadLetters, SQSQueue

__all__ = ["DeadLetters", "SQSQueue"]
