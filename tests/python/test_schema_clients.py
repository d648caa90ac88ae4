"""The schemas that clients really send, through the server and the command."""

import datetime
import decimal
import enum
import json
from typing import Annotated, Literal

import pytest
from grammars import record, validator
from pydantic import UUID7, AfterValidator, BaseModel, Discriminator, Field, IPvAnyAddress, Tag
from serving import CHAT, Server, chat_body

# A model with random weights needs a push to end its strings and lists. Its tokens are bytes.
ENDINGS = {ord(char): bias for char, bias in {'"': 7, "]": 3, "}": 3, ",": 4}.items()}


class Cat(BaseModel):
    k: Literal["cat"] = "cat"
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    good: bool = True
    k: Literal["dog", "pup"] = "dog"


class Colour(enum.Enum):
    RED = "red"
    ROSE = "rose"
    BLUE = "blue"


class Pets(BaseModel):
    first: Annotated[Cat | Dog, Field(discriminator="k")]
    rest: list[Annotated[Cat | Dog, Field(discriminator="k")] | None] = Field(max_length=2)
    chosen: Annotated[
        Annotated[Cat, Tag("cat")] | Annotated[Dog, Tag("dog")],
        Discriminator(lambda pet: "cat" if pet["k"] == "cat" else "dog"),
    ]


class Sets(BaseModel):
    colours: set[Colour] = Field(min_length=2)
    sizes: frozenset[Literal[1, 10, 11]] | None
    words: set[Annotated[str, Field(max_length=1)]] = Field(min_length=4, max_length=5)
    dice: set[Annotated[int, Field(ge=1, le=6)]] = Field(min_length=5)


class Amounts(BaseModel):
    stars: float = Field(ge=0, le=5, multiple_of=0.5)
    price: float = Field(gt=0, lt=1000, multiple_of=0.05)
    size: int = Field(gt=0, multiple_of=1024)
    even: Annotated[int, AfterValidator(abs), Field(ge=2, le=20, multiple_of=2)]
    share: Annotated[int | float, Field(gt=0, lt=2)]


class Others(BaseModel):
    day: datetime.date
    key: UUID7
    address: IPvAnyAddress
    pair: tuple[bool, Colour]
    votes: dict[Literal["yes", "no"], bool] = Field(max_length=2)


@pytest.fixture(scope="module")
def server(minnow, text_bundle):
    with Server(minnow, text_bundle) as server:
        yield server


def response_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def answers(server, schema):
    fields = {"n": 4, "temperature": 1, "seed": 1, "max_tokens": 1000, "logit_bias": ENDINGS}
    reply = server.chat(response_format=response_format(schema), **fields)
    assert [choice["finish_reason"] for choice in reply["choices"]] == ["stop"] * 4
    return [choice["message"]["content"] for choice in reply["choices"]]


@pytest.mark.parametrize("model", [Pets, Sets, Amounts, Others])
def test_pydantic_accepts_the_answers(server, model):
    schema = model.model_json_schema()
    for answer in answers(server, schema):
        model.model_validate_json(answer)
        validator(schema).validate(json.loads(answer))


def test_look_aheads_as_decimals_have_them(server):
    pattern = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)$"
    for answer in answers(server, {"type": "string", "pattern": pattern, "maxLength": 8}):
        assert abs(decimal.Decimal(json.loads(answer))) < 1000


def test_dependencies_hold(server):
    flags = record([], **dict.fromkeys("abc", {"type": "boolean"}))
    schema = {**flags, "minProperties": 1, "dependentRequired": {"a": ["b"], "c": ["a"]}}
    for answer in answers(server, schema):
        validator(schema).validate(json.loads(answer))


@pytest.mark.parametrize("blank", " \n\t")
def test_white_space_is_allowed_but_cannot_run_on(server, blank):
    form = response_format(record(ok={"type": "boolean"}))
    reply = server.chat(response_format=form, logit_bias={ord(blank): 100}, max_tokens=60)
    (choice,) = reply["choices"]
    assert choice["finish_reason"] == "stop"
    assert f":{blank}" in choice["message"]["content"]
    assert list(json.loads(choice["message"]["content"])) == ["ok"]


FLAWS = [
    ({"type": None}, "'type' must be"),
    ({"type": []}, "'type' must be"),
    ({"properties": None}, "'properties' must be"),
    ({"enum": None}, "'enum' must be"),
    ({"anyOf": []}, "'anyOf' must be"),
    ({"items": "string"}, "'items' must be"),
    ({"uniqueItems": "true"}, "'uniqueItems' must be"),
    ({"additionalProperties": "false"}, "'additionalProperties' must be"),
    ({"dependentRequired": {"a": "b"}}, "'dependentRequired' must be"),
    ({"$defs": []}, "'$defs' must be"),
    ({"requried": ["a"]}, "'requried' is no keyword; did you mean 'required'?"),
    ({"tpye": "string"}, "did you mean 'type'?"),
    ({"Type": "string"}, "did you mean 'type'?"),
    ({"max_length": 3}, "did you mean 'maxLength'?"),
    ({"maxLenght": 3}, "did you mean 'maxLength'?"),
    ({"maximun": 3}, "did you mean 'maximum'?"),
    ({"additionalProperty": False}, "did you mean 'additionalProperties'?"),
    ({"ref": "#"}, "did you mean '$ref'?"),
]


@pytest.mark.parametrize(("flaw", "words"), FLAWS)
def test_a_flawed_schema_is_refused_unless_it_is_not_enforced(server, flaw, words):
    schema = record(a=flaw)
    response = server.post(CHAT, chat_body(response_format=response_format(schema)))
    assert response.status == 400
    assert "at /properties/a: " in response.error and words in response.error
    tool = {"type": "function", "function": {"name": "pick", "parameters": schema}}
    assert server.chat(tools=[tool], parallel_tool_calls=False, max_tokens=1)["choices"]


@pytest.mark.parametrize(("flaw", "words"), [FLAWS[0], FLAWS[10]])
def test_run_refuses_a_flawed_schema(minnow, text_bundle, tmp_path, flaw, words):
    (tmp_path / "schema.json").write_text(json.dumps(flaw))
    done = minnow("run", text_bundle, "Hi", "--schema", tmp_path / "schema.json", expect=1)
    assert words in done.stderr
