"""ACL rules: one normal form for lists, HCL and JSON, its checks, and comparison by meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeAlias

from reconciler.documents import Document
from reconciler.engine import Check, Compare, Json, Parse, ReconError
from reconciler.engine.references import SECRETS, compose, parse
from reconciler.errors import suggest
from reconciler.tasks.consul.hcl import Pairs, quoted, read_hcl

Rule = Mapping[str, str]
"""In normal form the scope comes first: {key_prefix: a/, policy: read}, or {operator: read}."""

MAX_SIZE = 512 * 1024  # what one entry of Consul's log should hold
NAMED = ("agent", "event", "key", "node", "query", "service", "session")
WHOLE = ("acl", "keyring", "mesh", "operator", "peering")
SCOPES = (*NAMED, *(f"{scope}_prefix" for scope in NAMED), *WHOLE)
LEVELS = ("deny", "read", "list", "write")
_SETTINGS = ("policy", "intentions")
_TOO_BIG = f"is larger than the limit of {MAX_SIZE // 1024} KiB"


def read_rules(text: str) -> Any:
    """HCL or JSON text, as a value for `normal_rules`."""
    if len(text) > MAX_SIZE:
        raise ValueError(_TOO_BIG)
    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith(("{", "[")):
        return Document(text, "").only_part()
    if re.fullmatch(r"[\w./-]+\.(hcl|json)", text):
        raise ValueError(f"takes the rules themselves; to read them from a file, write `!file {text}`")
    return list(_listed(read_hcl(text)))


def live_rules(text: str) -> Sequence[Rule] | str:
    """Rules that recon would not accept stay text, which differs from whatever is declared."""
    try:
        return normal_rules(read_rules(text))
    except (ValueError, ReconError):
        return text


def _pairs(value: Any) -> "str | Pairs":
    """Consul's JSON may wrap any mapping in a list."""
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(each, Mapping) for each in mappings):
        return str(value)
    return [(key, _pairs(item)) for each in mappings for key, item in each.items()]


def _listed(pairs: "str | Pairs") -> Iterator[Rule]:
    assert not isinstance(pairs, str)
    for scope, value in pairs:
        _check_scope(scope)
        if scope in WHOLE or isinstance(value, str):
            if scope not in WHOLE or not isinstance(value, str):
                raise ValueError(f"{scope} is written {_example(scope)}")
            yield {scope: value}
            continue
        for name, settings in value:
            if isinstance(settings, str):
                raise ValueError(f"{scope} is written {_example(scope)}")
            rule = {scope: name}
            for setting, level in settings:
                if setting in rule or setting not in _SETTINGS or not isinstance(level, str):
                    fault = f"sets {setting} twice" if setting in _SETTINGS and setting in rule else f"has {setting!r}"
                    raise ValueError(f"{scope} {quoted(name)} {fault}; it is written {_example(scope)}")
                rule[setting] = level
            yield rule


def _example(scope: str) -> str:
    return f'{scope} = "read"' if scope in WHOLE else f'{scope} "name" {{ policy = "read" }}'


def _check_scope(scope: str) -> None:
    if scope == "intentions":
        raise ValueError("intentions belongs in a service rule, beside its policy")
    if scope not in SCOPES:
        hint = suggest(scope[:80], (*SCOPES, *_SETTINGS), f"The scopes are: {', '.join(SCOPES)}.")
        raise ValueError(f"{scope[:80]!r} is not a scope. {hint}")


def normal_rules(value: Any) -> list[Rule]:
    """Checked and sorted. Consul itself passes over a misspelt scope, and merges duplicates."""
    if isinstance(value, Mapping):
        value = [value] if isinstance(value.get("policy"), str) else _listed(_pairs(value))
    rules: dict[tuple[str, str], Rule] = {}
    for rule in map(_normal_rule, value):
        if rules.setdefault(_subject(rule), rule) is not rule:
            raise ValueError(f"has two rules for {_heading(rule)}")
    if sum(len(name) + 32 for _, name in rules) > MAX_SIZE:
        raise ValueError(_TOO_BIG)
    return [rules[subject] for subject in sorted(rules)]


def prefix_rules(value: Any) -> list[Rule]:
    """As `consul_acl` meant them: a rule for a name covers all that starts with it."""
    return normal_rules(
        {f"{key}_prefix" if key in NAMED else key: text for key, text in rule.items()} for rule in normal_rules(value)
    )


def _normal_rule(rule: Any) -> Rule:
    if not (isinstance(rule, Mapping) and all(isinstance(text, str) for text in rule.values())):
        raise ValueError("each rule must be a mapping of texts, such as {key: app/, policy: read}")
    scopes = [key for key in rule if key not in _SETTINGS]
    for scope in scopes:
        _check_scope(scope)
    if len(scopes) != 1:
        found = " and ".join(scopes) or "none"
        raise ValueError(f"each rule has one scope, as in {{service: web, policy: read}}, and one has {found}")
    (scope,) = scopes
    normal = {key: rule[key] for key in (scope, *_SETTINGS) if key in rule}
    if scope in WHOLE and len(rule) > 1:
        raise ValueError(f"{scope} takes no name; write {{{scope}: read}}")
    if scope not in WHOLE and "policy" not in rule:
        raise ValueError(f"{_heading(normal)} has no policy")
    if "intentions" in rule and not scope.startswith("service"):
        raise ValueError(f"{_heading(normal)} has intentions, which only a service rule takes")
    if any("\ud800" <= character <= "\udfff" for character in rule[scope]):
        raise ValueError(f"a name under {scope} is not valid Unicode")
    allowed = [level for level in LEVELS if level != "list" or scope in ("key", "key_prefix")]
    for key in [scope] if scope in WHOLE else list(normal)[1:]:
        if rule[key] not in allowed:
            raise ValueError(f"{_heading(normal)} has {rule[key][:80]!r}, which is not one of {', '.join(allowed)}")
    return normal


def _subject(rule: Rule) -> tuple[str, str]:
    scope, name = next(iter(rule.items()))
    return scope, "" if scope in WHOLE else name


def _heading(rule: Rule) -> str:
    scope, name = _subject(rule)
    return scope if scope in WHOLE else f"{scope} {quoted(name)}"


def _line(rule: Rule) -> str:
    scope, *settings = (f'{key} = "{level}"' for key, level in rule.items())
    return f"{_heading(rule)} {{ {', '.join(settings)} }}" if settings else scope


def rules_text(rules: Sequence[Rule] | str, declared: bool = False) -> str:
    """The HCL that Consul is given. In `declared` rules, the references are kept."""

    def written(rule: Rule) -> str:
        scope, name = _subject(rule)
        if scope in WHOLE:
            return f"{_line(rule)}\n"
        parts = parse(name) if declared else [name]
        label = compose(quoted(part)[1:-1] if isinstance(part, str) else part for part in parts)
        settings = "".join(f'  {key} = "{rule[key]}"\n' for key in _SETTINGS if key in rule)
        return f'{scope} "{label}" {{\n{settings}}}\n'

    return rules if isinstance(rules, str) else "".join(map(written, rules))


def terraform_rules(rules: Sequence[Rule] | str | None) -> str | Json:
    """Terraform can keep a variable's quotes from ending a string only in JSON, which Consul also reads."""
    names = [] if isinstance(rules, str) else [_subject(rule)[1] for rule in rules or ()]
    if not any(getattr(part, "source", "") == SECRETS for name in names for part in parse(name)):
        return rules_text(rules or (), declared=True)
    document: dict[str, Any] = {}
    for rule in normal_rules(rules):
        scope, name = _subject(rule)
        if scope in WHOLE:
            document[scope] = rule[scope]
        else:
            document.setdefault(scope, {})[name] = {key: rule[key] for key in _SETTINGS if key in rule}
    return Json(document)


def _changed_lines(before: Sequence[Rule] | str | None, after: Sequence[Rule]) -> Iterator[str]:
    if isinstance(before, str):
        yield from (f"- {line}" for line in before.splitlines() if line.strip())
        before = None
    old, new = ({_subject(rule): rule for rule in side or ()} for side in (before, after))
    for subject in sorted(old.keys() | new.keys()):
        if old.get(subject) != new.get(subject):
            yield from (f"{sign} {_line(side[subject])}" for sign, side in (("-", old), ("+", new)) if subject in side)


class _Access:
    """What some rules allow: the exact rule decides, or else the longest prefix."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = {_subject(rule): rule for rule in rules}
        self._lengths = sorted({len(name) for _, name in self.rules}, reverse=True)

    def to(self, scope: str, name: str) -> tuple[str, str]:
        """The policy, and the intentions that are stated."""
        prefix = f"{scope.removesuffix('_prefix')}_prefix"
        wider = (self.rules.get((prefix, name[:length])) for length in self._lengths)
        rule = self.rules.get((scope, name)) or next(filter(None, wider), {})
        return rule.get("policy") or rule.get(scope, "deny"), rule.get("intentions", "read")


def _widened(before: Sequence[Rule] | str | None, after: Sequence[Rule]) -> Iterator[str]:
    """Of new rules, only those that can write a whole scope are called out."""
    old, new = _Access(() if isinstance(before, str) else before or ()), _Access(after)
    for (scope, name), rule in sorted((old.rules | new.rules).items()):
        for prefix, was, now in zip(("", "intentions: "), old.to(scope, name), new.to(scope, name), strict=True):
            if LEVELS.index(now) > LEVELS.index(was) and (before is not None or (now == "write" and not name)):
                yield f"{prefix}{now} on {_heading(rule)}"


Rules: TypeAlias = Annotated[
    Sequence[Mapping[str, str]] | Mapping[str, Any] | str | None,
    Parse(read_rules),
    Compare(lambda wanted, actual: bool(wanted == actual), _changed_lines, _widened),
]
CURRENT_SYNTAX, PREFIX_SYNTAX = Check(normal_rules, early=True), Check(prefix_rules, early=True)
