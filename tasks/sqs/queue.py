import json
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Binding,
    Changes,
    Default,
    Graph,
    Immutable,
    Json,
    Link,
    Model,
    Output,
    Outputs,
    Problem,
    To,
    between,
    compared_as,
    matches,
    model,
)
from reconciler.engine.references import OPEN, Reference, compose, map_texts, parse
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.discovery import Discovered
from reconciler.tasks.policy import Policy, decoded_json, policy_problems, policy_text

_FIFO_ONLY = ("content_based_deduplication", "deduplication_scope", "fifo_throughput_limit")


def _number(name: str) -> Aws:
    """The API takes and gives every attribute as text."""
    return Aws(name, decode=int)


_FLAG = Api(decode=lambda text: text == "true")


def _import_id(queue: Any) -> str:
    """Terraform takes only the standard form of the URL, whatever endpoint gave it."""
    _, partition, _, region, account, name = queue.arn.split(":")
    return f"https://sqs.{region}.amazonaws.com{'.cn' if partition == 'aws-cn' else ''}/{account}/{name}"


@model
class DeadLetters(Model):
    """Where messages go that keep failing. Empty: nowhere."""

    queue: "Annotated[Link | None, To(SQSQueue, 'arn'), 'The queue that takes them.']" = None
    max_receive_count: Annotated[int | None, between(1, 1000), "How often a message is received first."] = None

    def validate(self) -> Iterator[Problem]:
        if (self.queue is None) != (self.max_receive_count is None):
            yield Problem("needs both queue and max_receive_count, or neither")

    def document(self) -> dict[str, Any] | None:
        return {"deadLetterTargetArn": self.queue, "maxReceiveCount": self.max_receive_count} if self.queue else None

    @classmethod
    def from_text(cls, text: str) -> Self:
        found = json.loads(text or "{}")
        return (
            cls(queue=found["deadLetterTargetArn"], max_receive_count=int(found["maxReceiveCount"])) if found else cls()
        )


@model
class SQSQueue(Discovered):
    """A queue. A name that ends in `.fifo` makes it first in, first out."""

    types = (Cfn("AWS::SQS::Queue"), Tf("aws_sqs_queue", _import_id))
    service = "sqs"
    permissions = Permissions(
        sweep="ListQueues ListQueueTags GetQueueAttributes tag:GetResources",
        read="GetQueueUrl",
        write="CreateQueue SetQueueAttributes TagQueue UntagQueue DeleteQueue",
    )

    name: Annotated[
        str, Immutable, matches(r"[\w-]{1,80}|[\w-]{1,75}\.fifo", "1 to 80 letters, digits, _ and -, or end in .fifo"),
        Api(None), Cfn("QueueName"), Output(Cfn("QueueName")), "Unique in the account and region.",
    ]  # fmt: skip
    message_retention_seconds: Annotated[
        int | None, between(60, 1209600), Default(345600), _number("MessageRetentionPeriod"),
        "How long a message is kept.",
    ] = None  # fmt: skip
    visibility_timeout_seconds: Annotated[
        int | None, between(0, 43200), Default(30), _number("VisibilityTimeout"),
        "How long a received message is hidden from other readers.",
    ] = None  # fmt: skip
    delay_seconds: Annotated[
        int | None, between(0, 900), Default(0), _number("DelaySeconds"), "How long a new message is hidden."
    ] = None
    receive_wait_time_seconds: Annotated[
        int | None, between(0, 20), Default(0), _number("ReceiveMessageWaitTimeSeconds"),
        "How long a read waits for a message.",
    ] = None  # fmt: skip
    max_message_size: Annotated[
        int | None, between(1024, 1048576), Default(1048576), _number("MaximumMessageSize"), "In bytes."
    ] = None
    policy: Annotated[
        Policy, Api("", lambda document: policy_text(document) if document else "", decoded_json), Cfn(None), Tf(None),
        Binding, "Who may use the queue. It may refer to the queue's own `arn`. Empty: none.",
    ] = None  # fmt: skip
    dead_letters: Annotated[
        DeadLetters | None,
        compared_as(DeadLetters.document),
        Default(DeadLetters()),
        Api("RedrivePolicy", lambda to: policy_text(to.document()) if to.queue else "", DeadLetters.from_text),
        Cfn("RedrivePolicy", DeadLetters.document),
        Tf("redrive_policy", lambda to: Json(to.document()) if to.queue else None),
        "Where messages go that keep failing.",
    ] = None
    sqs_managed_sse_enabled: Annotated[bool | None, Default(True), _FLAG, "Encrypt with SQS's own key."] = None
    kms_master_key_id: Annotated[
        str | None, Cfn("", lambda key: key or None), "Encrypt with this KMS key instead. Empty: none."
    ] = None
    kms_data_key_reuse_period_seconds: Annotated[
        int | None, between(60, 86400), Default(300), _number("KmsDataKeyReusePeriodSeconds"),
        "How long SQS goes without calling KMS.",
    ] = None  # fmt: skip
    content_based_deduplication: Annotated[
        bool | None, Default(False), _FLAG, "FIFO: messages with equal bodies are duplicates."
    ] = None
    deduplication_scope: Annotated[
        Literal["queue", "messageGroup"] | None, Default("queue"), "FIFO: where duplicates are looked for."
    ] = None
    fifo_throughput_limit: Annotated[
        Literal["perQueue", "perMessageGroupId"] | None, Default("perQueue"), "FIFO: what the quota applies to."
    ] = None

    arn = Output()
    url = Output(Cfn("Ref"))

    @property
    def is_fifo(self) -> bool:
        return self.name.endswith(".fifo")

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        yield from policy_problems(self.policy or None, "policy", "resource")
        for name in _FIFO_ONLY:
            if getattr(self, name) is not None and not self.is_fifo:
                yield Problem("is only for FIFO queues", "Remove it, or end the queue's name in .fifo.", (name,))
        if self.kms_data_key_reuse_period_seconds and not self.kms_master_key_id:
            yield Problem("has no effect without kms_master_key_id", path=("kms_data_key_reuse_period_seconds",))
        if self.kms_master_key_id and self.sqs_managed_sse_enabled is not None:
            yield Problem("cannot stand beside kms_master_key_id", "Remove one.", ("sqs_managed_sse_enabled",))
        if self.fifo_throughput_limit == "perMessageGroupId" and self.deduplication_scope != "messageGroup":
            yield Problem("needs `deduplication_scope: messageGroup`", path=("fifo_throughput_limit",))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        other = graph.linked(self.dead_letters and self.dead_letters.queue, SQSQueue)
        if other and other.is_fifo != self.is_fifo:
            yield Problem("must be a FIFO queue if, and only if, this one is", path=("dead_letters", "queue"))

    def prepared(self, spec: Spec) -> Self:
        """A reference to its own ARN would be a cycle on every target, so the ARN is spelt out."""
        own = Reference(self.task_id, "arn")
        partition, region, account = (Reference("aws", name) for name in ("partition", "region", "account_id"))

        def spelt_out(text: str) -> str:
            try:
                arn = ["arn:", partition, ":sqs:", region, ":", account, ":", *parse(self.name)]
                return compose(each for part in parse(text) for each in (arn if part == own else [part]))
            except ValueError:
                return text  # the malformed reference is reported by itself

        return (
            super().prepared(spec).replaced(policy=map_texts(self.policy, lambda t: spelt_out(t) if OPEN in t else t))
        )

    def aliases(self) -> Iterable[Hashable]:
        yield "sqs", self.name

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"arn": cloud.arn("sqs", self.name)}

    # Reading

    @classmethod
    def listing(cls, cloud: AwsCloud) -> Mapping[str, str]:
        def read() -> Mapping[str, str]:
            # Without MaxResults, the listing stops at 1,000 and gives no token.
            return {
                url.rpartition("/")[2]: url for url in cls.api(cloud).pages("list_queues", "QueueUrls", MaxResults=1000)
            }

        return cloud.shared("queue urls", read)

    @classmethod
    def _url(cls, cloud: AwsCloud, name: str) -> str | None:
        url: str | None = cls.api(cloud).optional("get_queue_url", QueueName=name).get("QueueUrl")
        return url

    @classmethod
    def fetch(cls, cloud: AwsCloud, locator: str) -> Self | None:
        url = cls.from_listing(cloud, locator) or cls._url(cloud, locator)
        if not (url and (tagged := cls.api(cloud).optional("list_queue_tags", QueueUrl=url))):
            return None
        return cls.from_reply({}, {"arn": cloud.arn("sqs", locator), "url": url}, tagged.get("Tags", {}), name=locator)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        if wanted and not wanted.request():
            return self
        return self.replaced(**Api.values(type(self), {"RedrivePolicy": "", **self._live_attributes(cloud)}))

    def _live_attributes(self, cloud: AwsCloud) -> Any:
        return self.api(cloud).get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"]).get("Attributes", {})

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        """What is no queue of this account and region is left for the service to judge."""
        name = text.removeprefix(cloud.arn("sqs", ""))
        return name == text or bool(cloud.shared(("exists", text), lambda: cls._url(cloud, name)))

    def check_delete(self, cloud: AwsCloud) -> None:
        if count := int(self._live_attributes(cloud).get("ApproximateNumberOfMessages", 0)):
            cloud.run.warn(f"deleting {self.task_id} also deletes its messages, about {count}")

    # Writing

    def _attributes(self) -> dict[str, str]:
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in self.request().items()}

    def create(self, cloud: AwsCloud) -> Self:
        self.require_unused(self._url(cloud, self.name))
        attributes = {name: value for name, value in self._attributes().items() if value}
        attributes |= {"FifoQueue": "true"} if self.is_fifo else {}
        reply = self.api(cloud).named_create(
            "create_queue", QueueName=self.name, Attributes=attributes, tags=self.all_tags()
        )
        return self.created(url=reply["QueueUrl"], **self.predict(cloud))

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.api(cloud).set_queue_attributes(QueueUrl=actual.url, Attributes=self._attributes())

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        if put:
            self.api(cloud).tag_queue(QueueUrl=actual.url, Tags=put)
        else:
            self.api(cloud).untag_queue(QueueUrl=actual.url, TagKeys=list(remove))

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_queue(QueueUrl=self.url)
        if cloud.run.options.replace:
            cloud.wait(f"the queue {self.name} to go", lambda: not self._url(cloud, self.name))
