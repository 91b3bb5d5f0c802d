"""How a token is told from all others, though Consul gives it no name: for ConsulToken and ACL alike."""

import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Annotated, Any, TypeAlias, TypeVar

from reconciler.engine import (
    Action,
    Check,
    Immutable,
    Local,
    Output,
    Outputs,
    Problem,
    ReconError,
    Sensitive,
    Task,
    is_known,
    matches,
)
from reconciler.engine.marks import marked_id
from reconciler.engine.references import parse, texts
from reconciler.engine.secrets import HIDDEN
from reconciler.targets.consul import ConsulCloud, Item
from reconciler.targets.consul.marks import split_mark
from reconciler.targets.terraform import Block, Tf, TfData
from reconciler.tasks.consul.base import UUID

_T = TypeVar("_T", bound=Task)
_ACCESSORS = uuid.UUID("5c1f0d0e-6f0b-4d57-9a43-7265636f6e00")
_UUID_FORM = matches(UUID, "a UUID: 32 hexadecimal digits in groups of 8-4-4-4-12, as `uuidgen` prints")

ChosenSecret: TypeAlias = Annotated[
    str | None,
    Sensitive,
    Immutable,
    _UUID_FORM,
    Tf.refused("Terraform cannot choose a token's secret. Leave it to Consul, or use --target=aws"),
    "The secret, a UUID, which also finds the token. Unset: Consul chooses one.",
]
ExistingId: TypeAlias = Annotated[
    str | None, Local, _UUID_FORM, Check(str.lower), "The accessor id of the one token that this task means."
]


def secret_output() -> Output:
    source = TfData("secret_id", lambda task: Block("consul_acl_token_secret_id", {"accessor_id": task.ref("id")}))
    return Output(source, sensitive=True)


def token_name(item: Item) -> str:
    """The name in its mark, or else its description, which is where Consul put a legacy token's name."""
    description, mark = split_mark(item.get("Description") or "")
    name = mark.task_id.partition("/")[2] if mark else description
    return name if re.fullmatch(r'(?! )[^\x00-\x1f\x7f{}"\\]{1,200}(?<! )', name) else f"token-{item['AccessorID']}"


def _accessors(cloud: ConsulCloud, task: Task) -> Iterator[str]:
    return (str(uuid.uuid5(_ACCESSORS, f"{cloud.owner} {task.task_id} {n}")) for n in count())


def new_accessor(cloud: ConsulCloud, task: Task) -> str:
    """Every try chooses the same one, so Consul refuses a second token. It is no secret, and gives no access.

    One that the plan saw is passed over: it stayed with a renamed token, or replicas may still hold its old secret.
    """
    return next(accessor for accessor in _accessors(cloud, task) if accessor not in cloud.listing("token"))


def by_mark_or_name(cloud: ConsulCloud, task: _T, pin: str | None) -> _T | None:
    """Several tokens with one description are no obstacle to a task that says which it means."""
    try:
        return cloud.match(task)
    except ReconError:
        marks = (thing.mark for thing in cloud.all(type(task)) if thing.mark)
        if not pin or any((mark.owner, mark.task_id) == (cloud.owner, task.task_id) for mark in marks):
            raise
        return None


def find_token(
    cloud: ConsulCloud, task: Task, existing_id: str | None, secret: str | None, named: Item | None
) -> tuple[Item | None, str | None]:
    """The task's token, given the one with its mark or name, and what its secret field should be compared with."""
    tokens = cloud.listing("token")
    if existing_id and existing_id not in tokens and task.is_wanted:
        raise ReconError(Problem("no token has this accessor id", "Remove it to create one.", ("existing_id",)))
    holder = cloud.token_with_secret(secret) if secret and is_known(secret) else None
    pinned = [each for each in (tokens.get(existing_id or ""), holder) if each]
    # Descriptions repeat, so one that only reads like the name yields to an id or a secret. Our own mark does not.
    if named and (_is_ours(cloud, named) or not (pinned or existing_id)):
        pinned.append(named)
    if len(accessors := sorted({each["AccessorID"] for each in pinned})) > 1:
        remedy = "Its mark, its secret and its existing_id must all mean one token."
        raise ReconError(f"matches {len(accessors)} tokens: {', '.join(accessors)}", remedy=remedy)
    if not pinned:
        defaced = tokens.get(next(_accessors(cloud, task)))  # ours once, until someone rewrote its description
        pinned = [defaced] if defaced and not split_mark(defaced["Description"])[1] else []
    if not pinned:
        cloud.require_accessor(task.name)
        return None, secret
    mark = split_mark(pinned[0]["Description"])[1]
    is_of_another_task = mark and mark.owner == cloud.owner and mark.task != marked_id(task.task_id)
    is_renamed = mark and mark.kind == type(task).__name__ and mark.task_id not in cloud.graph.tasks
    if mark and task.writes and is_of_another_task and not is_renamed:
        raise ReconError(f"means the token of {mark.task_id}", remedy="Give each token one task.")
    return pinned[0], secret if holder or not secret else HIDDEN


def _is_ours(cloud: ConsulCloud, item: Item) -> bool:
    mark = split_mark(item["Description"])[1]
    return bool(mark and mark.owner == cloud.owner)


def token_outputs(cloud: ConsulCloud, task: Task, item: Item, chosen: str | None) -> Outputs:
    """The secret is read, and kept, only where something refers to it."""
    outputs = {"id": item["AccessorID"]}
    if task.task_id in cloud.shared("secrets in use", lambda: _referred_to(cloud)):
        secret = (
            item.get("SecretID") or (chosen != HIDDEN and chosen) or cloud.in_full("token", outputs["id"])["SecretID"]
        )
        if secret == "<hidden>":
            cloud.run.warn("its secret cannot be read", 'That takes a token with acl = "write".')
        else:
            outputs["secret"] = secret
    return outputs


def _referred_to(cloud: ConsulCloud) -> set[str]:
    graph = cloud.graph
    holders: list[Any] = [graph.tasks[task_id] for task_id in graph.secret_paths if task_id in graph.tasks]
    parts = (part for _, text in texts([holders, graph.outputs]) if ".secret }}" in text for part in parse(text))
    return {part.source for part in parts if not isinstance(part, str) and part.attribute == "secret"}


def shared_secrets(actions: Sequence[Action], field: str) -> Iterable[Problem]:
    first: dict[str, str] = {}
    for action in actions:
        secret = getattr(action.wanted, field) if action.writes else None
        if secret and first.setdefault(secret, action.id) != action.id:
            yield Problem(f"is the same as that of {first[secret]}", "Give each token its own.", (field,), action.id)
