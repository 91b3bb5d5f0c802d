import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.engine.references import escape, resolve
from reconciler.tasks.route53 import text

VALUES = st.text(st.sampled_from('a "\\é\n07${}'), max_size=12) | st.text(min_size=200, max_size=400)


@given(VALUES)
def test_a_txt_value_survives_the_trip_through_route_53(value):
    sent = text.quoted(value)
    assert re.fullmatch(r"[ -~]+", sent)
    assert all(len(piece) <= 255 for piece in text.pieces(sent))
    assert text.quoted(text.unquoted(sent)) == sent
    assert resolve(text.quoted_template(escape(value)), None) == sent
    if not value.startswith('"'):
        assert text.unquoted(sent) == value


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("v=spf1 -all", '"v=spf1 -all"'),
        ('"v=spf1 -all"', '"v=spf1 -all"'),
        ('"a""b"', '"a" "b"'),
        ('é "x"', r'"\303\251 \"x\""'),
        ("k" * 256, f'"{"k" * 255}" "k"'),
        ("", '""'),
    ],
)
def test_txt_values_are_quoted_escaped_and_split(value, sent):
    assert text.quoted(value) == sent


@pytest.mark.parametrize(
    ("type_", "one", "other", "same"),
    [
        ("AAAA", "2001:DB8:0::1", "2001:db8::1", True),
        ("MX", "10 Mail.example.com.", "10  mail.example.com", True),
        ("MX", "10 mail.example.com", "20 mail.example.com", False),
        ("TXT", "Token", "token", False),
    ],
)
def test_values_are_compared_by_meaning(type_, one, other, same):
    assert (text.meaning(type_, one) == text.meaning(type_, other)) is same


def test_names_come_back_escaped():
    assert text.plain_name(r"\052.0\05725.Example.com.") == "*.0/25.example.com"
