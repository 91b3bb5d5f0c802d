"""What the AWS API calls a field."""

from collections.abc import Callable, Mapping
from typing import Any

from reconciler.engine.model import Field, Model
from reconciler.engine.naming import Name, pascal_case
from reconciler.targets.cloudformation import Cfn


class Api(Name):
    """`decode` undoes `encode`. `reply` is the field's name in replies, where that differs from requests."""

    habit = staticmethod(pascal_case)

    def __init__(
        self,
        name: str | None = "",
        encode: Callable[[Any], Any] | None = None,
        decode: Callable[[Any], Any] | None = None,
        reply: str | None = None,
    ) -> None:
        super().__init__(name, encode)
        self.decode, self.reply = decode, reply

    @classmethod
    def values(cls, model: type[Model], item: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that a reply holds."""
        values = {}
        for field in model.fields().values():
            marker = cls.of(field)
            value: Any = item if (name := marker.reply or marker.name) else None
            for step in name.split(".") if name else ():
                value = value.get(step) if isinstance(value, Mapping) else None
            if value is not None:
                values[field.name] = marker.decode(value) if marker.decode else cls._decoded(field, value)
        return values

    @classmethod
    def _decoded(cls, field: Field, value: Any) -> Any:
        if not field.nested:
            return value
        if isinstance(value, list):
            return [cls._decoded(field, item) for item in value]
        return field.nested.unchecked(**cls.values(field.nested, value))


class Aws(Api, Cfn):
    """A name that the API and CloudFormation share."""
