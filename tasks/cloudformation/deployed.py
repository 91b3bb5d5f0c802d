"""What is known of a live stack beyond its listing. Each part is read when it is first needed."""

from collections.abc import Collection, Mapping
from typing import Any

from reconciler.engine import Denied
from reconciler.engine.cloud import Memo
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.tasks.cloudformation.body import Body, Place

_SSM_NAMES_PER_CALL = 10


def describe(cloud: AwsCloud, stack_id: str) -> dict[str, Any]:
    try:
        return dict(cloud.client("cloudformation").describe_stacks(StackName=stack_id)["Stacks"][0])
    except AwsError as error:
        if "does not exist" not in error.message:
            raise
    return {"StackId": stack_id, "StackStatus": "DELETE_COMPLETE"}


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
