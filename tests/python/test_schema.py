"""JSON Schema grammars: what they write is valid, and what is valid can be written."""

import datetime
import ipaddress
import itertools
import json
import random
import re
import uuid
from urllib.parse import urlsplit

import pytest
from grammars import Grammars, compact, record, validator
from tiny_models import tiny_bundle

INTEGER, NUMBER, STRING = {"type": "integer"}, {"type": "number"}, {"type": "string"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
NODE = {"$ref": "#/$defs/Node"}


@pytest.fixture(scope="module")
def grammars(bin_dir, tmp_path_factory):
    return Grammars(bin_dir, tmp_path_factory.mktemp("grammars"))


# Each schema, with values that it must let through if and only if they are valid.
SCHEMAS = {
    "anything": ({}, [None, True, -1.5, "é🦦\n\x01\\", [[], {}], {"": {"a": [1e30]}}]),
    "json_object": ({"type": "object"}, [{}, {"a": 1, "b": [None]}, [], "x"]),
    "type_list": ({"type": ["integer", "null", "boolean"]}, [0, None, False, 1.5, "1"]),
    "enum": (
        {"enum": ["a", "ab", 'q"\n', 1, 12, None, [1], {"k": "é"}]},
        ["a", "ab", "abc", 'q"\n', 1, 12, 2, None, [1], {"k": "é"}, True],
    ),
    "filtered_enum": ({**STRING, "enum": ["a", "bb", 3], "minLength": 2}, ["a", "bb", 3]),
    "const_null": (record(a={"const": None}), [{"a": None}, {"a": 0}]),
    "length": (
        {**STRING, "minLength": 2, "maxLength": 11},
        ["a", "ab", "🦦" * 11, "🦦" * 12, '\n"', "The quick b", "The quick br"],
    ),
    "far_length": ({**STRING, "maxLength": 2**40}, ["", "a" * 300]),
    "pattern_and_length": (
        {"pattern": "^[a-c]+(-[a-c]+)*$", "minLength": 4, "maxLength": 6},
        ["abc", "a-bc", "a-b-c-", "a-b-cc", "a-b-c-a"],
    ),
    "items": (
        {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3},
        [[1], [1, 2], [1, 2, 3], [1, 2, 3, 4], [1, "2"]],
    ),
    "no_items": ({"type": "array", "maxItems": 0}, [[], [1]]),
    "prefix": (
        {"prefixItems": [STRING, INTEGER], "items": {"type": "null"}, "minItems": 1, "maxItems": 3},
        [[], ["a"], ["a", 1], ["a", 1, None], ["a", 1, None, None], ["a", 1, 1], [1]],
    ),
    "draft_4": (
        {
            "$schema": DRAFT_4,
            "items": [{**INTEGER, "minimum": 0, "exclusiveMinimum": True}],
            "additionalItems": False,
        },
        [[], [0], [1], [1, 1]],
    ),
    "optional": (
        record(["b"], a=INTEGER, b=INTEGER, c=INTEGER, never=False),
        [{"b": 1}, {"a": 1, "b": 1}, {"b": 1, "c": 1}, {"a": 1}, {}, {"b": 1, "never": 1}],
    ),
    "additional": (
        {**record([], a=INTEGER), "additionalProperties": STRING},
        [{}, {"a": 1, "ab": "x", "": "y"}, {"a": "x"}, {"b": 1}],
    ),
    "property_counts": (
        {**record([], a=INTEGER, b=INTEGER, c=INTEGER), "minProperties": 2, "maxProperties": 2},
        [{"a": 1}, {"a": 1, "c": 1}, {"b": 1, "c": 1}, {"a": 1, "b": 1, "c": 1}],
    ),
    "keys": (
        {
            "patternProperties": {"^n": NUMBER, "i$": INTEGER},
            "additionalProperties": False,
            "propertyNames": {"maxLength": 3},
            "minProperties": 1,
        },
        [{}, {"n": 1.5}, {"ni": 1.5}, {"ni": 1}, {"x": 1}, {"nnnn": 1}],
    ),
    "recursion": (
        {"$defs": {"Node": record(["v"], v=INTEGER, kids={"items": NODE, "maxItems": 2})}, **NODE},
        [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}]}, {"v": 1, "kids": [{}]}],
    ),
    "root_recursion": (
        record(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        [{"next": {"next": None}}, {"next": {}}],
    ),
    "escaped_ref": (
        {"definitions": {"a/b c": INTEGER}, "$ref": "#/definitions/a~1b%20c", "maximum": 3},
        [3, 4],
    ),
    "all_of": (
        {"allOf": [record(a={"minimum": 1}), record(a={**INTEGER, "maximum": 2}, b=STRING)]},
        [{"a": 1, "b": ""}, {"a": 3, "b": ""}, {"a": 1}],
    ),
    "discriminated": (
        {"oneOf": [record(k={"const": "cat"}, n=INTEGER), record(k={"const": "dog"}, n=STRING)]},
        [{"k": "cat", "n": 1}, {"k": "dog", "n": "1"}, {"k": "dog", "n": 1}],
    ),
    "one_of": (
        {"oneOf": [{"enum": [None, "a"]}, {"enum": [None, "b"]}, record(a={}), record(b={})]},
        [None, "a", "b", {"a": 1}, {"a": 1, "b": 1}],
    ),
    "ranges": ({"oneOf": [{**NUMBER, "maximum": 1}, {**NUMBER, "minimum": 2}]}, [1, 1.5, 2]),
    "not": ({"type": ["boolean", "string"], "not": {"enum": [True, 3]}}, [True, False, "x"]),
    "optional_tags": (
        {"oneOf": [record([], n=INTEGER, k={"const": k}) for k in ("cat", "dog")]},
        [{}, {"n": 1}, {"k": "cat"}, {"n": 1, "k": "dog"}, {"k": "dog", "n": 1}],
    ),
    "closed_alternatives": (
        {
            "oneOf": [
                {**record([], **dict.fromkeys(keys, INTEGER)), "additionalProperties": False}
                for keys in ("abs", "cs", "d")
            ]
        },
        [{}, {"s": 1}, {"a": 1}, {"b": 1, "s": 1}, {"c": 1}, {"d": 1}, {"a": 1, "c": 1}],
    ),
    "either_property": (
        {
            **record([], a=INTEGER, b=INTEGER, c=INTEGER),
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
        [{}, {"a": 1}, {"b": 1, "c": 1}, {"a": 1, "b": 1}],
    ),
    "not_both": (
        {**record([], a=INTEGER, b=INTEGER), "not": {"required": ["a", "b"]}},
        [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    "one_kind_of_list": (
        {"oneOf": [{"type": "array", "items": items} for items in (STRING, INTEGER)]},
        [[], ["a"], [1, 2], [1, "a"]],
    ),
    "dependent_required": (
        {
            **record([], a=INTEGER, b=INTEGER, c=INTEGER),
            "dependentRequired": {"a": ["b"], "b": ["c"]},
        },
        [dict.fromkeys(keys, 1) for n in range(4) for keys in itertools.permutations("abc", n)],
    ),
    "dependencies": (
        {
            "$schema": DRAFT_4,
            "type": "object",
            "dependencies": {"a": ["b"], "c": record(d={**INTEGER, "maximum": 2}, c={})},
        },
        [{}, {"x": 1}, {"a": 1}, {"a": 1, "b": 1}, {"c": 1}, {"d": 2, "c": 1}, {"d": 3, "c": 1}],
    ),
    "dependent_schemas": (
        {
            **record(["a"], a=INTEGER, b=INTEGER),
            "dependentSchemas": {"b": {"properties": {"a": {"minimum": 5}}}},
        },
        [{"a": 1}, {"a": 1, "b": 1}, {"a": 5, "b": 1}],
    ),
    "set_of_listed": (
        {"items": {"enum": ["a", "ab", 1, 1.0, 12, None]}, "uniqueItems": True, "minItems": 3},
        [["ab", "a", 12, 1, None], ["a", "ab", "a"], [1, 12, 1], [None, 1, None], ["a", 1]],
    ),
    "set_of_strings": (
        record(a={"items": STRING, "uniqueItems": True}, b={"items": STRING}),
        [
            {"a": items, "b": ["x", "x"]}
            for items in ([], ["x", "xy", "", '"', "],"], ["x", "y", "x"], ["", ""], ['"', '"'])
        ],
    ),
    "full_set_of_integers": (
        {"items": {**INTEGER, "minimum": 0, "maximum": 11}, "uniqueItems": True, "minItems": 12},
        [list(range(12)), list(range(11, -1, -1)), [*range(11), 1]],
    ),
    "set_or_list": (
        {"anyOf": [{"items": INTEGER, "uniqueItems": True}, {"items": record(a=INTEGER)}]},
        [[1, 2], [1, 1], [{"a": 1}, {"a": 1}]],
    ),
    "exponents": (
        {**NUMBER, "exclusiveMinimum": 0, "maximum": 1e6},
        [1e-5, 2.5e-12, 1e16, -1e-5, 0],
    ),
    "notes": (
        {
            **record(
                a={**INTEGER, "title": None, "default": None, "dtype": "int8", "multiple": True}
            ),
            **{"x-required": ["b"], "@type": "Thing", "note": {}, "propertyOrdering": ["a"]},
            **{"$comment": "", "id": "a", "examples": [], "nullable": True, "definition": "A"},
        },
        [{"a": 1}, {}],
    ),
    "openai_parse": (
        {
            "$defs": {"Unit": {"enum": ["c", "f"], "title": "Unit", "type": "string"}},
            **record(
                day={"format": "date", "title": "Day", "type": "string"},
                code={"pattern": r"^\d{3}-\d{2}$", "type": "string"},
                unit={"$ref": "#/$defs/Unit", "description": "Of heat"},
                note={"anyOf": [{"maxLength": 8, **STRING}, {"type": "null"}], "default": None},
            ),
            "additionalProperties": False,
        },
        [
            {"day": "2024-02-29", "code": "123-45", "unit": "c", "note": None},
            {"day": "2024-02-29", "code": "123-4", "unit": "c", "note": None},
        ],
    ),
    "zod": (
        record([], a={"anyOf": [{"not": {}}, {**INTEGER, "maximum": 9007199254740991}]}),
        [{}, {"a": 9007199254740991}, {"a": 9007199254740992}, {"a": "x"}],
    ),
    "keywords_as_names": (
        record(type=STRING, pattern=INTEGER, **{"$ref": {"x-note": {"if": 1}, **INTEGER}}),
        [{"type": "", "pattern": 1, "$ref": 2}],
    ),
}
STYLES = [
    compact,
    lambda value: json.dumps(value, ensure_ascii=False),
    lambda value: "\n" + json.dumps(value, ensure_ascii=False, indent=4),
    lambda value: json.dumps(value, ensure_ascii=False, indent="\t", separators=(",\r", " : ")),
]


@pytest.mark.parametrize("name", SCHEMAS)
def test_writes_just_what_is_valid(grammars, name):
    schema, values = SCHEMAS[name]
    judge = validator(schema)
    texts = [write(value) for write in STYLES for value in values]
    result = grammars(schema=schema, walks=40, texts=texts)
    assert result["accepted"] == [judge.is_valid(value) for value in values] * len(STYLES)
    assert len(result["replies"]) >= 20
    for reply in result["replies"]:
        judge.validate(json.loads(reply))


@pytest.mark.parametrize("name", ["anything", "length", "openai_parse", "keys"])
def test_masks_equal_a_reading_of_every_token_whatever_is_cached(grammars, name):
    request = {"schema": SCHEMAS[name][0], "walks": 8, "audit": True}
    assert grammars(**request)["replies"] == grammars(**request, cache_bytes=0)["replies"]


def test_json_is_well_formed_and_its_white_space_is_bounded(grammars):
    bad = ["[1,]", "01", "1.", "1 2", '"\n"', r'"\x"', r'"\ud83e"', "```"]
    for run in (" " * 5, "\n" * 3, "\n" + " " * 33, "\n  \n"):
        bad += [f"{run}1", f"[{run}1]", f"[1,{run}2]", f"[1{run}]", f'{{"a":{run}1}}', f"1{run}"]
    result = grammars(schema={}, texts=[*bad, r'"\ud83e\udda6\/\u00E9"'])
    assert result["accepted"] == [False] * len(bad) + [True]


def test_a_property_that_was_passed_over_can_still_be_written_once(grammars):
    schema = record(["why", "c"], why=STRING, a=INTEGER, b=INTEGER, c=INTEGER, d=INTEGER)
    orders = {"cba": True, "bcda": True, "c": True, "dc": False, "aca": False, "ba": False}
    texts = ['{"why": ""' + "".join(f', "{key}": 1' for key in keys) + "}" for keys in orders]
    result = grammars(schema=schema, texts=[*texts, '{"c": 1, "why": ""}'])
    assert result["accepted"] == [*orders.values(), False]


def test_a_listed_key_is_written_once(grammars):
    schema = {"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": INTEGER}
    orders = {"": True, "b": True, "ab": True, "ba": True, "aba": False, "aa": False, "c": False}
    texts = ["{" + ", ".join(f'"{key}": 1' for key in keys) + "}" for keys in orders]
    result = grammars(schema={"type": "object", **schema}, texts=[*texts, '{"a": ""}'])
    assert result["accepted"] == [*orders.values(), False]


def test_the_mask_keeps_what_the_model_means(grammars):
    cases = [
        ('{"name":', [' "', '"'], ' "'),
        ("", ["\n", "{"], "\n"),
        ("", ["`", "\n", "{"], "{"),  # White space is no way out.
        ('{"name": "Ada', ["x", " "], "x"),
        ('{"name": "Ada', ['","', "x", '"'], '"'),  # The string ends, though no key may follow.
        ('{"', ["n", "name"], "name"),  # The key is not spelt out letter by letter.
        ('{"name": ""}', ["\n", "<|im_end|>"], "<|im_end|>"),
    ]
    result = grammars(schema=record(name=STRING), likes=[case[:2] for case in cases])
    assert result["chosen"] == [case[2] for case in cases]
    likes = [('{"n": 54', [first, "0", "}"]) for first in ",.3"]
    assert grammars(schema=record(n=INTEGER), likes=likes)["chosen"] == ["}", "}", "3"]


def test_number_bounds(grammars):
    rng = random.Random(1)
    points = [-100, -10.5, -1, -0.05, 0, 0.001, 0.1, 1, 9.99, 10, 255, 1e6]
    near = [round(p + d, 6) for p in points for d in (0, 1, -1, 1e-4, -1e-4)]
    near = [int(value) if value == int(value) else value for value in near]
    for kind, _ in itertools.product(["integer", "number"], range(8)):
        low, high = sorted(rng.sample(points, 2))
        schema = {"type": kind, rng.choice(["minimum", "exclusiveMinimum"]): low}
        schema[rng.choice(["maximum", "exclusiveMaximum"])] = high
        if rng.random() < 0.3:
            schema["multipleOf"] = rng.choice([5, 3, 0.01])
        expected = [validator(schema).is_valid(value) for value in near]
        result = grammars(schema=schema, walks=10, texts=[compact(value) for value in near])
        assert result.get("accepted", [False] * len(near)) == expected, schema
        for reply in result.get("replies", []):
            validator(schema).validate(json.loads(reply))


@pytest.mark.parametrize("kind", ["integer", "number"])
@pytest.mark.parametrize("step", [0.5, 0.05, 0.3, 2.5, 0.125, 7, 1024, 86400, 10**6])
def test_multiples(grammars, kind, step):
    schema = {"type": kind, "multipleOf": step, "minimum": -step * 100}
    values = [round(step * n + d, 3) for n in (-3, 0, 1, 2, 7, 40) for d in (0, 1, 0.1, step / 2)]
    values = [int(value) if value == int(value) else value for value in values]
    result = grammars(schema=schema, walks=10, texts=[compact(value) for value in values])
    assert result["accepted"] == [validator(schema).is_valid(value) for value in values]
    for reply in result["replies"]:
        validator(schema).validate(json.loads(reply))


def test_a_multiple_may_end_in_zeros(grammars):
    texts = ["2.50", "10.0", "2.51"]
    assert grammars(schema={"multipleOf": 0.5}, texts=texts)["accepted"] == [True, True, False]


def test_rounding_cannot_cross_a_bound(grammars):
    texts = ["0.99999999999999", "0.99999999999999999", "-0", "-0.0"]
    result = grammars(schema={**NUMBER, "minimum": 0, "exclusiveMaximum": 1}, texts=texts)
    assert result["accepted"] == [True, False, False, False]


@pytest.mark.parametrize(
    "pattern",
    [
        r"^\d{2}-?\w$",
        r"a1",
        r"^a|1$",
        r"^(a|1-?)*$",
        r"^[^a\d]{1,2}$",
        r'^["\\\n]+?$',
        r"^(?:a{2,}|(?P<n>1){,2})\.?$",
        r"^[\u00e0-\u00ff-]\W$",
        r"^(?!a)(?=.*1).{2,3}$",
        r"^(a*)*\x31{$",
        r"^$",
        r"a(?=1)",
        r"^-?(?:1|(?=.{2}$)a+1?|(?!.*a)(é(?!1))?1?)$",
    ],
)
def test_patterns_agree_with_re(grammars, pattern):
    texts = ["".join(t) for n in range(4) for t in itertools.product('a1-é"\\{', repeat=n)]
    result = grammars(
        schema={"pattern": pattern}, walks=20, texts=[compact(text) for text in texts]
    )
    assert result["accepted"] == [bool(re.search(pattern, text, re.ASCII)) for text in texts]
    for reply in result["replies"]:
        assert re.search(pattern, json.loads(reply), re.ASCII), reply


FORMATS = {
    "date": (datetime.date.fromisoformat, "2000-02-29", "1900-02-29"),
    "time": (datetime.time.fromisoformat, "23:59:01.5+01:00", "24:00:00Z"),
    "date-time": (datetime.datetime.fromisoformat, "2024-12-31T08:00:00Z", "2024-04-31T08:00:00Z"),
    "duration": (re.compile(r"P(\d+[YMWD])*(T(\d+[HMS])+)?").fullmatch, "P1DT2H", "P"),
    "email": (re.compile(r"[^@ ]+@[^@ ]+\.\w+").fullmatch, "a.b+c@mail.example.org", "a@b"),
    "hostname": (lambda text: text.encode("idna"), "a-1.example.org", "-a.org"),
    "ipv4": (ipaddress.IPv4Address, "192.0.2.255", "192.0.2.256"),
    "ipv6": (ipaddress.IPv6Address, "2001:db8::1", "1::2::3"),
    "uri": (lambda text: urlsplit(text).scheme, "https://example.org:8080/a%20b?q=1#top", "a b"),
    "uuid": (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(grammars, name):
    check, good, bad = FORMATS[name]
    hints = ['"', "@", ".", "://", "-02-2", "::"]
    result = grammars(
        schema={"format": name}, walks=30, hints=hints, texts=[compact(good), compact(bad)]
    )
    assert result["accepted"] == [True, False]
    assert all(check(json.loads(reply)) is not None for reply in result["replies"])


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record(a={"uniqueItems": True}), "at /properties/a: 'uniqueItems' cannot be enforced"),
        ({"if": {}, "then": {}}, "'if'"),
        ({"contains": {}}, "'contains'"),
        ({"items": NUMBER, "uniqueItems": True}, "'uniqueItems'"),
        ({"items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3}, "'uniqueItems'"),
        ({"dependencies": {str(n): ["a"] for n in range(11)}}, "/dependencies: it makes more"),
        ({"oneOf": [record(a=STRING), record(a=STRING)]}, "'oneOf'"),
        ({"oneOf": [STRING, {"maxLength": 3}, INTEGER], **STRING}, "'oneOf'"),
        ({**STRING, "not": {"const": "a"}}, "'not'"),
        ({"minProperties": 2}, "'minProperties'"),
        ({"multipleOf": 9973}, "'multipleOf'"),
        ({"format": "regex"}, "'format'"),
        ({"pattern": r"(a)\1"}, r"'pattern': \1"),
        ({"pattern": r"\bword"}, r"'pattern': \b"),
        ({"pattern": "((?=b)a)*"}, "look-ahead"),
        ({"pattern": "[a"}, "ends too soon"),
        ({"pattern": "(" * 100}, "nested"),
        ({"pattern": "^[ab]*a[ab]{40}$"}, "'pattern': too complex"),
        ({"pattern": r"2\d{" + "." * 59 + r"1}-\d{2}$"}, "'pattern': too complex"),
        ({"pattern": "(((){999}){999}){999999}"}, "'pattern': too complex"),
        ({"pattern": "a", "minLength": 10**9}, "too complex"),
        ({"$ref": "other.json"}, "'$ref'"),
        ({"$ref": "#/$defs/Gone"}, "points to nothing"),
        ({"anyOf": [{"$ref": "#"}, INTEGER]}, "leads back to itself"),
        ({"allOf": [{"anyOf": [{}, {}]}] * 40}, "1,000 alternatives"),
        ({"enum": list(range(10_001))}, "10,000"),
        ({f"x{i}": 0 for i in range(257)}, "256 keywords"),
        (record(a={"$ref": "#"}), "no value fits"),
        ({**INTEGER, "minimum": 0.2, "maximum": 0.8}, "no value fits"),
        ({"type": "str"}, "'type' must be"),
        ({"maxLength": "3"}, "'maxLength' must be"),
        ({"properties": {"a": "string"}}, "/properties/a: a schema must be an object"),
        ({"required": True}, "'required' must be"),
        ([], "a schema must be an object"),
    ],
)
def test_refusals_name_the_cause(grammars, schema, words):
    assert words in grammars(schema=schema)["error"]


def test_large_and_ambiguous_schemas_work(grammars):
    chain = {f"d{i}": record([], a={"$ref": f"#/$defs/d{i + 1}"}) for i in range(3000)}
    schema = {"$defs": {**chain, "d3000": INTEGER}, "$ref": "#/$defs/d0"}
    assert grammars(schema=schema, texts=['{"a":{"a":{}}}'])["accepted"] == [True]
    words = {"enum": [f"word{i}" for i in range(10_000)]}
    assert grammars(schema=words, texts=['"word9999"', '"word"'])["accepted"] == [True, False]
    twins = [record(left={"$ref": "#"}, op={"const": op}) for op in "+*"]
    text = '{"left":' * 30 + "1" + ',"op":"+"}' * 30
    assert grammars(schema={"anyOf": [*twins, INTEGER]}, texts=[text])["accepted"] == [True]


@pytest.mark.parametrize("thinking", ["on", "off"])
def test_run_binds_the_answer_with_any_drafting(minnow, bin_dir, tmp_path, thinking):
    bundle = tiny_bundle(bin_dir, tmp_path / "model", family="qwen3_5", head=True)
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(record(n=INTEGER)), encoding="utf-16")
    flags = ["--thinking", thinking, "--thinking-budget", 12, "--temperature", 0, "--schema", path]
    replies = [
        minnow.json("run", bundle, "Write a poem", *flags, "--draft", draft)
        for draft in ("off", "mtp", "lookup")
    ]
    validator(record(n=INTEGER)).validate(json.loads(replies[0]["text"]))
    assert bool(replies[0]["reasoning"]) == (thinking == "on")
    assert replies[0]["finish_reason"] == "stop"
    assert replies[0]["ids"] == replies[1]["ids"] == replies[2]["ids"]
    assert replies[1]["stats"]["drafted"] > 0


def test_run_reads_the_schema_before_the_model(minnow, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps({"json_schema": {"name": "x", "schema": {"contains": {}}}}))
    error = minnow("run", tmp_path / "no-model", "Hi", "--schema", path, expect=1).stderr
    assert "schema.json" in error
    assert "'contains'" in error
