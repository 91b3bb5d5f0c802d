"""The examples cover every kind and field, and the declarations agree with CloudFormation's schemas."""

import os

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from reconciler.engine import Immutable, Local, Task, WriteOnly
from reconciler.engine.registry import all_kinds
from reconciler.targets.cloudformation import Cfn
from support.contract import all_examples

EXAMPLES = all_examples()
KINDS = sorted({each.kind for each in EXAMPLES}, key=str) if "RECON_EXAMPLES" in os.environ else list(all_kinds())
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


def own_fields(kind):
    return {
        name: field for name, field in kind.fields().items() if name not in Task.fields() and Local not in field.flags
    }


@each_kind
def test_examples_set_every_field_and_change_every_mutable_one(kind):
    examples = [each for each in EXAMPLES if each.kind is kind]
    parent = kind.parent_field()
    mutable = {
        name
        for name, field in own_fields(kind).items()
        if not field.flags & {Immutable, WriteOnly} and field is not parent
    }
    assert set(own_fields(kind)) - {name for each in examples for name in each.task} == set()
    assert mutable - {name for each in examples for name in each.changes} == set()
    assert any(each.drift for each in examples)


@each_kind
def test_kinds_and_fields_are_described(kind):
    assert vars(kind)["__doc__"]
    assert [name for name, field in kind.fields().items() if not field.doc] == []


@pytest.mark.parametrize("kind", [kind for kind in KINDS if getattr(Cfn.among(kind.types), "name", None)])
def test_immutable_fields_are_cloudformations_create_only_properties(kind):
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", Cfn.among(kind.types).name).schema
    always, sometimes = (
        {path.removeprefix("/properties/").replace("/", ".") for path in schema.get(key, ())}
        for key in ("createOnlyProperties", "conditionalCreateOnlyProperties")
    )
    disagreeing = {
        name
        for name, field in own_fields(kind).items()
        if (known_as := Cfn.of(field).name) and known_as not in sometimes and field is not kind.parent_field()
        if (known_as in always) != (Immutable in field.flags) and WriteOnly not in field.flags
    }
    excused = {name for each in EXAMPLES if each.kind is kind for name in each.unlike_cloudformation}
    assert disagreeing == excused
