import json
from datetime import date

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from reconciler import cfn
from reconciler.cfn.forms import FORMS, PSEUDO_NAMES, Slot, pieces
from reconciler.errors import ReconError


def bucket(name, **rest):
    return {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": name}, **rest}


def with_value(value, **sections):
    resources = {"A": {"Type": "Custom::A", "Properties": {"Value": value}}}
    return {"Transform": "AWS::LanguageExtensions", "Resources": resources, **sections}


def problems(template, *arguments, **options):
    with pytest.raises(ReconError) as caught:
        cfn.resolve(template, *arguments, **options)
    return caught.value.problems


CONDITIONAL = """\
Parameters: {Stage: {Type: String}}
Rules:
  NoTest:
    Assertions:
      - Assert: !Not [!Contains [[test], !Ref Stage]]
        AssertDescription: Use dev.
Conditions: {Prod: !Equals [!Ref Stage, prod]}
Resources:
  A: {Type: AWS::S3::Bucket, Condition: Prod, Properties: {BucketName: !ImportValue shared}}
Outputs:
  Name: {Condition: Prod, Value: !Ref A, Export: {Name: !Sub "${Stage}-name"}}
"""


def test_false_conditions_drop_resources_and_outputs():
    resolution = cfn.resolve(CONDITIONAL, {"Stage": "dev"})
    assert [resolution.template[name] for name in ("Conditions", "Resources", "Outputs")] == [{"Prod": False}, {}, {}]
    assert (resolution.exports, resolution.imports, resolution.unknowns) == ({}, (), ())


def test_exports_and_imports():
    inputs = cfn.Inputs(imports={"shared": "b"})
    resolution = cfn.resolve(CONDITIONAL, {"Stage": "prod"}, inputs=inputs)
    assert (resolution.exports, resolution.imports) == ({"prod-name": "b"}, ("shared",))
    assert resolution.template["Resources"]["A"]["Condition"] is True


def test_an_unknown_condition_keeps_its_resource():
    assert cfn.resolve(CONDITIONAL, {"Stage": cfn.UNKNOWN}).template["Resources"]["A"]["Condition"] == "Prod"


def test_a_broken_rule():
    (problem,) = problems(CONDITIONAL, {"Stage": "test"})
    assert (problem.line, problem.remedy) == (5, "Use dev.")


def test_resolvers_win_and_may_answer_undeclared_names():
    inputs = cfn.parse_inputs(
        {
            "RefResolvers": {"Elsewhere": "vpc-1", "Unused": 1, "AWS::Region": "us-west-1"},
            "Fn::GetAttResolvers": {"B": {"Endpoint.Port": 5432}},
            "Fn::GetAZsResolvers": {"us-west-1": ["us-west-1c"]},
            "ArnSchemas": {"Custom::B": "arn:${Partition}:b:${Region}::${Name}"},
        }
    )
    template = with_value([{"Fn::Sub": "${Elsewhere} ${B.Endpoint.Port} ${B.Arn}"}, {"Fn::GetAZs": ""}])
    template["Resources"]["B"] = {"Type": "Custom::B", "Properties": {"Name": "n"}}
    value = cfn.resolve(template, inputs=inputs).template["Resources"]["A"]["Properties"]["Value"]
    assert value == ["vpc-1 5432 arn:aws:b:us-west-1::n", ["us-west-1c"]]


def test_a_macro_may_declare_names():
    resolution = cfn.resolve(with_value({"Ref": "FnRole"}, Transform="AWS::Serverless-2016-10-31", Globals={}))
    assert [unknown.path[0] for unknown in resolution.unknowns] == ["Transform", "Resources"]


def test_language_extensions_need_their_transform():
    assert "AWS::LanguageExtensions" in problems(with_value({"Fn::Length": []}, Transform=[]))[0].remedy


def test_an_error_in_a_loop_has_the_line_of_its_source():
    text = """\
Transform: AWS::LanguageExtensions
Resources:
  Fn::ForEach::L:
    - X
    - [0, 1]
    - B${X}:
        Type: AWS::S3::Bucket
        Properties:
          BucketName: !Select [!Ref X, [a]]
"""
    (problem,) = problems(text)
    assert (problem.path[1], problem.line) == ("B1", 9)


def test_every_faulty_entry_is_reported_once():
    resources = {"A": bucket({"Ref": "B"}), "B": bucket({"Ref": "X"}), "C": bucket("c", DependsOn="Y"), "D": {}}
    assert sorted(problem.path[1] for problem in problems({"Resources": resources})) == ["B", "C", "D"]


@pytest.mark.parametrize(
    "sections",
    [
        {"Resources": {"A": bucket({"Fn::Sub": "${B.Arn}"}), "B": bucket("b", DependsOn=["A"])}},
        {"Resources": {}, "Conditions": {"A": {"Condition": "B"}, "B": {"Fn::Not": [{"Condition": "A"}]}}},
    ],
)
def test_cycles(sections):
    assert [problem.message for problem in problems(sections)] == ["circular dependency: A -> B -> A"]


def test_long_chains_do_not_use_the_stack():
    count = 3000
    resources = {f"R{n}": bucket({"Ref": f"R{n + 1}"}) for n in range(count)} | {f"R{count}": bucket("end")}
    conditions = {f"C{n}": {"Fn::Not": [{"Condition": f"C{n + 1}"}]} for n in range(count)} | {f"C{count}": True}
    resolution = cfn.resolve({"Resources": resources, "Conditions": conditions})
    assert resolution.template["Resources"]["R0"] == bucket("end")
    assert resolution.template["Conditions"]["C0"] is True
    assert "Ref R2" in resolution.explain("Resources.R0.Properties.BucketName")


def nested(wrap, seed, times):
    for level in range(times):
        seed = wrap(seed, level)
    return seed


def doubling_names(first):
    names = {f"R{n + 1}": bucket({"Fn::Sub": f"${{R{n}}}${{R{n}}}"}) for n in range(60)}
    return {"Resources": {"R0": bucket(first), **names}}


def test_the_deepest_nesting_resolves():
    resolution = cfn.resolve(with_value(nested(lambda inner, _: {"k": inner}, {"Fn::Base64": "a"}, 95)))
    assert "YQ==" in resolution.to_yaml() and "YQ==" in resolution.explain("Resources")


@pytest.mark.parametrize(
    "template",
    [
        doubling_names("x"),
        with_value(nested(lambda inner, _: {"Fn::Sub": ["${A}" * 10, {"A": inner}]}, "x", 20)),
        with_value(nested(lambda inner, _: {"Fn::Join": [inner, [""] * 10]}, "x", 20)),
        with_value(nested(lambda inner, _: {"Fn::Base64": inner}, "x", 90)),
        with_value(nested(lambda inner, _: {"Fn::ToJsonString": [inner]}, '"', 40)),
        with_value(nested(lambda inner, n: {f"Fn::ForEach::L{n}": [f"X{n}", list("abcdefghij"), inner]}, {}, 12)),
        with_value(nested(lambda inner, _: [inner] * 10, "x", 20)),
        with_value([{"Fn::Cidr": ["10.0.0.0/8", 256, 2]}] * 5000),
        with_value(nested(lambda inner, _: [inner], "x", 2000)),
    ],
)
def test_growth_is_refused(template):
    assert "the limit of" in problems(template)[0].message


def test_unknown_names_do_not_grow():
    assert len(cfn.resolve(doubling_names({"Ref": "AWS::StackName"})).to_json()) < 20_000


def test_mappings_are_data_to_explain_too():
    resolution = cfn.resolve({"Resources": {}, "Mappings": {"M": {"Fn::If": {"k": 1}}}})
    assert resolution.explain("Mappings.M.Fn::If.k") == "Mappings.M.Fn::If.k = 1"


def test_the_format_version():
    assert problems("AWSTemplateFormatVersion: 9/9/2010\nResources: {}")[0].message == "must be 2010-09-09"


def test_the_result_shares_nothing():
    source = {"AWSTemplateFormatVersion": date(2010, 9, 9), "Resources": {"A": bucket("b"), "B": bucket("b")}}
    result = cfn.resolve(source).template
    result["Resources"]["A"]["Properties"].clear()
    assert result["Resources"]["B"] == source["Resources"]["A"] == bucket("b")
    assert json.loads(json.dumps(result))["AWSTemplateFormatVersion"] == "2010-09-09"


@pytest.mark.parametrize("kind", FORMS)
def test_forms_name_real_properties_and_attributes(kind):
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", kind)
    assert set(FORMS[kind]) - {"Ref"} <= set(schema.get_atts)
    slots = {piece.name for form in FORMS[kind].values() for piece in pieces(form) if isinstance(piece, Slot)}
    assert slots - set(PSEUDO_NAMES) <= set(schema.schema["properties"])
