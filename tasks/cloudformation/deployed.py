"""What is known of a live stack beyond its listing. Each part is read when it is first needed."""

from collections.abc import Collection, Mapping
from typing import Any

from reconciler.engine import Denied
from reconciler.engine.cloud import Memo
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import split_tags
from reconciler.targets.cloudformation import CloudFormation
from reconciler.tasks.cloudformation.body import Body, Place

_SSM_NAMES_PER_CALL = 10


def describe(cloud: AwsCloud, stack_id: str) -> dict[str, Any]:
    try:
        return dict(cloud.client("cloudformation").describe_stacks(StackName=stack_id)["Stacks"][0])
    except AwsError as error:
        if "does not exist" not in error.message:
            raise
    return {"StackId": stack_id, "StackStatus": "DELETE_COMPLETE"}


def is_part_of_another(item: Mapping[str, Any]) -> bool:
    return bool(item.get("ParentId") or item["StackName"].startswith("StackSet-"))


def has_copied_mark(item: Mapping[str, Any], parent: Mapping[str, Any]) -> bool:
    """A stack's tags spread to the stacks that it makes, and outlast it on those that it retains."""
    mark, parents_mark = (split_tags(each.get("Tags", ()))[1] for each in (item, parent))
    if not mark or mark.target == CloudFormation.name:  # only this target makes nested stacks, unnamed
        return mark == parents_mark
    name = mark.task_id.partition("/")[2]
    is_plain = "(" not in name  # else it stands for a name that holds a reference
    return is_part_of_another(item) or bool(name and is_plain and name != item["StackName"])


def is_masked(value: str) -> bool:
    return set(value) == {"*"}


class Deployed:
    def __init__(self, cloud: AwsCloud, item: Mapping[str, Any]) -> None:
        self._cloud, self._item, self._once = cloud, item, Memo()
        self.id: str = item["StackId"]
        self.status: str = item["StackStatus"]
        listed = item.get("Parameters", ())
        self.values: dict[str, str] = {each["ParameterKey"]: each.get("ParameterValue", "") for each in listed}
        self.resolved = {each["ParameterKey"]: each["ResolvedValue"] for each in listed if "ResolvedValue" in each}
        self.exports = {each["ExportName"] for each in item.get("Outputs", ()) if each.get("ExportName")}

    @property
    def place(self) -> Place:
        return Place(self._item["StackName"], self._cloud.region, self._cloud.account_id)

    @property
    def body(self) -> Body:
        def read() -> Body:
            reply = self._cloud.client("cloudformation").get_template(StackName=self.id, TemplateStage="Original")
            return Body(reply.get("TemplateBody", ""))

        return self._once("body", read)

    @property
    def secrets(self) -> set[str]:
        masked = {name for name, value in self.values.items() if is_masked(value)}
        return self.body.secrets if self.body.is_readable else masked

    @property
    def is_protected(self) -> bool:
        """The listing may leave this out, which does not mean that it is off."""
        key = "EnableTerminationProtection"
        item = self._item if key in self._item else self._once(key, lambda: describe(self._cloud, self.id))
        return bool(item.get(key))

    @property
    def imports(self) -> Collection[str]:
        return self.body.exports_and_imports(self.values, self.place)[1] if self.body.is_readable else ()

    def ssm_values(self, keys: Collection[str]) -> dict[str, str]:
        """What Parameter Store holds now. A key that is missing, or that may not be read, is left out."""

        def read() -> dict[str, str]:
            found = {}
            try:
                for start in range(0, len(names), _SSM_NAMES_PER_CALL):
                    reply = self._cloud.client("ssm").get_parameters(Names=names[start : start + _SSM_NAMES_PER_CALL])
                    for each in reply["Parameters"]:
                        for name in (each["Name"], each.get("ARN", "")):
                            found[name + each.get("Selector", "")] = each["Value"]
            except Denied:
                return {}
            return found

        names = sorted(set(keys))
        return self._cloud.shared(("ssm values", *names), read)
