from hypothesis import given
from hypothesis import strategies as st

from reconciler.engine.marks import Mark, marked_id
from reconciler.engine.references import Reference, Unknown, compose, escape, parse, resolve

awkward = st.text('${}% .a/\\"', max_size=14)
references = st.builds(Reference, st.sampled_from(["IAMRole/a.b", "aws", "var"]), st.just("arn"))


@given(awkward)
def test_escaped_text_resolves_to_itself(text):
    assert resolve(escape(text), lambda reference: "never") == text


@given(st.lists(awkward | references, max_size=5))
def test_composed_parts_keep_their_meaning(parts):
    expected = "".join(part if isinstance(part, str) else f"<{part.source}>" for part in parts)
    assert resolve(compose(parts), lambda reference: f"<{reference.source}>") == expected


@given(st.lists(st.sampled_from(["${{", "}}", "$", "{", "}", "a", ".", " "]), max_size=12).map("".join))
def test_any_text_parses_and_composes_again_or_is_refused(text):
    try:
        parts = parse(text)
    except ValueError:
        return
    assert parse(compose(parts)) == parts


def test_a_value_is_not_scanned_again():
    assert resolve("${{ var.a }}", lambda reference: "${{ var.b }}") == "${{ var.b }}"
    assert isinstance(resolve("x${{ A/b.id }}", lambda reference: None), Unknown)


@given(st.text(max_size=20))
def test_an_id_survives_its_mark(name):
    assert Mark("shop", marked_id(f"Kind/{name}")).task_id == f"Kind/{name}"
