"""A template's text, and what it says. The evaluator is imported late, because every plan imports this package."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.engine import Problem, ReconError

if TYPE_CHECKING:
    from reconciler.cfn import Parameter, Resolution, Template

NESTED_TYPES = ("AWS::CloudFormation::Stack", "AWS::Serverless::Application")
IAM, NAMED_IAM, AUTO_EXPAND = "CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"
_GIVE_OR_KEEP = "Give it a value. If the stack exists and has one, you can list it in `keep_parameters` instead."

# The types that need a capability, each with the property that gives it a name.
_IAM_NAMES = {
    "AWS::IAM::AccessKey": "",
    "AWS::IAM::Group": "GroupName",
    "AWS::IAM::InstanceProfile": "InstanceProfileName",
    "AWS::IAM::ManagedPolicy": "ManagedPolicyName",
    "AWS::IAM::Policy": "",
    "AWS::IAM::Role": "RoleName",
    "AWS::IAM::User": "UserName",
    "AWS::IAM::UserToGroupAddition": "",
}

Values = Mapping[str, str | None]
"""Parameters' values. None is one that will be given, but is not known or must not be shown."""


class Place(NamedTuple):
    """Where a template is deployed, as far as that is known."""

    stack_name: str | None
    region: str | None
    account: str | None


class Body:
    def __init__(self, text: str, file: str = "") -> None:
        self.text, self.file = text, file
        self.size = len(text.encode(errors="replace"))

    @cached_property
    def template(self) -> "Template":
        from reconciler.cfn import Template

        return Template(self.text, self.file)

    @property
    def is_readable(self) -> bool:
        """CloudFormation takes some templates that recon does not, and may return one damaged."""
        try:
            return self.template.parameters is not None
        except ReconError:
            return False

    @property
    def parameters(self) -> Mapping[str, "Parameter"]:
        return self.template.parameters

    @property
    def secrets(self) -> set[str]:
        return {name for name, parameter in self.parameters.items() if parameter.no_echo}

    @cached_property
    def resources(self) -> dict[str, dict[str, Any]]:
        """One that a loop makes is there once, under its pattern of a name."""
        return dict(_with_loop_bodies(self.template.section("Resources")))

    @cached_property
    def resource_types(self) -> dict[str, str]:
        return {name: str(each.get("Type")) for name, each in self.resources.items()}

    @property
    def nests(self) -> bool:
        return any(kind in NESTED_TYPES for kind in self.resource_types.values())

    def may_output(self, name: str) -> bool:
        outputs = self.template.section("Outputs")
        is_open = self.template.macros or any(key.startswith("Fn::") for key in outputs)
        return name in outputs or bool(is_open and name.isalnum())

    def capabilities(self) -> dict[str, str]:
        """The capabilities that it needs, each with the first thing that needs it."""
        transforms = self.template.transforms
        needed = {AUTO_EXPAND: f"the transform {transforms[0]}"} if transforms else {}
        for name, kind in self.resource_types.items():
            if kind in _IAM_NAMES:
                properties = self.resources[name].get("Properties")
                is_named = isinstance(properties, dict) and isinstance(properties.get(_IAM_NAMES[kind]), str | dict)
                needed.setdefault(NAMED_IAM if is_named and not _may_vanish(properties, kind) else IAM, name)
        if NAMED_IAM in needed:
            needed.pop(IAM, None)
        return needed

    def problems(self, values: Values, capabilities: Collection[str], place: Place) -> list[Problem]:
        """What CloudFormation would reject. Faults of the task have paths within it, and no file."""
        from reconciler.cfn import check_parameters

        def in_task(problem: Problem) -> Problem:
            name = problem.path[1]
            remedy = problem.remedy if name in values else _GIVE_OR_KEEP
            return Problem(problem.message, remedy, ("parameters", name))

        checked = check_parameters(self.template, _for_evaluator(values))
        found = [each if each.path[2:] else in_task(each) for each in checked]
        if not found:
            try:
                self.resolve(values, place)
            except ReconError as error:
                found += error.problems
        return [*found, *capability_problems(self.capabilities(), capabilities)]

    def resolve(self, values: Values, place: Place) -> "Resolution":
        """NoEcho parameters stay references, so that nothing that comes of this can quote one."""
        from reconciler.cfn import resolve

        known = {name: value for name, value in values.items() if name in self.parameters}
        hidden = dict.fromkeys(self.secrets)
        name, region, account = place
        return resolve(self.template, _for_evaluator(known | hidden), region=region, account=account, stack_name=name)

    def exports_and_imports(self, values: Values, place: Place) -> tuple[Collection[str], Collection[str]]:
        """Stand-ins for an unknown region and account let names that are built from them match across stacks."""
        assumed = Place(place.stack_name, place.region or "us-east-1", place.account or "000000000000")
        for each in (assumed, place):
            with suppress(ReconError):
                resolution = self.resolve(values, each)
                return resolution.exports.keys(), resolution.imports
        return (), ()


def capability_problems(needed: Mapping[str, str], given: Collection[str]) -> Iterator[Problem]:
    for capability, cause in needed.items():
        if capability not in given and not (capability == IAM and NAMED_IAM in given):
            yield Problem(f"lacks {capability}, which {cause} needs", "Add it to the list.", ("capabilities",))


def _with_loop_bodies(entries: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, entry in entries.items():
        match entry:
            case dict():
                yield name, entry
            case [_, _, dict() as body]:
                yield from _with_loop_bodies(body)


def _may_vanish(properties: Any, kind: str) -> bool:
    return "AWS::NoValue" in str(properties[_IAM_NAMES[kind]])


def _for_evaluator(values: Values) -> dict[str, Any]:
    from reconciler.cfn import UNKNOWN

    return {name: UNKNOWN if value is None else value for name, value in values.items()}
