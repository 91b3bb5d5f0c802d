"""Evaluating a whole template, section by section and each entry after those it refers to."""

from collections.abc import Callable
from typing import Any

from reconciler.cfn.evaluator import Evaluator
from reconciler.cfn.inputs import Inputs
from reconciler.cfn.loops import stays
from reconciler.cfn.scope import FAILED, Scope
from reconciler.cfn.template import Template
from reconciler.cfn.values import (
    MAX_SIZE,
    NO_VALUE,
    Budget,
    Fault,
    Overgrown,
    Pending,
    Survey,
    as_list,
    as_mapping,
    as_text,
    is_pending,
)
from reconciler.errors import Path, Problem, ReconError, raise_any

EVALUATED_SECTIONS = ("Conditions", "Resources", "Outputs", "Metadata")
MAX_PROBLEMS = 50


class Evaluation:
    """One template with one set of inputs. `value` is the result, whose equal parts are shared."""

    def __init__(self, template: Template, inputs: Inputs, *, show_secrets: bool) -> None:
        self.template, self._budget = template, Budget()
        self._origins: dict[Path, Path] = {}
        self._problems: list[Problem] = []
        self.sources: dict[str, Any] = dict(template.value)
        try:
            self.scope = Scope(template, inputs, self._budget, show_secrets=show_secrets)
            self.evaluator = Evaluator(self.scope, self._budget)
            self.value = self._sections(show_secrets)
        except Fault as fault:
            self._problems.append(self.problem(fault.path, fault.message, fault.remedy))
        raise_any(self._problems)

    def line(self, path: Path) -> int:
        """The line behind a path of the result, which for an entry that a loop made is in the loop."""
        return self.template.line((*self._origins.get(path[:2], path[:2]), *path[2:])) if path else 0

    def problem(self, path: Path, message: str, remedy: str = "") -> Problem:
        return Problem(message, remedy, path, file=self.template.file, line=self.line(path))

    def _sections(self, show_secrets: bool) -> dict[str, Any]:
        evaluate = self.evaluator.evaluate
        self.scope.is_open |= "Fn::Transform" in self.template.section("Resources")
        results = {"Conditions": self._section("Conditions", self.evaluator.truth)}
        self.rules = self._section("Rules", self._rule)
        raise_any(self._problems)
        results["Resources"] = self._section("Resources", self._resource)
        results["Outputs"] = self._section("Outputs", self._output)
        value = {name: results.get(name, section) for name, section in self.template.value.items()}
        if "Metadata" in value:
            try:
                value["Metadata"] = evaluate(value["Metadata"])
            except Fault as fault:
                raise fault.under("Metadata") from None
        if not show_secrets and self.template.parameters:
            value["Parameters"] = {name: self._masked(name, body) for name, body in value["Parameters"].items()}
        self.survey = Survey(value)
        if self.survey.size > MAX_SIZE:
            raise Overgrown(f"the resolved template is past the limit of {MAX_SIZE:,} characters")
        return value

    def _masked(self, name: str, declaration: dict[str, Any]) -> dict[str, Any]:
        if not self.template.parameters[name].no_echo:
            return declaration
        masks = {"Default": "****", "AllowedValues": ["****"]}
        return {key: masks.get(key, value) for key, value in declaration.items()}

    def _section(self, section: str, evaluate: Callable[[Any], Any]) -> dict[str, Any]:
        try:
            entries, origins = self.evaluator.expand(self.template.section(section))
            unexpanded = {
                key: self.evaluator.evaluate({key: entries[key]}) for key in entries if key == "Fn::Transform"
            }
        except Fault as fault:
            raise fault.under(section) from None
        self._origins |= {(section, key): (section, *origin) for key, origin in origins.items()}
        sources = {key: entry for key, entry in entries.items() if not stays(key)}
        self.scope.is_open |= len(sources) < len(entries) and section != "Outputs"
        self.sources[section] = self.scope.sources[section] = sources
        done = self.scope.done[section] = {}
        for name in sources:
            if name not in done:
                self._finish(section, name, evaluate)
        results = {key: done.get(key, entry) for key, entry in entries.items() if done.get(key) is not NO_VALUE}
        if not unexpanded:
            return results
        macro = unexpanded["Fn::Transform"]
        return Pending(results | macro, macro.cause)

    def _finish(self, section: str, first: str, evaluate: Callable[[Any], Any]) -> None:
        """Evaluate an entry, and again after those that it awaited. A list, not the call stack, holds the chain."""
        sources, done, awaited = self.scope.sources[section], self.scope.done[section], self.scope.awaited
        stack = [first]
        chain: dict[str, None] = {}
        while stack:
            name = stack[-1]
            if name in done:
                chain.pop(stack.pop(), None)
                continue
            chain[name] = None
            try:
                value = evaluate(sources[name])
            except Overgrown as fault:
                raise fault.under(section, name) from None
            except Fault as fault:
                value = FAILED
                if not awaited:
                    self._report((section, name, *fault.path), fault.message, fault.remedy)
            if start := next((other for other in awaited if other in chain), None):
                cycle = [*list(chain)[list(chain).index(start) :], start]
                self._report((section, start), f"circular dependency: {' -> '.join(cycle)}", "Remove one reference.")
                done[name] = FAILED
            elif awaited:
                stack += reversed(awaited)
            else:
                done[name] = value
            awaited.clear()

    def _report(self, path: Path, message: str, remedy: str) -> None:
        self._problems.append(self.problem(path, message, remedy))
        if len(self._problems) >= MAX_PROBLEMS:
            raise ReconError(*self._problems, Problem(f"stopped after {MAX_PROBLEMS} errors", file=self.template.file))

    def _conditional(self, entry: dict[str, Any]) -> Any:
        try:
            holds = self.evaluator.named_condition(entry["Condition"]) if "Condition" in entry else True
        except Fault as fault:
            raise fault.under("Condition") from None
        if holds is False:
            return NO_VALUE
        with self.evaluator.doubting(holds is not True):
            value = as_mapping(self.evaluator.evaluate(entry), "the entry")
        return value | {"Condition": True} if holds is True and "Condition" in entry else value

    def _resource(self, entry: Any) -> Any:
        resource = self._conditional(as_mapping(entry, "a resource"))
        if resource is NO_VALUE:
            return resource
        if not isinstance(resource.get("Type"), str) and not is_pending(resource):
            raise Fault("has no Type")
        after = resource.get("DependsOn") or []
        for name in after if isinstance(after, list) else [after]:
            try:
                if not is_pending(name):
                    self.scope.depend_on(as_text(name, "a resource's name"))
            except Fault as fault:
                if not (fault.avoidable and resource.get("Condition", True) is not True):
                    raise fault.under("DependsOn") from None
        return resource

    def _output(self, entry: Any) -> Any:
        output = self._conditional(as_mapping(entry, "an output"))
        if type(output) is dict and output.get("Value") is None:
            raise Fault("has no Value")
        return output

    def _rule(self, entry: Any) -> Any:
        rule, truth = as_mapping(entry, "a rule"), self.evaluator.truth
        if truth(rule.get("RuleCondition", True)) is not True:
            return None
        for index, assertion in enumerate(as_list(rule.get("Assertions"), "Assertions")):
            try:
                if truth(as_mapping(assertion, "an assertion").get("Assert")) is False:
                    remedy = as_text(assertion.get("AssertDescription", ""))
                    return self.scope.misfit({}, "the parameters break this rule", remedy)
            except Fault as fault:
                raise fault.under("Assertions", index) from None
        return None
