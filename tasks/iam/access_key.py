import time
from collections.abc import Iterable, Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from reconciler.engine import (
    Action,
    Change,
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    Local,
    Mark,
    NeedsReplacement,
    Output,
    Outputs,
    Problem,
    ReconError,
    Separate,
    To,
    in_parallel,
    matches,
    model,
)
from reconciler.engine.marks import DIRECT, digest, marked_id
from reconciler.engine.references import texts
from reconciler.engine.secrets import remember
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.iam.key_destinations import Credentials, Destination, SecretFile, SecretParameter
from reconciler.tasks.iam.key_record import CREATION_SECONDS, PREFIX, KeyRecord
from reconciler.tasks.iam.user import IAMUser

MAX_KEYS = 2
_DIRECT_ONLY = "only --target=aws hands a secret over; here, refer to the key's `secret` where it is needed"
_REFUSED = Cfn.refused(_DIRECT_ONLY), Tf.refused(_DIRECT_ONLY)


class Keyring(NamedTuple):
    """A user's keys, and the records of them."""

    keys: list[Any]
    records: dict[str, KeyRecord]
    now: float

    @classmethod
    def of(cls, cloud: AwsCloud, user: str, tags: Any) -> Self:
        reply = cloud.client("iam").list_access_keys(UserName=user)
        date = parsedate_tz(reply["ResponseMetadata"]["HTTPHeaders"].get("date"))  # the clock that dates the keys
        return cls(reply["AccessKeyMetadata"], KeyRecord.all_in(tags), mktime_tz(date) if date else time.time())

    def key_of(self, name: str) -> Any:
        return name in self.records and self.records[name].key_among(self.keys, self.records.values())

    def unrecorded(self) -> list[Any]:
        recorded = list(map(self.key_of, self.records))
        return sorted((key for key in self.keys if key not in recorded), key=lambda key: key["CreateDate"])


@model
class IAMAccessKey(AwsTask):
    """A user's access key. IAM gives its secret only once, so an apply needs somewhere to put it."""

    types = (Cfn("AWS::IAM::AccessKey"), Tf("aws_iam_access_key"))
    service = "iam"
    regional = False
    permissions = Permissions(
        sweep=f"{IAMUser.permissions.sweep} ListAccessKeys",
        read=f"{IAMUser.permissions.read} GetAccessKeyLastUsed ssm:GetParameter",
        write="CreateAccessKey UpdateAccessKey DeleteAccessKey ListUserTags TagUser UntagUser"
        " ssm:PutParameter ssm:DeleteParameter",
    )

    name: Annotated[
        str, Local, matches(r"[\w+=.@-]{1,64}", "1 to 64 letters, digits and _+=.@-"), "Unique within the user."
    ]
    user: Annotated[Link, To(IAMUser, "name", parent=True), Immutable, Cfn("UserName"), "Whose key it is."]
    status: Annotated[
        Literal["Active", "Inactive"] | None, Separate, Default("Active"), "An inactive key signs nothing."
    ] = None
    secret_file: Annotated[
        str | None, Local, *_REFUSED, "A file, beside the manifest, that gets the id and the secret with mode 0600."
    ] = None
    secret_parameter: Annotated[
        str | None, Local, matches(r"(/[\w.-]+)+|[\w.-]+", "a parameter's name, such as /shop/deploy-key"), *_REFUSED,
        "An SSM parameter that gets the id and the secret as a SecureString.",
    ] = None  # fmt: skip
    existing_id: Annotated[str | None, Local, "The id of a key that exists, to read it or to --adopt it."] = None

    id = Output(Cfn("Ref"))
    secret = Output(Cfn("SecretAccessKey"), sensitive=True)

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        def earlier(field: str) -> int:
            sharing = graph.linking(IAMAccessKey, field, getattr(self, field)) if getattr(self, field) else ()
            return sum(task.is_wanted and task.task_id < self.task_id for task in sharing) if self.is_wanted else 0

        if earlier("user") >= MAX_KEYS:
            yield Problem(f"IAM allows a user {MAX_KEYS} keys")
        for field in filter(earlier, ("secret_file", "secret_parameter")):
            yield Problem("is the destination of another key too", path=(field,))

    def ssm_parameters(self) -> list[str]:
        return [self.secret_parameter] if self.secret_parameter else []

    def _destinations(self, cloud: AwsCloud) -> list[Destination]:
        declared = cloud.graph.tasks.get(self.task_id)
        folder = declared.origin.folder if declared and declared.origin else Path()
        file, parameter = cloud.run.resolve([self.secret_file, self.secret_parameter])
        if file and (scratch := getattr(cloud.provider.session, "scratch_folder", None)):
            file = Path(scratch, digest(file))  # a sandbox's keys must not land where the real ones go
        return [
            *([SecretFile(cloud, str((folder / Path(file).expanduser()).absolute()))] if file else []),
            *([SecretParameter(cloud, parameter)] if parameter else []),
        ]

    def _is_used(self, cloud: AwsCloud) -> bool:
        """Whether a task of this run takes the secret."""
        tasks = cloud.graph.tasks.values() if cloud.run.focus is None else cloud.run.focus
        users = [task for task in tasks if task.is_wanted and self.task_id in cloud.graph.needs[task.task_id]]
        return any(self.ref("secret") in text for _, text in texts(users))

    # Reading

    @classmethod
    def _keyring(cls, cloud: AwsCloud, user: IAMUser) -> Keyring:
        return cloud.shared((cls, user.name), lambda: Keyring.of(cloud, user.name, user.raw.get("Tags", ())))

    @classmethod
    def _described(cls, user: IAMUser, name: str, key: Any, record: KeyRecord | None) -> Self:
        """Without a key, it stands for a record that is left to delete."""
        target = user.mark.target if record and user.mark and user.mark.owner == record.owner else DIRECT
        task = marked_id(f"{cls.__name__}/{user.name}/{name}")
        mark = record and Mark(record.owner, task, target, bool(record.protect))
        outputs = {"id": key["AccessKeyId"]} if key else {}
        return cls.live(outputs, mark, record, name=name, user=user.name, status=key["Status"] if key else None)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        """Only keys with a record: those that people made are never leftovers. An import lists them as skipped."""

        def recorded(user: IAMUser) -> list[Any]:
            ring = cls._keyring(cloud, user)
            return [cls._described(user, name, ring.key_of(name), record) for name, record in ring.records.items()]

        def has_ours(user: IAMUser) -> bool:
            return any(each.owner == cloud.owner for each in KeyRecord.all_in(user.raw.get("Tags", ())).values())

        def unrecorded(user: IAMUser) -> list[Any]:
            keys = cls._keyring(cloud, user).unrecorded()
            return [cls._described(user, key["AccessKeyId"], key, None) for key in keys]

        to_exist = () if cloud.run.options.destroy else [task for task in cloud.declared(cls) if task.is_wanted]
        to_make = {tuple(cloud.run.resolve([cls._user_name(cloud, task), task.name])) for task in to_exist}
        found = (key for keys in in_parallel(recorded, filter(has_ours, cloud.all(IAMUser))) for key in keys)
        by_hand = (
            key for keys in in_parallel(unrecorded, cloud.all(IAMUser) if cloud.importing else ()) for key in keys
        )
        return [*(key for key in found if key.outputs or key.key() not in to_make), *by_hand]

    def made_elsewhere(self, cloud: AwsCloud) -> str:
        by_hand = f"recon did not make this key of {self.user}; to manage it, declare it with `existing_id`"
        return super().made_elsewhere(cloud) or ("" if self.mark else by_hand)

    @classmethod
    def _user_name(cls, cloud: AwsCloud, task: Self) -> Any:
        user = cloud.graph.linked(task.user, IAMUser)
        return user.name if user else task.user

    def find(self, cloud: AwsCloud) -> Self | None:
        if not (user := cloud.by_output(IAMUser, "name", self.user)):
            return None
        ring = self._keyring(cloud, user)
        key, record = ring.key_of(self.name), ring.records.get(self.name)
        if not key and self.existing_id:
            key, record = next((k for k in ring.unrecorded() if k["AccessKeyId"] == self.existing_id), None), None
            if not key and self.state == "present" and not cloud.run.options.destroy:
                raise ReconError(Problem(f"{user.name} has no such key, or another task has it", path=("existing_id",)))
        elif not record and user.mark and user.mark.owner == cloud.owner and user.mark.target != DIRECT:
            key = self._made_by_file_target(cloud, ring)
            record = key and KeyRecord(cloud.owner, key["AccessKeyId"], "true" if self.protect else "")
        removing = self.state == "absent" or cloud.run.options.destroy
        if not (key or (record and (removing or record.owner != cloud.owner))):
            return None
        found = self._described(user, self.name, key, record)
        if found.mark:
            found = found.replaced(mark=found.mark._replace(task=marked_id(self.task_id)))
        if key and not removing and (found._is_unfinished() or self._is_used(cloud) or cloud.run.options.observe):
            secrets = (each.secret_of(found.id) for each in self._destinations(cloud))
            if secret := next(filter(None, secrets), None):
                found = found.replaced(outputs={"id": found.id, "secret": secret})
        return found

    def _made_by_file_target(self, cloud: AwsCloud, ring: Keyring) -> Any:
        """Terraform and CloudFormation write no record, so their keys are paired with the tasks in order."""
        siblings = cloud.graph.linking(IAMAccessKey, "user", cloud.graph.tasks[self.task_id].user)  # type: ignore[attr-defined]
        names = sorted(task.name for task in siblings if task.is_wanted and task.name not in ring.records)
        if cloud.run.options.adopt and len(ring.unrecorded()) > 1:
            raise ReconError("could be either of the user's keys", remedy="Say which with `existing_id`.")
        return dict(zip(names, ring.unrecorded(), strict=False)).get(self.name)

    def _is_unfinished(self) -> bool:
        return bool(self.raw and (self.raw.unconfirmed or not self.raw.id))

    def _is_lost(self) -> bool:
        return self._is_unfinished() and "secret" not in (self.outputs or {})

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.writes and actual._is_unfinished():
            changes["creation"] = Change("creation", "unfinished", "finished")
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and actual._is_lost():
            message = f"{actual.id} appeared during an interrupted apply, which did not hand its secret over"
            raise NeedsReplacement(message, harmless=True)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if self.status != "Inactive" and (not actual or "status" in changes):
            yield f"lets the holder of a key act as {self.user}"

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterator[Problem]:
        for action in actions:
            if action.verb in ("create", "replace") and isinstance(key := action.wanted, IAMAccessKey):
                try:
                    key._check_creation(cloud, actions)
                    key._check_unused(cloud, action.actual)
                except ReconError as error:
                    yield from (problem._replace(task=action.id) for problem in error.problems)

    def _check_creation(self, cloud: AwsCloud, actions: Sequence[Any]) -> None:
        if not (self._destinations(cloud) or self._is_used(cloud)):
            remedy = "Give it a secret_file or a secret_parameter, or refer to its secret from another task."
            raise ReconError("would be created with a secret that nobody gets", remedy=remedy)
        user = cloud.by_output(IAMUser, "name", self.user)
        ring = self._keyring(cloud, user) if user else Keyring([], {}, 0)
        for destination in self._destinations(cloud):
            destination.check(self._outgoing(ring))
        here = [action for action in actions if action.subject.user == self.user]
        coming = sum(action.verb in ("create", "replace") for action in here)
        going = sum(bool(action.deletes and action.actual.outputs) for action in here)
        if len(ring.keys) + coming - going > MAX_KEYS:
            held = ", ".join(key["AccessKeyId"] for key in ring.keys)
            remedy = "Delete one, or take it over with `existing_id` and --adopt."
            raise ReconError(f"IAM allows a user {MAX_KEYS} keys, and {self.user} has {held}", remedy=remedy)

    def _check_unused(self, cloud: AwsCloud, lost: Any) -> None:
        """A key that has signed a call has a holder, so it goes only by consent."""
        if not lost or self.task_id in map(cloud.graph.full_id, cloud.run.options.replace):
            return
        if "LastUsedDate" in self.api(cloud).get_access_key_last_used(AccessKeyId=lost.id)["AccessKeyLastUsed"]:
            remedy = f"Pass --replace {self.task_id} to delete it, or take {PREFIX}{self.name} off the user's tags."
            raise ReconError(f"{lost.id} appeared during an interrupted apply, and is in use", remedy=remedy)

    def _outgoing(self, ring: Keyring) -> str:
        """The id of the key that this task had before, which may be gone."""
        key, record = ring.key_of(self.name), ring.records.get(self.name)
        return str(key["AccessKeyId"] if key else record.id if record else "")

    @classmethod
    def sequence(cls, actions: Sequence[Action]) -> Iterator[tuple[Action, Action]]:
        """A user's keys go one at a time, so that each record can only mean one key. Deletions make room."""
        ordered: list[Any] = sorted(actions, key=lambda a: (a.subject.user, a.writes, a.id))
        return ((first, then) for first, then in pairwise(ordered) if first.subject.user == then.subject.user)

    # Writing

    def _record(self, cloud: AwsCloud, **values: str) -> KeyRecord:
        record = KeyRecord(cloud.owner, protect="true" if self.mark and self.mark.protect else "", **values)
        self.api(cloud).tag_user(UserName=self.user, Tags=[record.tag(self.name)])
        return record

    def _withdraw(self, cloud: AwsCloud, key_id: str, exists: bool) -> None:
        if exists:
            self.api(cloud).delete_access_key(UserName=self.user, AccessKeyId=key_id)
        for destination in self._destinations(cloud):
            if destination.secret_of(key_id):
                destination.remove()

    def create(self, cloud: AwsCloud) -> Self:
        api, user = self.api(cloud), str(self.user)
        ring = Keyring.of(cloud, user, api.pages("list_user_tags", "Tags", UserName=user))
        if outgoing := self._outgoing(ring):
            self._withdraw(cloud, outgoing, exists=bool(ring.key_of(self.name)))
        record = ring.records.get(self.name)
        others = "+".join(sorted(key["AccessKeyId"] for key in ring.keys if key["AccessKeyId"] != outgoing))
        if not (record and record.others == others and record.age(ring.now) < CREATION_SECONDS / 4):
            record = self._record(cloud, begun=str(int(ring.now)), others=others)
        reply = api.create_access_key(UserName=user)["AccessKey"]
        key = Credentials(reply["AccessKeyId"], reply["SecretAccessKey"])
        remember(key.secret)
        for destination in self._destinations(cloud):
            destination.hand_over(key)
        return self.created(**key._asdict()).replaced(raw=record, status="Active", delivered=True)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs:
        if actual._is_lost():  # the reply that held the secret never came
            actual = self.create(cloud)
        destinations, secret = self._destinations(cloud), (actual.outputs or {}).get("secret", "")
        if actual._is_unfinished() and not hasattr(actual, "delivered"):
            for destination in (each for each in destinations if not each.held()):
                destination.hand_over(Credentials(actual.id, secret))
        if self.status and self.status != actual.status:
            self.api(cloud).update_access_key(UserName=self.user, AccessKeyId=actual.id, Status=self.status)
        if changes.keys() - {"status"}:
            self._record(cloud, id=actual.id, unconfirmed="true" if secret and not destinations else "")
        return actual.outputs or {}

    def confirm(self, cloud: AwsCloud, outputs: Outputs) -> None:
        if "secret" in outputs and not self._destinations(cloud):
            self._record(cloud, id=outputs["id"])

    def delete(self, cloud: AwsCloud) -> None:
        if key_id := (self.outputs or {}).get("id") or (self.raw and self.raw.id):
            self._withdraw(cloud, key_id, exists=bool(self.outputs))
        self.api(cloud).untag_user(UserName=self.user, TagKeys=[PREFIX + self.name])
