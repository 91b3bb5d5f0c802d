import json
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler import Deployment, ReconError
from reconciler.engine import Mark
from reconciler.targets.consul.marks import split_mark, with_mark
from reconciler.tasks import ACL, ConsulPolicy
from reconciler.tasks.consul.rules import MAX_SIZE, NAMED, live_rules, normal_rules, read_rules, rules_text

NORMAL = [{"operator": "read"}, {"service": "web", "policy": "write", "intentions": "read"}]


def validated(rules, kind=ConsulPolicy):
    (task,) = Deployment(name="shop", tasks=[kind(name="p", rules=rules)]).graph().tasks.values()
    return task.rules


@pytest.mark.parametrize(
    "rules",
    [
        [{"intentions": "read", "policy": "write", "service": "web"}, {"operator": "read"}],
        'service "web" {\n  policy = "write"\n  intentions = "read"\n}\noperator = "read"\n',
        'service "web" { policy = "write", intentions = "read", }, operator="read"',
        '\ufeff# who\r\n"service" web /* { */ {\r\n"policy"="write" // "\r\nintentions="read"}\r\noperator = "read"',
        'operator = "read" service { "web" = { policy = "write" intentions = "read" } }',
        '{"service": {"web": {"policy": "write", "intentions": "read"}}, "operator": "read"}',
        '{"service": [{"web": [{"policy": "write", "intentions": "read"}]}], "operator": "read"}',
        json.dumps(NORMAL),
        {"service": {"web": {"policy": "write", "intentions": "read"}}, "operator": "read"},
    ],
)
def test_every_form_means_the_same(rules):
    assert validated(rules) == NORMAL


@pytest.mark.parametrize("rules", ["", "# nothing yet", [], {}, "{}"])
def test_no_rules(rules):
    assert validated(rules) == []


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('kye "a" { policy = "read" }', "Did you mean 'key'"),
        ([{"servce": "a", "policy": "read"}], "Did you mean 'service'"),
        ([{"key": "a", "polcy": "read"}], "Did you mean 'policy'"),
        ('key "a" { policy = "wrte" }', "'wrte', which is not one of deny, read, list, write"),
        ('node "a" { policy = "list" }', "not one of deny, read, write"),
        ('key "a" { policy = "read" }\nkey "a" { policy = "deny" }', 'two rules for key "a"'),
        ('operator = "read"\noperator = "write"', "two rules for operator"),
        ('key "a" { policy = "read", policy = "write" }', "sets policy twice"),
        ('{"key": {"a": {"policy": "read"}, "a": {"policy": "deny"}}}', "'a'"),
        ('key "a" { policy = "read", intentions = "read" }', "only a service rule"),
        ('key "a" {}', "has no policy"),
        ('key = "read"', 'key is written key "name"'),
        ('operator "" { policy = "read" }', 'operator is written operator = "read"'),
        ([{"key": "a", "node": "b", "policy": "read"}], "key and node"),
        ([{"key": None, "policy": "read"}], "must be text"),
        ('operator = "read"\n\nkey "a { policy = "read" }', "line 3 of the rules"),
        ('operator = "read"\n\nkey "a" = = {}\nacl = "read"', "line 3 of the rules"),
        ('acl="read"\n\n{}\nmesh="read"', "line 3 of the rules"),
        ('key "a\\q" { policy = "read" }', "unknown escape"),
        ('key "a" { policy = "read"', "before a { is closed"),
        ("a {" * 10_000, "nests deeper than the limit"),
        ("a " * 10 + "{}", "labels"),
        ("a{}" * 100_000, "limit of 40000 words and signs"),
        ("/* " * 100_000, "line 1"),
        ("[" * 100_000, "nests deeper than the limit"),
        ("#" * (MAX_SIZE + 1), "limit of 512 KiB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_mistakes_are_named(rules, message):
    with pytest.raises(ReconError, match=f"ConsulPolicy/p: rules.*{re.escape(message)}"):
        validated(rules)


def test_the_names_of_an_acl_are_prefixes_in_every_form():
    meant = [{"key_prefix": "a", "policy": "deny"}, {"keyring": "read"}]
    assert validated([{"key": "a", "policy": "deny"}, {"keyring": "read"}], ACL) == meant
    assert validated('key "a" { policy = "deny" } keyring = "read"', ACL) == meant
    with pytest.raises(ReconError, match="two rules"):
        validated([{"key": "a", "policy": "deny"}, {"key_prefix": "a", "policy": "read"}], ACL)


def test_plain_rules_need_neither_hcl2_nor_anything_of_aws():
    script = f"""
import sys
from reconciler import Deployment
from reconciler.tasks import ConsulPolicy
Deployment(name="shop", tasks=[ConsulPolicy(name="p", rules={rules_text(NORMAL)!r})]).graph()
print(sorted({{"hcl2", "boto3", "botocore", "urllib3"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


names = st.text(st.characters(codec="utf-8")) | st.lists(
    st.sampled_from(['"', "\\", "${", "{", "}", "$", "\n", "#", "/*", "a"])
).map("".join)
rule_lists = st.dictionaries(
    st.tuples(st.sampled_from(NAMED), names), st.sampled_from(["read", "deny"]), max_size=5
).map(lambda rules: [{scope: name, "policy": policy} for (scope, name), policy in rules.items()])


@given(rule_lists)
def test_both_parsers_read_back_what_is_written(rules):
    text = rules_text(normal_rules(rules))
    assert live_rules(text) == live_rules(f"# a comment\n{text}") == normal_rules(reversed(rules))


PIECES = ["key", "service", "acl", "policy", '"read"', '"a"', '"\\ud800"', *'{}=,"\n #[]:\\1', " ", "/*", "*/", "{}"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map(" ".join) | st.text())
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError, ReconError):
        rules = normal_rules(read_rules(text))
        assert live_rules(rules_text(rules)) == rules


@given(st.text() | st.just("[recon:owner=other task=ACL/x target=aws]"), st.booleans())
def test_the_mark_survives_any_description(text, protect):
    mark = Mark("shop", "ACL/a=20=b", "terraform", protect)
    assert split_mark(with_mark(text, mark)) == (text, mark)


def test_the_form_of_the_mark_is_kept():
    written = "Web [recon:owner=shop task=ConsulRole/web target=aws protect=true]"
    assert with_mark("Web", Mark("shop", "ConsulRole/web", "aws", True)) == written
