import json
from contextlib import suppress

import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from reconciler import cfn
from reconciler.cfn.writing import to_json, to_yaml
from reconciler.errors import ReconError

AWKWARD = [
    "no",
    "y",
    "On",
    "012",
    "0o7",
    "1e3",
    "2012-10-17",
    "22:22",
    "1_000",
    "~",
    "",
    "=",
    "<<",
    ".inf",
    "a: b",
    "a #b",
]
texts = (
    st.sampled_from(AWKWARD)
    | st.text("aN :#-\n\t\r'\"\\/*(|é\x85\u2028😀", max_size=8)
    | st.text("a \n\t#", max_size=8)
    | st.text(max_size=5)
)
values = st.recursive(
    texts | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@given(values)
@example({text: [text] for text in AWKWARD})
@example({"k" * 2000: {"a": "#!/bin/sh\n\n  echo \n"}, "l" * 2000: 1e-7})
def test_what_is_written_reads_back(value):
    value = {"a": value, "b": [value]}
    assert repr(json.loads(to_json(value))) == repr(value)
    for loader in (yaml.SafeLoader, yaml.CSafeLoader):
        assert repr(yaml.load(to_yaml(value), loader)) == repr(value)


def test_text_that_any_yaml_version_would_misread_is_quoted():
    assert to_yaml(AWKWARD) == "".join(f'- "{text}"\n' for text in AWKWARD)


sub_texts = st.lists(st.sampled_from(["$", "{", "}", "!", " ", "x", "${", "${!", "${A}", "${B}"]), max_size=8).map(
    "".join
)


@given(sub_texts, sub_texts, sub_texts)
def test_sub_in_two_steps_equals_sub_in_one(text, a, b):
    parameters = {name: {"Type": "String"} for name in "AB"}
    template = {"Parameters": parameters, "Resources": {}, "Outputs": {"O": {"Value": {"Fn::Sub": text}}}}
    try:
        whole = cfn.resolve(template, {"A": a, "B": b}).template
    except ReconError as error:
        assert "declares no" in str(error)
    else:
        assert cfn.resolve(cfn.resolve(template, {"A": a}).template, {"B": b}).template == whole


FUNCTIONS = "And Base64 Cidr Contains EachMemberIn Equals FindInMap ForEach::L GetAtt GetAZs If ImportValue Join Length"
KEYS = [f"Fn::{name}" for name in f"{FUNCTIONS} Not Or Select Split Sub ToJsonString Transform".split()]
WORDS = ["Open", "Secret", "Bucket", "Bucket.Arn", "Maybe", "M", "k", "", "${Secret}", "${k}", "AWS::NoValue", "::/0"]
expressions = st.recursive(
    st.sampled_from([*WORDS, 0, 1, 1.5, True, None, *({"Ref": word} for word in WORDS)]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*KEYS, "Ref", "Condition", "DefaultValue", "${k}"]), inner, max_size=2)
        | st.builds(lambda key, items: {key: items}, st.sampled_from(KEYS), st.lists(inner, min_size=1, max_size=4))
    ),
    max_leaves=8,
)
PLACES = """Outputs.O.Value Outputs.O.Value Outputs.O.Value Outputs.O.Export Outputs.O Outputs Resources
    Resources.Bucket Resources.Bucket.Type Resources.Bucket.Condition Resources.Bucket.DependsOn
    Resources.Bucket.Properties.BucketName Conditions Conditions.Maybe Mappings Mappings.M Mappings.M.k.k
    Rules.R Rules.R.RuleCondition Parameters.Open Parameters.Open.Default Parameters.Open.AllowedValues
    Resources.Bucket.Properties Transform Metadata"""


@given(st.sampled_from(PLACES.split()), expressions)
def test_malformed_templates_give_errors_and_never_the_secret(place, expression):
    template = holder = {
        "Transform": "AWS::LanguageExtensions",
        "Parameters": {"Open": {"Type": "String"}, "Secret": {"Type": "String", "NoEcho": True}},
        "Rules": {"R": {"Assertions": []}},
        "Mappings": {"M": {"k": {"k": "v"}}},
        "Conditions": {"Maybe": {"Fn::Equals": [{"Ref": "Open"}, ""]}},
        "Resources": {"Bucket": {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": {"Ref": "Secret"}}}},
        "Outputs": {"O": {"Value": {"Fn::If": ["Maybe", {"Ref": "Bucket"}, {"Fn::FindInMap": ["M", "k", "k"]}]}}},
    }
    *steps, last = place.split(".")
    for step in steps:
        holder = holder[step]
    holder[last] = expression
    try:
        result = cfn.resolve(template, {"Secret": "hunter2"}, region="us-east-1")
        shown = [result.to_json(), result.to_yaml(), result.unknowns, result.exports, result.imports]
        for path in (place, f"{place}.0", "Outputs", "Conditions"):
            with suppress(ReconError):
                shown.append(result.explain(path))
    except ReconError as error:
        shown = [error.problems]
    assert "hunter2" not in str(shown)
