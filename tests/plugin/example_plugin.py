"""A package outside recon that adds one kind and one target."""

from typing import Annotated

from attrs import frozen

from reconciler.engine import FileTarget, Immutable, Output
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions, Tagged


@frozen(kw_only=True)
class Topic(Tagged):
    """An SNS topic."""

    types = (Cfn("AWS::SNS::Topic"), Tf("aws_sns_topic", lambda live: live.arn))
    service = "sns"
    permissions = Permissions("ListTopics ListTagsForResource", "", "CreateTopic DeleteTopic TagResource UntagResource")

    name: Annotated[str, Immutable, Cfn("TopicName"), "Unique in the region."]
    arn = Output(Cfn("Ref"))

    @classmethod
    def read(cls, cloud):
        for item in cls.api(cloud).pages("list_topics", "Topics"):
            arn = item["TopicArn"]
            tags = cls.api(cloud).list_tags_for_resource(ResourceArn=arn)["Tags"]
            yield cls.from_reply(item, {"arn": arn}, tags, name=arn.rpartition(":")[2])

    def create(self, cloud):
        reply = self.api(cloud).create_topic(**self.request(), Tags=tag_list(self.all_tags()))
        return self.created(arn=reply["TopicArn"])

    def write_tags(self, cloud, actual, put, remove):
        if put:
            self.api(cloud).tag_resource(ResourceArn=actual.arn, Tags=tag_list(put))
        else:
            self.api(cloud).untag_resource(ResourceArn=actual.arn, TagKeys=list(remove))

    def delete(self, cloud):
        self.api(cloud).delete_topic(TopicArn=self.arn)


class Inventory(FileTarget):
    name = "inventory"

    def files(self):
        return {"inventory.txt": "".join(f"{task.task_id}\n" for task in self.tasks())}
