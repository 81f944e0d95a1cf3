"""Reading YAML: values as people mean them, a line for every mistake, and limits."""

import codecs
from typing import Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tokendyno.base.errors import InputError
from tokendyno.base.yaml.document import MOST_BYTES, parse_yaml
from tokendyno.base.yaml.schema import Schema


class Job(Schema):
    name: str
    time_limit: str | None = None
    gpus: int = 1
    exclusive: bool = False
    level: Literal["error", "off"] = "error"
    env: dict[str, str] = {}
    step: str | list[str] = ""


def refusal(text, kind=dict[str, Job]):
    with pytest.raises(InputError) as error:
        parse_yaml(text, "f.yaml").validate(kind)
    return str(error.value)


@pytest.mark.parametrize(
    "text", ["3:00:00", "off", "no", "1.10", "007", "1e5", "2026-08-01", "True"]
)
def test_unquoted_text_stays_as_written(text):
    job = parse_yaml(f"name: {text}\nenv: {{{text}: {text}}}\nstep: [{text}]", "f").validate(Job)
    assert (job.name, job.env, job.step) == (text, {text: text}, [text])


def test_quoted_numbers_and_booleans_are_read():
    text = 'name: a\ngpus: "8"\nexclusive: "true"\nlevel: off'
    job = parse_yaml(text, "f").validate(Job)
    assert (job.gpus, job.exclusive, job.level) == (8, True, "off")


def test_numbers_may_have_underscores_and_keep_their_spelling():
    document = parse_yaml("mib: 2_063_837\nshare: 0.90\ntext: '0.90'", "f")
    assert document.data == {"mib": 2063837, "share": 0.9, "text": "0.90"}
    assert [document.spelling(key) for key in ("share", "text", "absent")] == ["0.90", None, None]


def test_merge_keys_give_way_to_own_keys_and_to_earlier_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n"
    document = parse_yaml(text, "f")
    assert document.data == yaml.safe_load(text)
    assert [document.line("c", key) for key in "xyz"] == [4, 1, 2]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"{text}---\n".encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(save):
    document = parse_yaml(save("a: é\nb: |\n  x\n  y\nc: 1\n"), "f")
    assert (document.data, document.line("c")) == ({"a": "é", "b": "x\ny\n", "c": 1}, 5)


def test_every_mistake_is_told_at_once_with_its_line_and_a_fix():
    text = """\
a:
  nmae: x
  gpus: many
  level: eror
b:
  gpus: 1
  gpus: 2
  step: {x: 1}
  env:
"""
    assert refusal(text).splitlines() == [
        'f.yaml:2: unknown field "nmae". Did you mean "name"?',
        'f.yaml:3: "gpus" must be a whole number, not "many".',
        'f.yaml:4: "level" must be "error" or "off", not "eror". Did you mean "error"?',
        'f.yaml:5: "name" is missing. Add it.',
        'f.yaml:7: "gpus" is repeated; the first is on line 6. Keep one.',
        'f.yaml:8: "step" must be text or a list, not a mapping.',
        'f.yaml:9: "env" is empty. Give it a mapping.',
    ]


def test_a_key_from_a_fixed_set_and_a_number_with_a_unit_get_their_fixes():
    assert refusal("b20: 1\nh100: 1,95", dict[Literal["b200", "h100"], float]).splitlines() == [
        'f.yaml:1: unknown name "b20". Did you mean "b200"?',
        'f.yaml:2: "h100" must be a number, not "1,95". '
        "Write it with a decimal point, and with no unit or separator.",
    ]


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("a:\n\tname: x", 2, "spaces, not tabs"),
        ("a:\n  name: 'x\n  gpus: 1\n", 2, "Close the quote"),
        ("a:\n  step: [x, y\n  gpus: 1\n", 2, "close the bracket"),
        ("a:\n  name: x\n  gpus 1\n  level: off\n", 3, 'Put ": "'),
        ("a:\n  name: {{ conc }}\n", 2, "Quote a value"),
        ("a:\n  name: *-b200\n", 2, "Quote text"),
        ('a:\n  name: "C:\\models"\n', 2, "single quotes"),
        ("a: &a\n  env: *a\n", 2, 'no anchor "&a"'),
        ("a:\n  name: x\n  <<: 3\n", 3, "merges only mappings"),
        ("a: {name: x}\n---\nb: {name: y}\n", 2, "second YAML document"),
        ("a:\n<<<<<<< HEAD\n  name: x\n=======\n", 2, "merge conflict"),
        ("a:\n  name:\u00a0x\n  gpus: 1\n", 2, "special space"),
        ("a:\n  gpus: 1\n  name:\u00a0x\n", 3, "special space"),
        ("a:\n  gpus: 1\n  name:\u00a0x\n\n\nb: 1\n", 3, "special space"),
        ("a:\n  name: x\n  env:\n\u00a0\u00a0\u00a0\u00a0B: 1\n", 4, "special space"),
        ("a:\n  name: \u201cx\u201d\n", 2, "curly quotes"),
        ("```yaml\na: {name: x}\n```\n", 1, "Markdown"),
        ("a:\n  name: x\x07\n", 2, "control character"),
        ("a:\n  name: !!python/name:os.getcwd x\n", 2, "is not supported"),
        (b"a:\n  name: caf\xe9\n", 2, "UTF-8"),
    ],
)
def test_text_that_is_not_yaml_gets_its_line_and_a_fix(text, line, fix):
    message = refusal(text)
    assert message.startswith(f"f.yaml:{line}: ")
    assert fix in message


def _aliases(levels, width, leaf="x"):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, levels))
    return "\n".join([f"a0: &a0 {leaf}", *lines])


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: _aliases(30, 9), "500,000 values"),
        (lambda: _aliases(4, 20, leaf="x" * 100_000), "500,000 values"),
        (lambda: _aliases(100, 1), "64 deep"),
        (lambda: "a: " + "[" * 100_000, "64 deep"),
        (lambda: b"#" * (MOST_BYTES + 1), "16 MiB"),
    ],
)
def test_a_file_past_a_limit_is_refused_with_the_limit(make, limit):
    assert limit in refusal(make())


_words = st.text("abc #:-'\"\n", max_size=6)
_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | _words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=3),
    max_leaves=8,
)


@given(_values, st.booleans())
def test_what_pyyaml_writes_is_read_back(value, flow):
    assert parse_yaml(yaml.safe_dump(value, default_flow_style=flow), "f").data == value


@given(st.lists(st.sampled_from([*"a1:-?[]{},'\"|>#!\t\n", ": ", "  ", "&x ", "*x", "<<: "])))
def test_any_text_gives_a_value_or_a_message_with_a_line(pieces):
    try:
        assert isinstance(parse_yaml("".join(pieces), "f").validate(dict[str, Job]), dict)
    except InputError as error:
        assert all(problem.line for problem in error.problems)
