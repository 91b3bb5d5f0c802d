import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.tasks.policy_meaning import changed_lines, same_meaning, widening
from support.policies import allow, document


def trusting(principal):
    return document({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal})


def when(operator, key, value):
    return allow(Condition={operator: {key: value}})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (allow("s3:GetObject"), allow(["S3:getobject", "s3:GetObject"])),
        (allow(), {"Statement": allow()["Statement"][0]}),
        (allow(), allow(Sid="", Condition={})),
        (trusting({"AWS": "123456789012"}), trusting({"AWS": ["arn:aws-cn:iam::123456789012:root"]})),
        (when("Bool", "aws:SecureTransport", True), when("Bool", "AWS:securetransport", ["true"])),
        (when("NumericLessThan", "s3:max-keys", 10), when("NumericLessThan", "s3:max-keys", "10")),
    ],
)
def test_equivalent_forms_are_equal(ours, theirs):
    assert same_meaning(ours, theirs) and same_meaning(theirs, ours)
    assert list(widening(ours, theirs)) == []


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (allow(resource="arn:aws:s3:::a"), allow(resource="arn:aws:s3:::A")),
        (allow(), document({"Effect": "Allow", "NotAction": "s3:GetObject", "Resource": "*"})),
        (allow(resource="${aws:username}"), {**allow(resource="${aws:username}"), "Version": "2008-10-17"}),
        (trusting({"AWS": "arn:aws:iam::123456789012:root"}), trusting({"AWS": "arn:aws-cn:iam::123456789012:root"})),
        (trusting({"AWS": "*"}), trusting({"Service": "*"})),
        (when("StringEquals", "k", "a"), when("StringEquals", "k", "A")),
        (when("StringEquals", "k", "a"), when("StringLike", "k", "a")),
        (when("StringEquals", "k", []), allow()),
        (when("StringEquals", "k", ["a", "b"]), allow(Condition={"StringEquals": {"k": "a", "K": "b"}})),
    ],
)
def test_different_access_is_never_equal(ours, theirs):
    assert not same_meaning(ours, theirs)
    assert list(changed_lines(ours, theirs))


def words(*choices):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=3, unique=True)


statements = st.fixed_dictionaries(
    {"Effect": st.sampled_from(["Allow", "Deny"]), "Action": words("a:x", "a:y", "b:x"), "Resource": words("1", "2")}
)
documents = st.lists(statements, min_size=1, max_size=3).map(lambda each: document(*each))


def granted(policy):
    def requests(effect):
        matching = (each for each in policy["Statement"] if each["Effect"] == effect)
        return {(action, resource) for each in matching for action in each["Action"] for resource in each["Resource"]}

    return requests("Allow") - requests("Deny")


@given(documents, st.randoms())
def test_order_never_matters(policy, random):
    def shuffled(items):
        return random.sample(items, len(items))

    other = [{**each, "Action": shuffled(each["Action"])} for each in shuffled(policy["Statement"])]
    assert same_meaning(policy, document(*other))


@given(documents, documents)
def test_equal_documents_grant_the_same_and_new_grants_are_called_out(before, after):
    assert not same_meaning(before, after) or granted(before) == granted(after)
    assert granted(after) <= granted(before) or list(widening(before, after))


def test_a_new_variable_is_no_change_of_version():
    lines = list(changed_lines(allow(resource="home"), allow(resource="home/${aws:username}")))
    assert lines[1:] == ["-   Resource home", "+   Resource home/${aws:username}"]


def test_a_diff_shows_only_what_changed():
    other = {"Effect": "Deny", "Action": "ec2:*", "Resource": "*"}
    before, after = (document(other, allow(actions)["Statement"][0]) for actions in (["a:x", "a:y"], ["a:x", "b:*"]))
    assert list(changed_lines(before, after)) == ["  Allow a:x on *", "-   Action a:y", "+   Action b:*"]
    assert list(widening(before, after)) == ["new actions: b:*", "wildcard action: b:*"]
    assert list(widening(allow("s3:*"), allow("s3:GetObject"))) == []
    assert list(widening(when("Bool", "k", True), allow())) == ["changes the limits on: Allow s3:GetObject on *"]
