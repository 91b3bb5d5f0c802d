"""Resolving a template, and what can be asked of the outcome."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from reconciler.cfn import writing
from reconciler.cfn.evaluator import macro_cause
from reconciler.cfn.inputs import Inputs
from reconciler.cfn.loops import Unexpanded
from reconciler.cfn.parameters import parameter_problems
from reconciler.cfn.sections import EVALUATED_SECTIONS, Evaluation
from reconciler.cfn.template import Template
from reconciler.cfn.values import Cause, Pending, entries, has_dynamic_reference, plain, walk
from reconciler.errors import Path, Problem, raise_any, suggest

Source = Template | str | Mapping[str, Any]

_DYNAMIC_REFERENCE = re.compile(r"\{\{resolve:(?:\$\{[^{}]*\}|[^{}])*(?:\}\})?")


class Resolution:
    """A resolved template. What cannot be known offline stays in it as an intrinsic function."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation

    @cached_property
    def template(self) -> dict[str, Any]:
        """The template as plain values, the caller's to change."""
        return dict(plain(self._evaluation.value))

    @cached_property
    def unknowns(self) -> tuple[Problem, ...]:
        """Each reason why a value stays unresolved, at the first place where it shows."""
        places: dict[Cause, Path] = {macro_cause(name): ("Transform",) for name in self._evaluation.template.macros}
        for cause, path in self._causes():
            places.setdefault(cause, path)
        return tuple(self._evaluation.problem(path, *cause) for cause, path in places.items())

    @property
    def notes(self) -> tuple[Problem, ...]:
        """What is no error but may mislead: zones taken from a table, and resolvers that look misspelt."""
        scope, notes = self._evaluation.scope, []
        if scope.assumed_zones:
            message = "Fn::GetAZs gave the region's usual zones; an account may see others"
            notes.append(self._evaluation.problem((), message, "Give yours under Fn::GetAZsResolvers."))
        given = {*scope.inputs.refs, *scope.inputs.parameters}
        unset = [name for name in scope.template.parameters if name not in given]
        for name in scope.inputs.refs:
            if name not in scope.values and name not in scope.sources["Resources"] and (remedy := suggest(name, unset)):
                notes.append(self._evaluation.problem((), f"{name} in RefResolvers is not a parameter", remedy))
        return tuple(notes)

    @property
    def exports(self) -> dict[str, Any]:
        """The exported values by name, leaving out those whose name is unknown."""
        outputs = [each for each in self.template.get("Outputs", {}).values() if isinstance(each, dict)]
        named = [(each["Export"].get("Name"), each) for each in outputs if isinstance(each.get("Export"), dict)]
        return {name: output.get("Value") for name, output in named if isinstance(name, str)}

    @property
    def imports(self) -> tuple[str, ...]:
        """The known names that Fn::ImportValue asks for, outside branches known not to be taken."""
        return tuple(self._evaluation.evaluator.imports)

    def explain(self, path: str) -> str:
        """How the value at a path such as `Resources.Bucket.Properties.Tags[0].Value` came about."""
        from reconciler.cfn.explain import explain

        return explain(self._evaluation, path)

    def to_json(self) -> str:
        return writing.to_json(self._evaluation.value)

    def to_yaml(self) -> str:
        return writing.to_yaml(self._evaluation.value)

    def _causes(self) -> Iterator[tuple[Cause, Path]]:
        value = {} if self._evaluation.survey.all_known else self._evaluation.value
        sections = {name: value[name] for name in EVALUATED_SECTIONS if name in value}
        for path, holder in walk({"Rules": self._evaluation.rules, **sections}):
            if type(holder) is Pending:
                yield from ((cause, path) for cause in holder.causes())
            elif type(holder) is Unexpanded:
                yield holder.cause, path
            for step, child in entries(holder):
                if has_dynamic_reference(child):
                    for reference in _DYNAMIC_REFERENCE.findall(child):
                        yield Cause(f"the dynamic reference {reference} is read on deployment"), (*path, step)


def resolve(
    template: Source,
    parameters: Mapping[str, Any] | None = None,
    *,
    region: str | None = None,
    account: str | None = None,
    stack_name: str | None = None,
    inputs: Inputs | None = None,
    show_secrets: bool = False,
) -> Resolution:
    """Evaluate a template's text or mapping. Raises ReconError for what CloudFormation would reject.

    A parameter that has no value, or the value UNKNOWN, stays a Ref. So does a NoEcho one, unless `show_secrets`.
    """
    template = _parsed(template)
    inputs = (inputs or Inputs()).overridden(parameters, region=region, account=account, stack_name=stack_name)
    declared = template.parameters
    answered = {name: value for name, value in inputs.refs.items() if name in declared}
    # For an SSM type, RefResolvers give the content, while the constraints are on the name.
    checked = {name: each for name, each in declared.items() if not (each.from_ssm and name in answered)}
    given = {
        name: value
        for name, value in {**inputs.parameters, **answered}.items()
        if name in checked or name not in declared
    }
    raise_any(_placed(template, parameter_problems(checked, given, require_all=False)))
    return Resolution(Evaluation(template, inputs, show_secrets=show_secrets))


def check_parameters(template: Source, given: Mapping[str, Any]) -> list[Problem]:
    """Every undeclared name, missing value and broken constraint. A value of UNKNOWN passes."""
    template = _parsed(template)
    return _placed(template, parameter_problems(template.parameters, given, require_all=True))


def _parsed(source: Source) -> Template:
    return source if isinstance(source, Template) else Template(source)


def _placed(template: Template, problems: Iterable[Problem]) -> list[Problem]:
    return [template.problem(problem.path, problem.message, problem.remedy) for problem in problems]
