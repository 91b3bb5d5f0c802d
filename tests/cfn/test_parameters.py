import pytest

from reconciler import cfn
from reconciler.errors import ReconError


def declaring(**declaration):
    return {"Parameters": {"P": {"Type": "String", **declaration}}, "Resources": {}}


@pytest.mark.parametrize(
    ("declaration", "good", "bad", "message"),
    [
        ({"AllowedValues": [True, 1]}, "true", "hunter2", "AllowedValues"),
        ({"AllowedPattern": "[a-z]+"}, "abc", "hunter2", "AllowedPattern"),
        ({"MinLength": "8"}, "12345678", "hunter2", "MinLength of 8"),
        ({"MaxLength": 2}, "ab", "hunter2", "MaxLength of 2"),
        ({"Type": "Number"}, -1.5, "hunter2", "not a number"),
        ({"Type": "Number", "MinValue": 1000}, 1000, 999, "MinValue of 1000"),
        ({"Type": "List<Number>", "MaxValue": 9}, [1, 9], "1, 777", "MaxValue of 9"),
        ({"Type": "CommaDelimitedList", "AllowedValues": ["a", "b"]}, "a, b", "a,hunter2", "AllowedValues"),
        ({}, "a", ["hunter2"], "not a list"),
        ({}, "a", {"hunter2": 1}, "must be text"),
    ],
)
def test_constraints(declaration, good, bad, message):
    template = declaring(**declaration, NoEcho="True")
    assert cfn.check_parameters(template, {"P": good}) == cfn.check_parameters(template, {"P": cfn.UNKNOWN}) == []
    (problem,) = cfn.check_parameters(template, {"P": bad})
    assert message in problem.message
    assert not any(secret in str(problem) for secret in ("hunter2", "999", "777"))


def test_undeclared_and_missing():
    undeclared, missing = cfn.check_parameters(declaring(), {"p": "a"})
    assert (undeclared.remedy, missing.message) == ("Did you mean 'P'?", "has no value and no default")


def test_a_default_is_checked_when_it_is_used():
    (problem,) = cfn.check_parameters(declaring(Default="c", AllowedValues=["a"]), {})
    assert problem.path == ("Parameters", "P", "Default")


@pytest.mark.parametrize("pattern", [r"\p{Alpha}+", "[a-z&&[^b]]+"])
def test_patterns_that_only_java_reads_reject_nothing(pattern):
    assert cfn.check_parameters(declaring(AllowedPattern=pattern), {"P": "a"}) == []


def test_declarations():
    parameter = cfn.Template(declaring(Type="AWS::SSM::Parameter::Value<List<String>>", Default=1)).parameters["P"]
    assert (parameter.from_ssm, parameter.is_list, parameter.no_echo, parameter.default) == (True, True, False, "1")
    with pytest.raises(ReconError, match="Did you mean 'String'"):
        cfn.resolve(declaring(Type="string"))


@pytest.mark.parametrize(
    "text",
    ['[{"ParameterKey": "P", "ParameterValue": "a=b"}]', '["P=a=b"]', '{"Parameters": {"P": "a=b"}, "Tags": {}}'],
)
def test_forms_of_parameter_file(text):
    assert cfn.parse_inputs(text).parameters == {"P": "a=b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"Stage": "prod"}', "p.json:2: Stage: is not a section"),
        ('{"RefResolvers": {\n"A": null}}', "p.json:2: RefResolvers.A: the value must be text"),
        ('[\n{"ParameterKey": "P"}]', "p.json:2: .0.: has no ParameterValue"),
        ('["P=1",\n"P=2"]', "p.json:2: .1.: gives P a second time"),
    ],
)
def test_malformed_parameter_files(text, message):
    with pytest.raises(ReconError, match=message):
        cfn.parse_inputs(text, "p.json")
