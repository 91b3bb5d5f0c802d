"""The value of one expression."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from reconciler.cfn import sub
from reconciler.cfn.functions import FUNCTIONS, TESTS
from reconciler.cfn.loops import PREFIX, Loops, Unexpanded
from reconciler.cfn.scope import MissingKey, Scope
from reconciler.cfn.template import LANGUAGE_EXTENSIONS
from reconciler.cfn.values import (
    NO_VALUE,
    Budget,
    Cause,
    Fault,
    Overgrown,
    Pending,
    Survey,
    as_mapping,
    as_text,
    holds_pending,
    holds_secret,
    is_pending,
    kind_of,
    revealed,
)
from reconciler.errors import Path, suggest

_LIVE_LOOKUPS = ("Fn::GetStackOutput", "Fn::RefAll", "Fn::ValueOf", "Fn::ValueOfAll")
_ITEM_COST = 8  # reading a long list again and again makes little text, but takes time
_EXTENSIONS = ("Fn::Length", "Fn::ToJsonString")


def function_name(node: Any) -> str | None:
    if isinstance(node, dict) and len(node) == 1:
        (key,) = node
        if key == "Ref" or (key.startswith("Fn::") and not key.startswith(PREFIX)):
            return str(key)
    return None


class Evaluator:
    """Evaluates each object of the template once, however often it occurs."""

    def __init__(self, scope: Scope, budget: Budget) -> None:
        self.scope, self._budget = scope, budget
        self.imports: dict[str, None] = {}
        self._loops = Loops(self.evaluate, budget)
        self._results: dict[int, tuple[Any, Any]] = {}  # each holds its node, so that no id is reused
        self._doubtful_results: dict[int, tuple[Any, Any]] = {}
        self._in_doubt = False
        self._handlers: dict[str, Callable[[Any], Any]] = {
            "Ref": self._ref,
            "Fn::GetAtt": self._get_att,
            "Fn::If": self._if,
            "Fn::Sub": self._sub,
            "Fn::FindInMap": self._find_in_map,
            "Fn::ImportValue": self._import_value,
            "Fn::GetAZs": lambda region: self._apply(scope.zones, self.evaluate(region)),
            "Fn::And": partial(self._junction, "Fn::And", False),
            "Fn::Or": partial(self._junction, "Fn::Or", True),
            "Fn::Not": self._not,
            "Fn::Transform": lambda macro: self._mapping({"Fn::Transform": macro}),
            **{name: partial(self._function, name) for name in FUNCTIONS},
            **{name: partial(self._live_lookup, name) for name in _LIVE_LOOKUPS},
        }

    def evaluate(self, node: Any) -> Any:
        kind = type(node)
        if kind is not dict and kind is not list:
            return node
        results = self._doubtful_results if self._in_doubt else self._results
        if known := results.get(id(node)):
            return known[0]
        if kind is list:
            value = [item for item in self._items(node) if item is not NO_VALUE]
        elif len(node) == 1 and (name := function_name(node)):
            value = self._call(name, node)
        else:
            value = self._mapping(node)
        if not self.scope.awaited:
            results[id(node)] = value, node
        return value

    def truth(self, node: Any) -> Any:
        """True, False or a pending value."""
        if isinstance(node, dict) and len(node) == 1 and "Condition" in node:
            return self.named_condition(node["Condition"])
        value = self.evaluate(node)
        known = value.secret if is_pending(value) and value.secret is not None else value
        if isinstance(known, bool | str) and as_text(known) in ("true", "false"):
            return as_text(known) == "true"
        if is_pending(known):
            return known
        raise Fault(
            f"a condition must be true or false, not {kind_of(known)}", "To use another, write Condition: Name."
        )

    def named_condition(self, name: Any) -> Any:
        name = self.evaluate(name)
        return name if is_pending(name) else self.scope.condition(as_text(name, "a condition's name"))

    @contextmanager
    def doubting(self, doubt: bool = True) -> Iterator[None]:
        """Within, the code may never run, so a fault that depends on values is no error yet."""
        before, self._in_doubt = self._in_doubt, self._in_doubt or doubt
        try:
            yield
        finally:
            self._in_doubt = before

    def expand(self, mapping: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Path]]:
        for key in mapping:
            if key.startswith(PREFIX):
                try:
                    self._require_extensions("Fn::ForEach")
                except Fault as fault:
                    raise fault.under(key) from None
                return self._loops.expand(mapping)
        return mapping, {}

    def _items(self, nodes: list[Any], evaluate: Callable[[Any], Any] | None = None) -> list[Any]:
        evaluate = evaluate or self.evaluate
        values: list[Any] = []
        try:
            for node in nodes:
                values.append(evaluate(node))
        except Fault as fault:
            raise fault.under(len(values)) from None
        return values

    def _at(self, node: Any, *steps: str | int) -> Any:
        try:
            return self.evaluate(node)
        except Fault as fault:
            raise fault.under(*steps) from None

    def _mapping(self, node: dict[str, Any]) -> Any:
        origins: dict[str, Path] = {}
        has_functions = "Fn::" in "".join(node)
        if has_functions:
            node, origins = self.expand(node)
        result = {}
        try:
            for key, child in node.items():
                if type(child) is str or (child := self.evaluate(child)) is not NO_VALUE:
                    result[key] = child
        except Fault as fault:
            raise fault.under(*origins.get(key, (key,))) from None
        return self._with_functions(result) if has_functions else result

    def _with_functions(self, mapping: dict[str, Any]) -> Any:
        if "Fn::Transform" in mapping:
            macro = mapping["Fn::Transform"]
            macro = macro[0] if isinstance(macro, list) and macro else macro
            name = macro.get("Name") if isinstance(macro, dict) else None
            return Pending(mapping, macro_cause(name if isinstance(name, str) else "Fn::Transform"))
        for key, value in mapping.items():
            if isinstance(value, Unexpanded):
                return Pending(mapping, value.cause)
            if key in self._handlers and key != "Ref" and not self.scope.is_open:
                raise Fault("a function must be the only key of its mapping", "Check the indentation.").under(key)
        return mapping

    def _call(self, name: str, node: dict[str, Any]) -> Any:
        try:
            if handler := self._handlers.get(name):
                return handler(node[name])
            if self.scope.template.macros:
                return Pending(node, Cause(f"{name} is left to a macro"))
            raise Fault("is not a function", suggest(name, self._handlers))
        except Fault as fault:
            if fault.avoidable and self._in_doubt:
                return Pending(node, Cause(f"{name} fails if an unknown condition leads to it: {fault.message}"))
            raise fault.under(name) from None

    def _apply(self, compute: Callable[..., Any], *arguments: Any, is_test: bool = False) -> Any:
        """Compute. If a NoEcho value held that up, compute with it too, and keep the outcome hidden."""
        result = compute(*arguments)
        if not (self.scope.has_secrets and is_pending(result) and holds_secret(list(arguments))):
            return result
        self._budget.spend(Survey(list(arguments)).size)
        try:
            actual = compute(*map(revealed, arguments))
        except Fault as fault:
            if not isinstance(fault, Overgrown):
                fault.message, fault.remedy = "fails on a value from a NoEcho parameter", "--show-secrets says why."
            raise
        actual = revealed(actual)
        if not holds_pending(actual):
            return actual if is_test or actual is NO_VALUE else Pending(result, secret=actual)
        if is_pending(actual) and actual.cause and not result.cause:
            return Pending(result, Cause("what a NoEcho value names is not known", "--show-secrets says why."))
        return result

    def _require_extensions(self, feature: str) -> None:
        template = self.scope.template
        if LANGUAGE_EXTENSIONS not in template.transforms and not template.macros:
            raise Fault(f"{feature} is a language extension", f"Add Transform: {LANGUAGE_EXTENSIONS} to the template.")

    def _function(self, name: str, node: Any) -> Any:
        compute, names = FUNCTIONS[name]
        if name in _EXTENSIONS:
            self._require_extensions(name)
        arguments = self._items(_listed(node, *names)) if names else [self.evaluate(node)]
        self._budget.spend(_ITEM_COST * sum(len(each) for each in arguments if type(each) is list))
        return self._apply(partial(compute, self._budget), *arguments, is_test=name in TESTS)

    def _live_lookup(self, name: str, node: Any) -> Any:
        return Pending({name: self.evaluate(node)}, Cause(f"{name} reads the account"))

    def _ref(self, name: Any) -> Any:
        return self.scope.ref(name) if type(name) is str else self._apply(self.scope.ref, self.evaluate(name))

    def _get_att(self, node: Any) -> Any:
        if not isinstance(node, list):
            node = self.evaluate(node)
            if is_pending(node):
                return Pending({"Fn::GetAtt": node})
            node = node.split(".", 1) if isinstance(node, str) else node
        if isinstance(node, list) and len(node) > 2 and all(isinstance(part, str) for part in node):
            node = [node[0], ".".join(node[1:])]
        return self._apply(self.scope.attribute, *self._items(_listed(node, "resource", "attribute")))

    def _import_value(self, node: Any) -> Any:
        if isinstance(name := self.evaluate(node), str):
            self.imports[name] = None
        return self._apply(self.scope.imported, name)

    def _if(self, node: Any) -> Any:
        name, if_true, if_false = _listed(node, "condition", "value if true", "value if false")
        holds = self.named_condition(name)
        if not is_pending(holds):
            return self._at(if_true, 1) if holds else self._at(if_false, 2)
        with self.doubting():
            branches = self._at(if_true, 1), self._at(if_false, 2)
        if branches[0] is branches[1]:
            return branches[0]
        return Pending({"Fn::If": [self.evaluate(name), *branches]}, holds.cause)

    def _junction(self, name: str, decisive: bool, node: Any) -> Any:
        if not isinstance(node, list) or not 1 <= len(node) <= 10:
            raise Fault("takes a list of up to 10 conditions")
        operands = self._items(node, self.truth)
        if any(operand is decisive for operand in operands):
            return decisive
        left = list(filter(is_pending, operands))
        return Pending({name: left}) if len(left) > 1 else left[0] if left else not decisive

    def _not(self, node: Any) -> Any:
        (operand,) = self._items(_listed(node, "condition"), self.truth)
        return Pending({"Fn::Not": [operand]}) if is_pending(operand) else not operand

    def _sub(self, node: Any) -> Any:
        text, own = _listed(node, "text", "variables") if isinstance(node, list) else (node, {})
        text = self.evaluate(text)
        values = {name: self._at(value, 1, name) for name, value in as_mapping(own, "the variables").items()}
        if is_pending(text):
            return Pending({"Fn::Sub": [text, values] if values else text}, Cause("the text of a Fn::Sub is not known"))
        text = as_text(text, "the first argument")
        for name in sub.parse(text)[1::2]:
            if name not in values:
                values[name] = self._variable(name)
        return self._apply(partial(sub.substitute, self._budget), text, values)

    def _variable(self, name: str) -> Any:
        try:
            return self.scope.attribute(*name.split(".", 1)) if "." in name else self.scope.ref(name)
        except Fault as fault:
            if not fault.avoidable:
                fault.remedy = f"{fault.remedy} For the literal text, write ${{!{name}}}.".strip()
            raise

    def _find_in_map(self, node: Any) -> Any:
        extra = node[3] if isinstance(node, list) and len(node) == 4 else None
        if extra is not None:
            if not isinstance(extra, dict) or list(extra) != ["DefaultValue"]:
                raise Fault("the fourth argument must be {DefaultValue: value}")
            self._require_extensions("DefaultValue")
        keys = self._items(_listed(node[:3] if extra else node, "mapping", "first key", "second key"))

        def find(*keys: Any) -> Any:
            try:
                found = self.scope.find_in_map(*keys)
            except MissingKey as missing:
                if not extra:
                    raise missing.with_remedy() from None
                return self._at(extra["DefaultValue"], 3, "DefaultValue")
            if not (extra and is_pending(found)):
                return found
            with self.doubting():
                default = self._at(extra["DefaultValue"], 3, "DefaultValue")
            return Pending({"Fn::FindInMap": [*keys, {"DefaultValue": default}]}, found.cause)

        return self._apply(find, *keys)


def macro_cause(name: str) -> Cause:
    return Cause(f"the macro {name} runs only in CloudFormation")


def _listed(node: Any, *names: str) -> list[Any]:
    if not isinstance(node, list) or len(node) != len(names):
        raise Fault(f"takes [{', '.join(names)}]")
    return node
