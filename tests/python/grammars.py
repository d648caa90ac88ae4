"""Runs tests/text/grammar_driver, and judges its output with the jsonschema package."""

import json
import re
import subprocess
from fractions import Fraction

import jsonschema
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

CORPUS = [
    '{"name":"Ada Lovelace","age":36,"tags":["maths","poetry"],"n":-1.5e3,"ok":true,"x":null}',
    '{"a": {"b": [1, 20, 300]}, "text": "line\\none \\"two\\" \\u00e9"}',
    *["name", ' "', '","'] * 9,
    "The quick brown fox jumps over the lazy dog, 2024-02-29. Grüße, 世界の海 🦦🦦",
    "<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n" + "=" * 80,
]
HINTS = ['"', '"', '"', "}", "]", ",", "null", "1", "\\", "\\ud83e"]


class Grammars:
    """Its tokenizer has tokens that cross JSON's punctuation, and parts of characters."""

    def __init__(self, bin_dir, folder):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=480,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            special_tokens=["<|im_end|>", "<|im_start|>"],
            show_progress=False,
        )
        tokenizer.train_from_iterator(CORPUS, trainer)
        tokenizer.add_tokens([AddedToken(tag) for tag in ("<tool_call>", "</tool_call>")])
        tokenizer.save(str(folder / "tokenizer.json"))
        self.command = [bin_dir / "grammar_driver", folder / "tokenizer.json"]

    def __call__(self, **request):
        done = subprocess.run(
            self.command,
            input=json.dumps({"hints": HINTS, **request}).encode(),
            capture_output=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout) or {}


def _pattern(validator, pattern, value, _schema):
    """As in ECMAScript, classes such as \\d hold only ASCII."""
    if validator.is_type(value, "string") and not re.search(pattern, value, re.ASCII):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern}")


def _multiple_of(validator, step, value, _schema):
    """In decimal: as doubles, 0.07 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def validator(schema):
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    extended = jsonschema.validators.extend(
        draft, {"pattern": _pattern, "multipleOf": _multiple_of}
    )
    return extended(schema)


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def record(required=None, **properties):
    """An object's schema; every property is required unless `required` lists some."""
    names = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": names}
