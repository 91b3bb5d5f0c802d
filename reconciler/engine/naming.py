"""What each target calls a field, and the ordinary rendering that follows from it."""

from collections.abc import Callable, Collection
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from reconciler.engine.markers import Local
from reconciler.engine.model import Field, Model
from reconciler.errors import Path, Problem, ReconError

if TYPE_CHECKING:
    from reconciler.engine.task import Task


class Name:
    """A target's name for a kind, a field or an output. Each target has a subclass.

    A field needs one only where the target's habit does not fit. Dots in `name` nest it; None leaves the field
    to the kind's own code. `encode` turns the field's value into the target's, where None leaves it out.
    """

    refusal = ""
    title: ClassVar[str] = "This target"
    way_on: ClassVar[str] = "Use --target=aws for this task."
    """The remedy for a kind that the target refuses."""

    def __init__(self, name: str | None = "", encode: Callable[[Any], Any] | None = None) -> None:
        self.name, self.encode = name, encode

    @classmethod
    def refused(cls, reason: str) -> Self:
        """The target cannot express this. `reason` says why, and the way on."""
        marker = cls(None)
        marker.refusal = reason
        return marker

    @staticmethod
    def habit(name: str) -> str:
        return name

    @classmethod
    def among(cls, markers: Collection[Any]) -> Self | None:
        return next((marker for marker in reversed(list(markers)) if isinstance(marker, cls)), None)

    @classmethod
    def type_of(cls, task: "Task") -> str:
        marker = cls.among(task.types) or cls.refused(f"{cls.title} has no resource for {type(task).__name__}")
        if not marker.name:
            raise ReconError(marker.refusal, remedy=cls.way_on)
        return marker.name

    @classmethod
    @cache
    def of(cls, field: Field) -> Self:
        marker = cls.among(field.markers) or cls(None if Local in field.flags else "")
        if marker.name != "":
            return marker
        named = object.__new__(type(marker))
        named.__dict__ = {**marker.__dict__, "name": cls.habit(field.name)}
        return named

    @classmethod
    def render(cls, model: Model, only: Collection[str] | None = None, path: Path = ()) -> dict[str, Any]:
        """The fields that are set, under this target's names."""
        body: dict[str, Any] = {}
        for field, value in model.set_fields():
            marker = cls.of(field)
            if marker.refusal:
                raise ReconError(Problem(marker.refusal, path=(*path, field.name)))
            if marker.name is None or (only is not None and field.name not in only):
                continue
            value = marker.encode(value) if marker.encode else cls._nested(value, (*path, field.name))
            if value is not None:
                *outer, last = marker.name.split(".")
                holder = body
                for step in outer:
                    holder = holder.setdefault(step, {})
                holder[last] = value
        return body

    @classmethod
    def _nested(cls, value: Any, path: Path) -> Any:
        if isinstance(value, Model):
            return cls.render(value, path=path)
        if isinstance(value, list):
            return [cls._nested(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: cls._nested(item, (*path, key)) for key, item in value.items()}
        return value


def pascal_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))
