"""Parameters that cannot simply be compared: secrets, and those read from SSM."""

import re

import pytest

from support.stacks import stack, template, xml

OLD, NEW = "first-password", "second-password"


def with_secret(value, no_echo=True, **declaration):
    body = template(parameters={"Password": {"Type": "String", "NoEcho": no_echo, **declaration}})
    body["Resources"]["Jobs"]["Metadata"] = {"Password": {"Ref": "Password"}}
    return stack(template=body, parameters={"Password": value} if value else {})


def mask(stacks):
    stacks.rewrite("DescribeStacks", f"{OLD}|{NEW}", "*****")


@pytest.mark.parametrize("no_echo", [True, "true"])
def test_a_secret_is_never_shown_is_no_difference_and_is_deployed_when_it_alone_changes(stacks, no_echo):
    mask(stacks)
    results = [stacks.apply(with_secret(OLD, no_echo), options=["-v"]), stacks.diff(with_secret(NEW, no_echo))]
    assert "cannot be compared" in results[1].out and stacks.wire.writes == []

    results.append(stacks.apply(with_secret(OLD, no_echo)))
    assert stacks.sent("ExecuteChangeSet") == [] and stacks.change_sets() == []

    results.append(stacks.apply(with_secret(NEW, no_echo), options=["--format", "json"]))
    assert stacks.values()["Password"] == NEW and stacks.change_sets() == []
    assert "-password" not in str(results)


def test_a_secret_is_in_no_error(stacks):
    assert OLD not in stacks.run("validate", with_secret(OLD, MinLength=30), code=1).err
    stacks.wire.fail("cloudformation:CreateStack", "ValidationError", f"{OLD} is no good")
    assert "(secret) is no good" in stacks.apply(with_secret(OLD), code=1).err


def test_a_secret_that_is_left_out_keeps_its_value_and_its_default_is_not_shown(stacks):
    mask(stacks)
    stacks.apply(with_secret(OLD, Default="one-default"))
    stacks.diff(with_secret(None, Default="one-default"))
    out = stacks.apply(with_secret(None, Default="two-default")).out
    assert "Password.Default" in out and "-default" not in out
    assert stacks.values()["Password"] == OLD


def test_a_secret_variable_in_an_ordinary_parameter_hides_the_old_value_too(stacks):
    stacks.apply(with_secret("an-old-token", no_echo=False))
    variables = {"token": {"secret": True, "default": "a-new-token"}}
    out = stacks.diff(with_secret("${{ var.token }}", no_echo=False), variables=variables, code=2).out
    assert "parameters.Password" in out and "-token" not in out


def test_a_kept_parameter_keeps_its_value_but_a_create_needs_one(stacks):
    body = template(parameters={"Tier": {"Type": "String"}})
    keeping = stack(template=body, parameters={"Delay": 1}, keep_parameters=["Tier"])
    assert "parameters.Tier" in stacks.diff(keeping, code=1).err
    stacks.apply(stack(template=body, parameters={"Tier": "gold"}))
    stacks.apply(keeping)
    assert stacks.values() == {"Delay": "1", "Tier": "gold"}


def test_an_ssm_parameter_is_compared_by_key_and_by_value(stacks):
    def task(key):
        body = template(parameters={"Image": {"Type": "AWS::SSM::Parameter::Value<String>"}})
        return stack(template=body, parameters={"Image": key})

    ssm = stacks.aws.client("ssm")
    for key in ("/image", "/other"):
        ssm.put_parameter(Name=key, Value="one", Type="String")
    stacks.apply(task("/image"))
    as_on_aws = xml({"ParameterValue": "/image", "ResolvedValue": "one"})
    stacks.rewrite("DescribeStacks", "<ParameterValue>one</ParameterValue>", as_on_aws)

    assert "note" not in stacks.diff(task("/image")).out
    assert "/image -> /other" in stacks.diff(task("/other"), code=2).out
    ssm.put_parameter(Name="/image", Value="two", Type="String", Overwrite=True)
    assert "/image = one -> /image = two" in stacks.diff(task("/image"), code=2).out
    stacks.wire.deny("ssm:GetParameters")
    assert "could not be read from SSM" in stacks.diff(task("/image")).out


def test_a_list_is_sent_joined_and_converges(stacks):
    task = stack(
        template=template(parameters={"Zones": {"Type": "CommaDelimitedList"}}), parameters={"Zones": ["a", 1]}
    )
    stacks.apply(task)
    assert "a,1" in stacks.sent("CreateStack")[0].values()
    stacks.diff(task)


def test_an_imported_stack_keeps_its_secret_and_the_template_that_it_has(stacks, tmp_path):
    stacks.apply(with_secret(OLD))
    imported = tmp_path / "imported.yaml"
    stacks.recon("import", "--deployment=shop", "--kind=Stack", "--out", imported).expect(0)
    assert OLD not in imported.read_text()

    imported.write_text(re.sub(r"Delay: .0.", "Delay: 3", imported.read_text()))
    stacks.recon("update", "-f", imported, "--yes").expect(0)
    assert stacks.values() == {"Delay": "3", "Password": OLD}
    assert stacks.sent("CreateChangeSet")[0]["UsePreviousTemplate"] == "true"


def test_defaults_that_are_not_text_are_no_difference(stacks):
    defaults = {"On": {"Type": "String", "Default": True}, "Share": {"Type": "Number", "Default": 1.5}}
    stacks.apply(stack(template=template(parameters=defaults)))
    stacks.diff(stack(template=template(parameters=defaults)))
