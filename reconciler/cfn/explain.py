"""How one value of the result came about."""

import json
import re
from collections.abc import Iterator
from typing import Any

from reconciler.cfn import sub
from reconciler.cfn.evaluator import function_name
from reconciler.cfn.forms import PSEUDO_NAMES, Slot, pieces
from reconciler.cfn.sections import EVALUATED_SECTIONS, Evaluation
from reconciler.cfn.values import NO_VALUE, Fault, is_pending
from reconciler.errors import Path, Problem, ReconError, dotted, suggest

_DEEPEST = 30
_WIDEST = 200


def explain(evaluation: Evaluation, wanted: str) -> str:
    explainer = _Explainer(evaluation)
    try:
        with evaluation.evaluator.doubting():
            return "\n".join(explainer.lines(wanted))
    except Fault as fault:
        raise ReconError(evaluation.problem((), f"cannot explain {wanted}: {fault.message}")) from None


class _Explainer:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._scope, self._evaluator = evaluation, evaluation.scope, evaluation.evaluator
        self._shown: dict[str, None] = {}

    def lines(self, wanted: str) -> Iterator[str]:
        rest = re.sub(r"\[([0-9]+)\]", r".\1", wanted)
        path: Path = ()
        value: Any = self._evaluation.value
        while rest:
            step, rest = self._next_step(value, rest, path)
            path = (*path, step)
            if isinstance(value, dict) and step not in value:
                yield f"{dotted(path)} is left out{self._place(path)}"
                source = self._source(path)[-1]
                is_entry = len(path) == 2
                yield from self._condition(source.get("Condition"), 1) if is_entry else self._steps(source, 1)
                return
            value = value[step]
        yield f"{dotted(path)} = {json.dumps(value, ensure_ascii=False)}{self._place(path)}"
        if path and path[0] in EVALUATED_SECTIONS:
            *choices, source = self._source(path)
            steps = [line for name in choices for line in self._condition(name, 1)]
            if path[0] == "Conditions" or (len(path) == 3 and path[2] == "Condition"):
                steps += self._condition(path[1] if path[0] == "Conditions" else source, 1) if path[1:] else ()
            else:
                steps += self._steps(source, 1)
            yield from steps or ["  as written in the template"]

    def _place(self, path: Path) -> str:
        line = self._evaluation.line(path)
        return f"  ({self._evaluation.template.file or 'line'}:{line})" if line else ""

    def _next_step(self, value: Any, rest: str, path: Path) -> tuple[str | int, str]:
        """Keys may hold dots, as file names do, so the longest one that fits is taken."""
        steps: dict[str, str | int] = {}
        if isinstance(value, list):
            steps = {str(index): index for index in range(len(value))}
        elif isinstance(value, dict):
            source = self._source(path)[-1] if path and path[0] in EVALUATED_SECTIONS else {}
            dropped = source if isinstance(source, dict) and not function_name(source) else ()
            steps = {key: key for key in (*value, *dropped) if key in value or not key.startswith("Fn::")}
        if not (fitting := [name for name in steps if f"{rest}.".startswith(f"{name}.")]):
            word = rest.split(".")[0]
            remedy = suggest(word, steps, "Write a path such as Resources.Bucket.Properties.Tags[0].Value.")
            raise ReconError(Problem(f"has no {word!r} to explain", remedy, path, file=self._evaluation.template.file))
        name = max(fitting, key=len)
        return steps[name], rest[len(name) + 1 :]

    def _source(self, path: Path) -> list[Any]:
        """The conditions that chose the way to `path`, and last the expression that gave its value."""
        node: Any = self._evaluation.sources
        choices = []
        for step in path:
            while function_name(node) == "Fn::If" and (branch := self._taken(node)):
                choices.append(node["Fn::If"][0])
                node = branch[0]
            if function_name(node):
                break
            if isinstance(node, list):
                node = [item for item in node if self._value(item) is not NO_VALUE][int(step)]
            elif isinstance(node, dict):
                node = node[step] if step in node else self._evaluator.expand(node)[0].get(str(step))
        return [*choices, node]

    def _taken(self, node: dict[str, Any]) -> list[Any]:
        name, if_true, if_false = node["Fn::If"]
        holds = self._evaluator.named_condition(name)
        return [] if is_pending(holds) else [if_true if holds else if_false]

    def _value(self, node: Any) -> Any:
        try:
            return self._evaluator.evaluate(node)
        except Fault:
            return node  # a part that evaluation never needed

    def _condition(self, name: Any, depth: int) -> Iterator[str]:
        name = self._value(name)
        if isinstance(name, str) and name in (conditions := self._scope.sources["Conditions"]):
            holds = self._scope.condition(name)
            yield f"{'  ' * depth}condition {name} is {'unknown' if is_pending(holds) else _brief(holds)}"
            if self._is_new(f"condition {name}", depth):
                yield from self._steps(conditions[name], depth + 1, in_condition=True)

    def _is_new(self, label: str, depth: int) -> bool:
        is_new = label not in self._shown and depth < _DEEPEST
        self._shown[label] = None
        return is_new

    def _steps(self, node: Any, depth: int, *, in_condition: bool = False) -> Iterator[str]:
        if in_condition and isinstance(node, dict) and list(node) == ["Condition"]:
            yield from self._condition(node["Condition"], depth)
        elif name := function_name(node):
            yield from self._call(name, node, depth, in_condition)
        elif isinstance(node, dict | list):
            for child in self._evaluator.expand(node)[0].values() if isinstance(node, dict) else node:
                yield from self._steps(child, depth, in_condition=in_condition)

    def _call(self, name: str, node: dict[str, Any], depth: int, in_condition: bool) -> Iterator[str]:
        argument, value = node[name], self._value(node)
        label = f"{name} {argument if isinstance(argument, str) and name == 'Ref' else _brief(argument)}"
        note, parts = "", [argument]
        if value is node:
            return
        if name in ("Ref", "Fn::GetAtt"):
            note, parts = self._origin(self._value(argument), name)
        elif name == "Fn::Sub":
            text, own = argument if isinstance(argument, list) else (argument, {})
            names = dict.fromkeys(sub.parse(text)[1::2]) if isinstance(text, str) else own
            parts = [own[each] if each in own else sub.implied(each) for each in names]
        elif name == "Fn::If":
            label, parts = f"{name} {_brief(argument[0])}", self._taken(node) or argument[1:]
        if is_pending(value):
            note = "NoEcho" if value.secret is not None else value.cause.message if value.cause else note
        outcome = "is hidden" if note == "NoEcho" else "is unknown" if is_pending(value) else f"= {_brief(value)}"
        yield f"{'  ' * depth}{label} {outcome}" + (f"  ({note})" if note else "")
        if name == "Fn::If":
            yield from self._condition(argument[0], depth + 1)
        if name not in ("Ref", "Fn::GetAtt") or self._is_new(label, depth):
            yield from self._steps(parts, depth + 1, in_condition=in_condition)

    def _origin(self, target: Any, function: str) -> tuple[str, list[Any]]:
        """Where a Ref or an attribute got its value, and the expressions behind that."""
        inputs = self._scope.inputs
        if function == "Ref":
            target = [target, "Ref"]
        target = target.split(".", 1) if isinstance(target, str) else target
        if not isinstance(target, list) or not all(isinstance(part, str) for part in target):
            return "", []
        name, attribute = target[0], ".".join(target[1:])
        given = (*inputs.refs, *inputs.parameters) if function == "Ref" else inputs.attributes.get(name, {})
        if (name if function == "Ref" else attribute) in given:
            return "given", []
        if name in self._scope.values:
            default = (
                "the parameter's default" if name in self._scope.template.parameters else "follows from the region"
            )
            return "" if name == "AWS::NoValue" else default, []
        if not (form := self._scope.form(name, attribute)):
            return "", []
        parts = []
        for slot in pieces(form):
            if isinstance(slot, Slot) and slot.name in PSEUDO_NAMES:
                parts.append({"Ref": PSEUDO_NAMES[slot.name]})
            elif isinstance(slot, Slot):
                parts.append(self._source(("Resources", name, "Properties", slot.name))[-1])
        return f"{form} of {name}", parts


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]}..."
