import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconciler.documents import MAX_BYTES, MAX_DEPTH, Document
from reconciler.errors import ReconError
from reconciler.files import read_text, write_text

values = st.recursive(
    st.text("aé😀 :#\n'\"-01.", max_size=6) | st.integers(-(10**20), 10**20) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab <1", max_size=3), inner, max_size=3),
    max_leaves=10,
)


def read(text, file=""):
    return Document(text, file).only_part()


@given(values)
def test_json_and_yaml_read_back(value):
    value = {"value": value}
    for text in (json.dumps(value, indent="\t"), yaml.safe_dump(value), yaml.safe_dump(value, canonical=True)):
        assert read(text) == value


@given(st.lists(st.sampled_from([*"[]{},:-?#|>'\"\n\t a1\x00\ud800", "&a ", "*a ", "<<: ", "!x ", "!!int ", "---\n"])))
def test_any_text_is_read_or_refused(pieces):
    with suppress(ReconError):
        document = Document("".join(pieces))
        assert json.loads(json.dumps(document.parts)) == document.parts
        assert 0 <= document.line(("a", 0)) <= len(pieces) + 1


@pytest.mark.parametrize("text", ["012345678901", "1.10", "22:22", "2012-10-17", "1e3", "0x1F", "no", "1_000", "-0"])
def test_scalars_that_would_not_print_back_stay_text(text):
    assert read(f"{text}: {text}") == {text: text}


def test_core_tags():
    assert read('[!!int "5", !!bool "true", !!str 5]') == [5, True, "5"]


def test_merge_keys():
    assert read("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}")["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize("text", ["a: 1\nb:\n  - x\n  - c: 2\n", '{"a": 1,\n\t"b": [\n\t"x",\n\t{"c": 2}]}'])
def test_lines(text):
    assert [Document(text).line(path) for path in (("a",), ("b", 0), ("b", 1, "c"), ("b", 9))] == [1, 3, 4, 2]


ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
DEEP_ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MAX_DEPTH + 1))


@pytest.mark.parametrize(
    ("text", "file", "message"),
    [
        ("a: 1\na: 2", "f.yaml", "f.yaml:2: duplicate key 'a'"),
        ('{"a": 1,\n"a": 2}', "f.json", "f.json:2: duplicate key 'a'"),
        ('{"a": 1,\n}', "f.json", "invalid JSON"),
        ("a:\n\tb: 1", "f.yaml", "f.yaml:2: invalid YAML"),
        ("a: !!int x", "f.yaml", "not a plain !!int"),
        ("a: !!python/name:os.system", "f.yaml", "unknown tag"),
        ("a: &a [*a]", "f.yaml", "names no anchor"),
        ("", "f.yaml", "is empty"),
        ("a\n---\nb", "f.yaml", "several documents"),
        pytest.param(ALIAS_BOMB, "f.yaml", "aliases expand past", id="alias bomb"),
        pytest.param(DEEP_ALIASES, "f.yaml", "nests deeper", id="deep aliases"),
        pytest.param("[" * 100_000 + "]" * 100_000, "f.json", "nests deeper", id="very deep"),
        pytest.param("[" * (MAX_DEPTH + 1) + "1" + "]" * (MAX_DEPTH + 1), "f.json", "nests deeper", id="too deep"),
    ],
)
def test_refusals(text, file, message):
    with pytest.raises(ReconError, match=message):
        read(text, file)


def test_the_size_limit(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for attempt in (lambda: read_text(tmp_path / "big"), lambda: Document(" " * (MAX_BYTES + 1))):
        with pytest.raises(ReconError, match="larger than the limit"):
            attempt()


def test_files(tmp_path):
    path = tmp_path / "new" / "file"
    write_text(path, "\ufeffé\r\n")
    assert (read_text(path), list(path.parent.iterdir())) == ("é\n", [path])
    path.write_text("é", encoding="utf-16")
    with pytest.raises(ReconError, match="not UTF-8"):
        read_text(path)
