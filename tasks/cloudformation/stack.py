from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path as FilePath
from typing import Annotated, Any, ClassVar, Literal, Self

from reconciler.engine import (
    Action,
    Change,
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    Local,
    Output,
    Outputs,
    Problem,
    ReconError,
    Required,
    Task,
    To,
    Verbatim,
    WriteOnly,
    between,
    has_references,
    is_known,
    matches,
    model,
    secrets,
)
from reconciler.engine.marks import DIRECT
from reconciler.engine.references import SECRETS, resolve
from reconciler.engine.spec import Spec
from reconciler.engine.task import REGION
from reconciler.errors import Path, raise_any
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, description
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions, Tagged, listed_stacks
from reconciler.tasks.cloudformation import difference, planning, statuses, wiring, writing
from reconciler.tasks.cloudformation.body import Body, Place
from reconciler.tasks.cloudformation.deployed import Deployed, has_copied_mark, is_part_of_another
from reconciler.tasks.cloudformation.operations import Item
from reconciler.tasks.cloudformation.source import Source
from reconciler.tasks.iam import IAMRole

Capability = Literal["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
_FOLLOWS_PARENT = Cfn.refused("a nested stack takes this from its parent: remove it, and set it when deploying that")
_STACK_NAME = matches(r"[A-Za-z][A-Za-z0-9-]{0,127}", "at most 128 letters, digits and hyphens, starting with a letter")


@model
class Stack(Tagged):
    """A CloudFormation stack. Its outputs are attributes, as in `${{ Stack/network.VpcId }}`."""

    service = "cloudformation"
    types = (Cfn("AWS::CloudFormation::Stack"), Tf("aws_cloudformation_stack", lambda live: live.deployed.id))
    replaces_within = True
    permissions = Permissions(
        sweep="DescribeStacks ListStacks ListStackResources",
        read="GetTemplate GetTemplateSummary DescribeStackEvents s3:GetObject s3:GetBucketLocation ssm:GetParameters",
        write="CreateStack UpdateStack DeleteStack UpdateTerminationProtection CreateChangeSet DescribeChangeSet"
        " ExecuteChangeSet DeleteChangeSet ListChangeSets TagResource UntagResource iam:PassRole s3:PutObject"
        " s3:GetObjectVersion",
    )
    source: ClassVar[Source | None] = None
    """On a declared stack that has a template."""
    deployed: ClassVar[Deployed]
    """On a live one."""
    id = Output(Cfn("Ref"))

    name: Annotated[str, Immutable, _STACK_NAME, Aws(None), "Unique in the region."]
    template: Annotated[
        str | Mapping[str, Any] | None,
        Required,
        Verbatim,
        Aws(None),
        Tf(None),
        "A path from the manifest, an `s3://bucket/key` URL, or the template itself.",
    ] = None
    parameters: Annotated[
        Mapping[str, str | Sequence[str]] | None, Api(None), "One that is left out takes its default."
    ] = None
    keep_parameters: Annotated[
        Sequence[str] | None,
        WriteOnly,
        Api(None),
        Cfn.refused("a nested stack cannot keep a value: give it under `parameters`"),
        Tf.refused("Terraform cannot keep a value: give it under `parameters`"),
        "Parameters that keep their deployed value. A NoEcho one with a default does so whenever it is left out.",
    ] = None
    capabilities: Annotated[Sequence[Capability] | None, WriteOnly, Cfn(None), "What the template may do."] = None
    role_arn: Annotated[
        Link | None,
        To(IAMRole, "arn"),
        Api("RoleARN"),
        Tf("iam_role_arn"),
        _FOLLOWS_PARENT,
        "The service role that CloudFormation acts as.",
    ] = None
    on_failure: Annotated[
        Literal["ROLLBACK", "DELETE", "DO_NOTHING"] | None,
        WriteOnly,
        Default("ROLLBACK"),
        _FOLLOWS_PARENT,
        "What becomes of a create that fails.",
    ] = None
    disable_rollback: Annotated[
        bool | None, WriteOnly, Default(False), _FOLLOWS_PARENT, "True is the same as `on_failure: DO_NOTHING`."
    ] = None
    timeout_in_minutes: Annotated[int | None, WriteOnly, between(1, 43200), "When a create counts as failed."] = None
    enable_termination_protection: Annotated[
        bool | None,
        Default(False),
        _FOLLOWS_PARENT,
        Tf.refused("Terraform has no argument for it: use `protect: true`"),
        "CloudFormation refuses to delete the stack. recon never lifts this in order to delete.",
    ] = None
    create_only: Annotated[bool | None, Local, "An apply fails if the stack exists, even from an earlier run."] = None
    template_s3_region: Annotated[str | None, Local, REGION, "The region of an `s3://` template. Unset: found."] = None
    template_bucket: Annotated[str | None, Local, "The bucket through which a template over 51,200 bytes goes."] = None
    wait_minutes: Annotated[
        float | None,
        Local,
        between(0, 86400),
        "How long to wait for an operation. Unset: an hour past the timeout, or 10 seconds in a read-only plan.",
    ] = None

    @property
    def body(self) -> Body | None:
        return self.source.body if self.source else None

    @property
    def given(self) -> dict[str, str]:
        """The parameters as they are sent."""
        return {
            name: each if isinstance(each, str) else ",".join(each) for name, each in (self.parameters or {}).items()
        }

    @property
    def patience(self) -> float:
        return 60 * (60 + (self.timeout_in_minutes or 0) if self.wait_minutes is None else self.wait_minutes)

    def kept(self, actual: Self | None) -> set[str]:
        """The parameters that keep their deployed value. No plan could show a secret falling back to its default."""
        if not (actual and self.body):
            return set()
        return ({*(self.keep_parameters or ()), *self.body.secrets} - self.given.keys()) & actual.deployed.values.keys()

    def may_lose_data(self, cloud: AwsCloud) -> bool:
        return self.task_id in map(cloud.graph.full_id, cloud.run.options.replace)

    # Offline

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.disable_rollback and self.on_failure not in (None, "DO_NOTHING"):
            yield Problem(f"contradicts on_failure: {self.on_failure}", "Keep one of them.", ("disable_rollback",))
        if self.role_arn == "":
            yield Problem("cannot be empty: a stack's role can be changed, but never removed", path=("role_arn",))
        for name in self.given.keys() & set(self.keep_parameters or ()):
            yield Problem("is also in keep_parameters", "Keep one of them.", ("parameters", name))

    def tag_problems(self) -> Iterator[Problem]:
        yield from super().tag_problems()
        for key in (key for key, value in (self.tags or {}).items() if not value):
            yield Problem("CloudFormation allows no empty value in a stack's tag", path=("tags", key))

    def prepared(self, spec: Spec) -> Self:
        task = super().prepared(spec).replaced(parameters=self.parameters and self.given)
        if self.template is None or self.state == "absent":
            return task
        source = Source(self.template, self.origin.folder if self.origin else FilePath(), self.template_s3_region)
        if source.body:
            source.body.parameters  # noqa: B018 (a malformed template is reported before anything leans on it)
        return task.replaced(source=source)

    def ssm_parameters(self) -> Iterable[str]:
        if not self.body:
            return ["*"] if self.source else []
        declared = self.body.parameters.items()
        return [self.given.get(name) or each.default or "*" for name, each in declared if each.from_ssm]

    def secret_paths(self) -> Iterable[Path]:
        return [("parameters", name) for name in self.body.secrets] if self.body else ()

    def output(self, attribute: str) -> Output | None:
        if self.body.may_output(attribute) if self.body else attribute.isalnum() and attribute != "id":
            return Output(Cfn(f"Outputs.{attribute}"), Tf(f'outputs["{attribute}"]'), volatile=True)
        return super().output(attribute)

    def attributes(self) -> Collection[str]:
        return [*(self.body.template.section("Outputs") if self.body else ()), *super().attributes()]

    def offline(self, graph: Graph) -> tuple[dict[str, str | None], Place]:
        """The parameters and the place, as far as the manifest says."""
        values = {name: None if has_references(value) else value for name, value in self.given.items()}
        for secret in self.body.secrets & self.given.keys() if self.body else ():  # no check quotes these
            value = resolve(
                self.given[secret], lambda to: graph.secrets.get(to.attribute) if to.source == SECRETS else None
            )
            values[secret] = value if is_known(value) else None
        name = None if has_references(self.name) else self.name
        place = Place(name, self.region or graph.spec.region, getattr(graph.spec.settings.get("aws"), "account", None))
        return values | dict.fromkeys(self.keep_parameters or ()), place

    def needs(self, graph: Graph) -> Iterable[Task]:
        return wiring.needed(self, graph)

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        if self.source and self.body and self.is_wanted:
            values, place = self.offline(graph)
            yield from self.source.size_problems(self.template_bucket)
            yield from self.body.problems(values, self.capabilities or (), place)

    def completed_by(self, actual: Self) -> Self:
        """Parameters that are left out take their defaults, and no file target can state the protection."""
        return super().completed_by(actual.replaced(parameters=None, enable_termination_protection=None))

    # Reading

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        items = {item["StackId"]: item for item in listed_stacks(cloud) if item["StackStatus"] != statuses.GONE}
        for item in items.values():
            thing = cls._from_item(cloud, item)
            yield thing.replaced(mark=None) if has_copied_mark(item, items.get(item.get("ParentId"), {})) else thing

    @classmethod
    def _from_item(cls, cloud: AwsCloud, item: Item) -> Self:
        thing = cls.from_reply(item, _outputs(item), name=item["StackName"], deployed=Deployed(cloud, item))
        if thing.mark and item["StackStatus"] == statuses.EMPTIED:  # nothing is left to protect, nor can it be updated
            return thing.replaced(mark=thing.mark._replace(protect=False))
        return thing

    def find(self, cloud: AwsCloud) -> Self | None:
        options = cloud.run.options
        is_compared = self.state == "present" and not (options.destroy or options.observe or self.lifecycle == "Ignore")
        if self.source and self.source.bucket and is_compared:
            self.source.fetch(cloud)
            for name in self.body.secrets & self.given.keys() if self.body else ():
                secrets.remember(self.given[name])
        found = cloud.match(self)
        is_others = bool(found and found.mark and found.mark.owner != cloud.owner and self.writes)
        if found and statuses.is_busy(found.deployed.status) and is_compared and not is_others:
            item = planning.wait_out(cloud, self, found.deployed)
            found = None if item["StackStatus"] == statuses.GONE else self._from_item(cloud, item)
        if not found or (found.deployed.status == statuses.SHELL and not is_others):
            return None
        return found.inspect(cloud, self)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        live = self.deployed
        if wanted:
            is_managed = wanted.enable_termination_protection is not None
            return self.replaced(enable_termination_protection=live.is_protected) if is_managed else self
        needed = live.body.capabilities() if live.body.is_readable else ()
        return self.replaced(
            template=live.body.text,
            parameters={name: value for name, value in live.values.items() if name not in live.secrets},
            keep_parameters=sorted(live.secrets),
            capabilities=sorted({*(self.capabilities or ()), *needed}),
            enable_termination_protection=live.is_protected,
        )

    def steered_by(self, task: Task) -> Self:
        steered = super().steered_by(task)
        return steered.replaced(protect=None) if self.deployed.status == statuses.EMPTIED else steered

    def identity(self) -> Hashable:
        return self.deployed.id

    def built_in(self) -> str:
        if self.deployed.status == statuses.SHELL:
            return "it is the empty shell of a change set"
        if is_part_of_another(self.raw):
            return "it is part of another stack, or of a stack set"
        is_output = self.raw.get("Description", "").startswith(description(""))
        return (
            "it was deployed from recon's CloudFormation output"
            if is_output and not (self.mark and self.mark.kind)
            else ""
        )

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        if actual and actual.source:  # what `create` has just returned
            return {}
        # A nested stack, which its mark finds, has a name of CloudFormation's choosing.
        changes = Tagged.diff(self.replaced(name=None, template=None, parameters=None), actual)
        live = actual.deployed if actual else None
        if live and live.status not in statuses.SOUND:
            mended = "UPDATE_COMPLETE" if live.status == statuses.HALF_UPDATED else "CREATE_COMPLETE"
            changes["status"] = Change("status", live.status, mended)
        found: list[Change] = []
        if self.source and (body := self.body):
            label = self.source.label
            found += (
                difference.template_changes(live.body, body, label) if live else [difference.new_template(body, label)]
            )
            found += difference.parameter_changes(body, difference.filled(body, self.given, self.kept(actual)), live)
        elif live and self.given and live.body.is_readable:
            raise_any(
                Problem("the stack has no such parameter", path=("parameters", name))
                for name in self.given.keys() - live.values.keys()
            )
            found += difference.parameter_changes(live.body, self.given, live)
        return {change.field: change for change in found} | changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual:
            statuses.require_updatable(actual.deployed.status, actual.name, self.task_id)
            if changes and actual.raw.get("ParentId") and self.mark and self.mark.target == DIRECT:
                raise ReconError("is a nested stack, which only its parent may update")

    def refusals(self, actual: Self | None) -> Iterator[Problem]:
        if actual and self.create_only:
            yield Problem("exists already, and is `create_only`", "Remove that field, or choose another name.")

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        return planning.review(cloud, actions)

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        raise_any(planning.problems(cloud, self, actual, changes))
        return planning.notes(cloud, self, actual, changes)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        edited = {field.split(".")[2] for field in changes if field.startswith("template.Resources.")}
        for name, kind in self.body.resource_types.items() if self.body else ():
            if kind.startswith("AWS::IAM::") and (not actual or name in edited):
                yield f"perhaps, through {name} ({kind})"

    def check_delete(self, cloud: AwsCloud) -> None:
        if self.deployed.is_protected:
            command = "aws cloudformation update-termination-protection --no-enable-termination-protection"
            remedy = f"Run `{command} --stack-name {self.name}` first"
            is_updatable = self.deployed.status in statuses.UPDATABLE
            remedy += ", or apply `enable_termination_protection: false`." if is_updatable else "."
            raise ReconError("has termination protection, and would be deleted", remedy=remedy)
        if self.task_id not in cloud.graph.tasks and not cloud.run.options.destroy:
            planning.check_prune(self.deployed)

    @classmethod
    def sequence(cls, actions: Sequence[Action]) -> Iterable[tuple[Action, Action]]:
        return wiring.importers_first(actions)

    # Writing

    def create(self, cloud: AwsCloud) -> Self:
        item = writing.create(cloud, self)
        return self.replaced(outputs=_outputs(item), raw=item, deployed=Deployed(cloud, item))

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs:
        """Tags and the mark go with the change set."""
        return _outputs(writing.update(cloud, self, actual, changes))

    def delete(self, cloud: AwsCloud) -> None:
        writing.delete(cloud, self.deployed.id, self.patience)


def _outputs(item: Item) -> dict[str, str]:
    listed = item.get("Outputs", ())
    return {"id": item["StackId"], **{each["OutputKey"]: each.get("OutputValue", "") for each in listed}}
