"""What `run` takes in: text is never guessed at, and what cannot be honoured is refused."""

import gzip
import json
import os
import subprocess

import pytest

SHORT = ["--temperature", 0, "--max-tokens", 2, "--threads", 1]
TEXTS = {
    "cp1252": "„Viel Spaß“, sagte Jürgen",
    "gbk": "今天天气很好",
    "cp1251": "Привет, мир",
    "shift_jis": "こんにちは",
    "utf-16le": "Plain words",
}


@pytest.fixture
def run(minnow, text_bundle):
    return lambda *args, **options: minnow("run", text_bundle, *SHORT, "--json", *args, **options)


def prompt_of(done):
    return json.loads(done.stdout)["prompt_text"]


@pytest.mark.parametrize(("encoding", "text"), TEXTS.items())
def test_another_encoding_is_refused_until_it_is_named(run, tmp_path, encoding, text):
    refusal = run(stdin=text.encode(encoding), expect=1)
    assert "standard input" in refusal.stderr and "--encoding" in refusal.stderr
    assert refusal.stdout == ""
    named = run("Übersetze", "--encoding", encoding, stdin=text.encode(encoding))
    assert f"{text}\n\nÜbersetze" in prompt_of(named)

    path = tmp_path / "chat.json"
    path.write_text(json.dumps([{"role": "user", "content": text}], ensure_ascii=False), encoding)
    assert "chat.json: this is not UTF-8" in run("--messages", path, expect=1).stderr
    assert text in prompt_of(run("--messages", path, "--encoding", encoding))


def test_arguments_follow_the_same_rule(run):
    latin = os.fsdecode("café".encode("cp1252"))
    assert "PROMPT: this is not UTF-8" in run(latin, expect=1).stderr
    assert "--system: this is not UTF-8" in run("Hi", "--system", latin, expect=1).stderr
    assert "café" in prompt_of(run(latin, "--encoding", "cp1252"))


@pytest.mark.parametrize("data", [gzip.compress(b"notes"), b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n"])
def test_a_binary_file_is_not_answered(run, data):
    assert "not UTF-8 text" in run("Sum it up", stdin=data, expect=1).stderr
    assert "binary" in run("--encoding", "latin1", stdin=data + b"\0", expect=1).stderr


def test_a_wrong_encoding_is_named(run):
    assert "klingon" in run("Hi", "--encoding", "klingon", expect=2).stderr
    assert "line 2" in run("--encoding", "gbk", stdin=b"a\n\xff\xff", expect=1).stderr


def test_a_lone_cr_ends_a_line(run):
    assert "one\ntwo\n\nSum" in prompt_of(run("Sum", stdin="one\rtwo\r"))


def test_keys_that_would_change_the_answer_are_not_dropped(run):
    request = {"model": "x", "messages": [{"role": "user", "content": "Hi"}], "tools": []}
    assert '"model" is ignored' in run("--messages", "-", stdin=json.dumps(request)).stderr
    for key, value in [("system", "Be brief"), ("temperature", 0), ("tools", [{}])]:
        refusal = run("--messages", "-", stdin=json.dumps({**request, key: value}), expect=1)
        assert f'"{key}" would change the answer' in refusal.stderr


def test_only_an_answer_that_fits_the_schema_exits_0(run, tmp_path):
    def run_with(schema, *flags, expect):
        (tmp_path / "s.json").write_text(json.dumps(schema))
        return run("Hi", "--schema", tmp_path / "s.json", *flags, expect=expect)

    fixed = {"const": "a long answer"}
    assert "any JSON fits" in run_with({"city": "string"}, expect=1).stderr
    cut = run_with(fixed, expect=1)
    assert "does not fit the schema" in cut.stderr
    assert cut.stdout == ""
    assert "--stop" in run_with(fixed, "--max-tokens", 50, "--stop", "long", expect=1).stderr
    whole = json.loads(run_with(fixed, "--max-tokens", 50, expect=0).stdout)
    assert json.loads(whole["text"]) == "a long answer"
    run_with(fixed, "--max-tokens", len(whole["ids"]) - 1, expect=0)  # Only the end token is cut.


@pytest.mark.parametrize(
    ("flag", "item", "count"),
    [("--messages", '{"role":"user","content":"Hello."},', 2_000_000), ("--schema", "0,", 19**5)],
)
def test_huge_json_is_refused_before_it_is_built(minnow, text_bundle, tmp_path, flag, item, count):
    path = tmp_path / "huge.json"
    path.write_text(f"[{item * count}]")
    # A child's peak would include the pages of this process, so a small one starts the command.
    timed = ["/usr/bin/time", "-f", "%M", minnow.binary, "run", text_bundle, "Hi", flag, path]
    done = subprocess.run(timed, env=minnow.env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "huge.json" in done.stderr and "limit" in done.stderr
    assert int(done.stderr.split()[-1]) < 250_000  # In kB.


def test_another_validators_keyword_is_not_dropped(run, tmp_path):
    for name, value, meant in [("min", 5, "minimum"), ("regex", "^a$", "pattern")]:
        (tmp_path / "s.json").write_text(json.dumps({"type": ["integer", "string"], name: value}))
        assert f"'{meant}'" in run("Hi", "--schema", tmp_path / "s.json", expect=1).stderr
