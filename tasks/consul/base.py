"""What all Consul kinds share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from reconciler.engine import Action, Changes, Outputs, Problem, ReconError, Task, model
from reconciler.targets.consul import ConsulCloud, ConsulProvider, Item, id_of
from reconciler.targets.consul.marks import split_mark, with_mark

UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_CONSULS_OWN = ("Hash", "CreateIndex", "ModifyIndex", "CreateTime", "Legacy")
_OTHER_TOKEN = "Run with a token that this deployment does not manage."


def write(cloud: ConsulCloud, noun: str, live: Item | None, **values: Any) -> Item:
    """Create, or change `live`. A PUT replaces the whole object, so what recon does not manage is sent back."""
    merged = {**(live or {}), **{name: value for name, value in values.items() if value is not None}}
    # An empty list says no more than a missing one, and an older Consul refuses the fields that it does not know.
    body = {name: value for name, value in merged.items() if name not in _CONSULS_OWN and value not in (None, [])}
    written: Item = cloud.client.put(f"acl/{noun}/{id_of(live)}" if live else f"acl/{noun}", body)
    return written


def name_to_write(name: str, live: Item | None) -> str:
    """Case makes no difference to a name, and Consul takes a change of it for a clash."""
    return str(live["Name"]) if live and live["Name"].lower() == name.lower() else name


def why_built_in(id_: str) -> str:
    return "it is built into Consul" if id_.startswith("00000000-0000-0000-0000-0000000000") else ""


def linked_ids(item: Item | None, links: str) -> list[str]:
    return [link["ID"] for link in (item or {}).get(links) or ()]


def in_use_by_caller(cloud: ConsulCloud) -> Collection[str]:
    """The ids of the token that this run uses, and of the roles and policies that it holds."""

    def collect() -> set[str]:
        token = cloud.listing("token").get(accessor := cloud.provider.caller())
        roles = linked_ids(token, "Roles")
        holders = [token, *(cloud.listing("role").get(role) for role in roles)]
        return {accessor, *roles, *(policy for holder in holders for policy in linked_ids(holder, "Policies"))}

    return cloud.shared("in use by the caller", collect)


@model
class ConsulTask(Task):
    provider = ConsulProvider
    service = "consul"

    def ids(self) -> Collection[str]:
        """On a live thing: the ids of the objects that it is made of."""
        return [id_of(self.raw)]

    def serves_caller(self, cloud: ConsulCloud) -> bool:
        return any(id_ in in_use_by_caller(cloud) for id_ in self.ids())

    def takes_away(self, actual: Self) -> bool:
        """Whether a token that depends on `actual` might no longer manage ACLs after this change."""
        raise NotImplementedError

    def check_delete(self, cloud: ConsulCloud) -> None:
        if self.serves_caller(cloud):
            raise ReconError("cannot be deleted: recon is running with it", remedy=_OTHER_TOKEN)

    @classmethod
    def review(cls, cloud: ConsulCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        for action in actions:
            wanted, actual = action.wanted, action.actual
            if not (action.writes and isinstance(wanted, cls) and isinstance(actual, cls)):
                continue
            if wanted.takes_away(actual) and actual.serves_caller(cloud):
                yield Problem("would demote the token that recon is running with", _OTHER_TOKEN, task=action.id)


@model
class ConsulObject(ConsulTask):
    """A kind that is one object of Consul's API."""

    noun: ClassVar[str]

    description: Annotated[str | None, "Free text. recon adds its mark at the end."] = None

    @classmethod
    def fields_of(cls, item: Item) -> dict[str, Any]:
        """The fields of a listed object, other than its description."""
        raise NotImplementedError

    def body(self, cloud: ConsulCloud, live: Item | None) -> Mapping[str, Any]:
        """The fields under Consul's names, other than the description. None leaves one as it is."""
        raise NotImplementedError

    def outputs_of(self, cloud: ConsulCloud, item: Item) -> Outputs:
        return {"id": item["ID"], "name": item["Name"]}

    @classmethod
    def from_item(cls, item: Item) -> Self:
        description, mark = split_mark(item.get("Description") or "")
        outputs = {"id": id_of(item)} | ({"name": item["Name"]} if "ID" in item else {})
        return cls.live(outputs, mark, item, description=description, **cls.fields_of(item))

    @classmethod
    def read(cls, cloud: ConsulCloud) -> Iterable[Self]:
        return map(cls.from_item, cloud.listing(cls.noun).values())

    def built_in(self) -> str:
        if reason := why_built_in(id_of(self.raw)):
            return reason
        return f"it is part of {self.mark.task_id}" if self.mark and self.mark.kind != type(self).__name__ else ""

    def marked(self) -> Self:
        return self.replaced(description=with_mark(self.description, self.mark))

    def create(self, cloud: ConsulCloud) -> Self:
        return self.created(**self._write(cloud, None, self.description))

    def update(self, cloud: ConsulCloud, actual: Self, changes: Changes) -> Outputs:
        return self._write(cloud, actual.raw, actual.description if self.description is None else self.description)

    def _write(self, cloud: ConsulCloud, live: Item | None, description: str | None) -> Outputs:
        item = write(cloud, self.noun, live, Description=with_mark(description, self.mark), **self.body(cloud, live))
        return self.outputs_of(cloud, item)

    def delete(self, cloud: ConsulCloud) -> None:
        cloud.client.delete(f"acl/{self.noun}/{id_of(self.raw)}")


def warn_of_other_holders(cloud: ConsulCloud, doomed: Task, id_: str, links: str) -> None:
    """Consul unlinks what is deleted without a word."""

    def index() -> dict[str, list[str]]:
        held: dict[str, list[str]] = {}
        for noun in ("role", "token"):
            for holder, item in cloud.listing(noun).items():
                mark = split_mark(item.get("Description") or "")[1]
                for each in linked_ids(item, links) if not (mark and mark.owner == cloud.owner) else ():
                    held.setdefault(each, []).append(f"{noun} {item.get('Name') or holder}")
        return held

    for holder in cloud.shared(("held by others", links), index).get(id_, ()):
        cloud.run.warn(f"deleting {doomed.task_id} also takes it from the {holder}, which is not ours")
