import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from reconciler.engine import Action, Change, Changes, Graph, Mark, Output, Outputs, Problem, ReconError, model
from reconciler.engine.marks import digest
from reconciler.engine.spec import Spec
from reconciler.targets import terraform
from reconciler.targets.consul import ConsulCloud, Item, id_of
from reconciler.targets.consul.marks import split_mark, with_mark
from reconciler.targets.terraform import Block, Expression, Terraform, Tf, local_name
from reconciler.tasks.consul import identity
from reconciler.tasks.consul.base import ConsulTask, linked_ids, warn_of_other_holders, why_built_in, write
from reconciler.tasks.consul.identity import ChosenSecret, ExistingId
from reconciler.tasks.consul.policy import BUILT_IN, MANAGEMENT, ConsulPolicy, drops_acl_write, rules_of, text_to_write
from reconciler.tasks.consul.rules import PREFIX_SYNTAX, Rules, terraform_rules

_OTHER_GRANTS = ("Roles", "ServiceIdentities", "NodeIdentities", "TemplatedPolicies")


class Parts(NamedTuple):
    """After a kill or a deletion by hand, either may be missing."""

    token: Item | None = None
    policy: Item | None = None

    def marks(self) -> list[Mark | None]:
        return [split_mark(item["Description"])[1] for item in self if item]

    def other_grants(self) -> list[str]:
        """What the token may do by other means than its own policy and global-management."""
        token, own = self.token or {}, (BUILT_IN[MANAGEMENT], self.policy and self.policy["ID"])
        policies = [f"policy {link['Name']}" for link in token.get("Policies") or () if link["ID"] not in own]
        roles = [f"role {link['Name']}" for link in token.get("Roles") or ()]
        rest = [f"{sort} {next(iter(each.values()))}" for sort in _OTHER_GRANTS[1:] for each in token.get(sort) or ()]
        return [*policies, *roles, *rest, *(["legacy rules"] if self.is_legacy() else [])]

    def is_legacy(self) -> bool:
        return bool(self.token and (self.token.get("Legacy") or self.token.get("Rules")))


@model
class ACL(ConsulTask):
    """A token with rules of its own, in the shape of Ansible's `consul_acl`. It becomes a policy and a token."""

    types = (Tf("consul_acl_token"),)

    name: Annotated[str, "The token's description. To rename it and keep the token, give `token` or `existing_id`."]
    rules: Annotated[
        Rules, PREFIX_SYNTAX, "A list such as [{key: app/, policy: read}], HCL or JSON. Every name is a prefix."
    ] = None
    token: ChosenSecret = None
    token_type: Annotated[
        Literal["client", "management"] | None, "A management token may do everything. Unset: client."
    ] = None
    existing_id: ExistingId = None

    id = Output(Tf(encode=lambda acl: Expression(f"consul_acl_token.{local_name(acl, 'acl')}.id")))
    secret = identity.secret_output()

    @property
    def policy_name(self) -> str:
        """A storage format. It follows from the task id, which holds no reference."""
        name = self.task_id.partition("/")[2]
        slug = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:100]
        return f"acl-{name}" if slug == name else f"acl-{slug.strip('-')}-{digest(name)}"

    def prepared(self, spec: Spec) -> Self:
        return self.replaced(token_type=self.token_type or "client") if self.is_wanted else self

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        if (rival := f"{ConsulPolicy.__name__}/{self.policy_name}") in graph.tasks:
            yield Problem(f"keeps its rules in a policy of the same name as {rival}", "Rename one of them.", ("name",))

    # Reading

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        """It is ours only if both parts are. The token is written last, so its mark is the one that lags."""
        marks = parts.marks()
        mark = None if None in marks else marks[0]
        token, first = parts.token, parts.token or parts.policy or {}
        manages = BUILT_IN[MANAGEMENT] in linked_ids(token, "Policies") or first.get("Type") == "management"
        return cls.live(
            {"id": token["AccessorID"]} if token else {},
            mark,
            parts,
            name=split_mark(first["Description"])[0],
            token_type=token and ("management" if manages else "client"),
        )

    @classmethod
    def read(cls, cloud: ConsulCloud) -> Iterable[Self]:
        wanted = () if cloud.importing else cloud.wanted(cls)
        policies = {}
        tokens = defaultdict(list)
        for policy in cloud.listing("policy").values():
            if (mark := split_mark(policy["Description"])[1]) and mark.kind == cls.__name__:
                policies[mark.owner, mark.task] = policy
        for token in cloud.listing("token").values():
            description, mark = split_mark(token["Description"])
            if mark and mark.kind == cls.__name__:
                tokens[mark.owner, mark.task].append(token)
            elif not mark and description in wanted:
                yield cls.from_parts(Parts(token))
        for marked in tokens.keys() | policies.keys():
            yield from (cls.from_parts(Parts(token, policies.get(marked))) for token in tokens.get(marked, [None]))

    def ids(self) -> Collection[str]:
        return [id_of(item) for item in self.raw if item]

    def identity(self) -> Hashable:
        return next(iter(self.ids()))

    def claims(self, actual: Self) -> Iterable[Hashable]:
        return actual.ids()

    def built_in(self) -> str:
        return why_built_in(str(self.identity()))

    def find(self, cloud: ConsulCloud) -> Self | None:
        def index() -> dict[Hashable, Self]:
            return {each.identity(): each for each in cloud.all(type(self))}

        named = identity.by_mark_or_name(cloud, self, self.existing_id or self.token)
        token, secret = identity.find_token(
            cloud, self, self.existing_id, self.token, named.raw.token if named else None
        )
        renamed = token and cloud.shared("ACLs by identity", index).get(token["AccessorID"])
        namesake = cloud.by_output(ConsulPolicy, "name", self.policy_name)
        # Found by name, it may also be a policy that is not ours, or one that a rename has already reached.
        known = (each.raw.policy for each in (named, renamed) if each)
        policy = (namesake and namesake.raw) or next(filter(None, known), None)
        if not (token or policy):
            return None
        parts = Parts(token, policy)
        found = self.from_parts(parts).inspect(cloud, self)
        if foreign := [mark for mark in parts.marks() if mark and mark.owner != cloud.owner]:
            found = found.replaced(mark=foreign[0])
        elif self.writes and (others := [mark for mark in parts.marks() if mark and mark.kind != "ACL"]):
            raise ReconError(f"needs the name of {others[0].task_id} for its policy", remedy="Prune that first.")
        return found.replaced(token=secret, outputs=identity.token_outputs(cloud, self, token, secret) if token else {})

    def inspect(self, cloud: ConsulCloud, wanted: Self | None) -> Self:
        if not self.raw.policy or (wanted and wanted.rules is None):
            return self
        return self.replaced(rules=rules_of(cloud, self.raw.policy, wanted and wanted.rules))

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if not (actual and actual.raw):
            return changes
        token, policy = parts = actual.raw
        if self.rules is not None and (others := parts.other_grants()):
            changes["other grants"] = Change("other grants", others, [])
        if policy and self.writes:
            is_linked = policy["ID"] in linked_ids(token, "Policies")
            before = {"name": policy["Name"], "datacenters": policy.get("Datacenters") or [], "linked": is_linked}
            after = {"name": self.policy_name, "datacenters": [], "linked": self.token_type == "client"}
            if before != after:
                changes["policy"] = Change("policy", before, after)
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and actual.raw.is_legacy() and self.rules is None and self.token_type == "client":
            raise ReconError("is a legacy token, whose own rules would be lost", remedy="Declare its `rules`.")
        super().check_changes(actual, changes)

    def takes_away(self, actual: Self) -> bool:
        if self.token_type == "management":
            return False
        had_more = actual.token_type == "management" or (self.rules is not None and actual.raw.other_grants())
        return bool(had_more) or drops_acl_write(actual.rules, self.rules)

    def notes(self, cloud: ConsulCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if self.token_type == "management" and self.rules and changes:
            yield "rules do not limit a management token"

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if self.token_type == "client":
            yield from super().widens(actual, changes)
        elif "token_type" in changes:
            yield "a management token may do everything"

    def check_delete(self, cloud: ConsulCloud) -> None:
        super().check_delete(cloud)
        if self.raw.policy:
            warn_of_other_holders(cloud, self, self.raw.policy["ID"], "Policies")

    @classmethod
    def review(cls, cloud: ConsulCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        return *super().review(cloud, actions), *identity.shared_secrets(actions, "token")

    # Writing

    def create(self, cloud: ConsulCloud) -> Self:
        """Each of its two writes carries the mark, and `update` finishes what a kill leaves."""
        policy = self._write_policy(cloud, None) if self.rules else None
        return self.created(**self._write_token(cloud, Parts(None, policy)))

    def update(self, cloud: ConsulCloud, actual: Self, changes: Changes) -> Outputs | None:
        token, policy = actual.raw
        heading = policy and (policy["Name"], policy["Description"], policy.get("Datacenters") or [])
        if "rules" in changes or (policy and heading != (self.policy_name, with_mark(self.name, self.mark), [])):
            policy = self._write_policy(cloud, policy)
        if changes.keys() == {"rules"} and actual.raw.policy:
            return None
        return self._write_token(cloud, Parts(token, policy))

    def _write_policy(self, cloud: ConsulCloud, live: Item | None) -> Item:
        rules, description = text_to_write(cloud, live, self.rules), with_mark(self.name, self.mark)
        return write(cloud, "policy", live, Name=self.policy_name, Description=description, Rules=rules, Datacenters=[])

    def _write_token(self, cloud: ConsulCloud, live: Parts) -> Outputs:
        own = [live.policy["ID"]] if live.policy else []
        # Beside global-management, a rule that denies would still deny.
        links = [BUILT_IN[MANAGEMENT]] if self.token_type == "management" else own
        values: dict[str, Any] = {"Description": with_mark(self.name, self.mark)}
        if self.rules is None:
            links = links + [
                id_ for id_ in linked_ids(live.token, "Policies") if id_ not in (BUILT_IN[MANAGEMENT], *own)
            ]
        else:
            values |= {sort: [] for sort in _OTHER_GRANTS}
        if not live.token:
            values |= {"AccessorID": identity.new_accessor(cloud, self), "SecretID": self.token}
        # Written without its own rules, a legacy token becomes a current one.
        upgraded = live.token and {name: value for name, value in live.token.items() if name not in ("Rules", "Type")}
        token = write(cloud, "token", upgraded, Policies=[{"ID": id_} for id_ in links], **values)
        return identity.token_outputs(cloud, self, token, self.token)

    def delete(self, cloud: ConsulCloud) -> None:
        """The token goes first, so that it is never without its rules that deny."""
        for noun, item in self.raw._asdict().items():
            if item:
                cloud.client.delete(f"acl/{noun}/{id_of(item)}")


@terraform.render.register
def _(acl: ACL, module: Terraform) -> Iterator[Block]:
    Tf.render(acl, only=())  # refuses a chosen secret
    description = with_mark(acl.name, acl.mark)
    policies: list[Any] = []
    body: dict[str, Any]
    if acl.rules is not None:
        body = {"name": acl.policy_name, "description": description, "rules": terraform_rules(acl.rules)}  # type: ignore[arg-type]
        yield Block("consul_acl_policy", body, "rules", lambda live: live.raw.policy and live.raw.policy["ID"])
        policies = [Expression(f"{module.address(acl, 'consul_acl_policy', 'rules')}.name")]
    body = {"description": description, "policies": [MANAGEMENT] if acl.token_type == "management" else policies}
    live = module.live.get(acl.task_id)
    if live and live.raw.token and live.raw.token["Local"]:
        body["local"] = True  # or Terraform would replace it
    yield Block("consul_acl_token", body, "acl", lambda live: live.outputs.get("id"))
