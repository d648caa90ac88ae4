"""Minnow's ids against those of Hugging Face's `tokenizers` and of SentencePiece."""

import json

import pytest
import tokenizer_files as files
from tokenizer_files import byte_level, ids_of, samples
from tokenizers import AddedToken, Regex, Tokenizer, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = SUFFIX + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = SUFFIX + "|" + LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES
GPT4O = (
    f"{LEAD}{UPPER}*{LOWER}+{SUFFIX}?|{LEAD}{UPPER}+{LOWER}*{SUFFIX}?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
)
TEKKEN = GPT4O.replace(SUFFIX + "?", "").replace("{1,3}", "")
DEEPSEEK3 = (
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
)
CHATML = ["<|im_end|>", "<|im_start|>", "<|endoftext|>"]
DIGITS_THEN_GPT2 = pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)])

# Name: model_type, special tokens, pre-tokenizer, normaliser, whether whole words skip the merges.
FAMILIES = {
    "llama3": ("llama", ["<|eot_id|>", "<|begin_of_text|>"], byte_level(LLAMA3), None, True),
    "qwen2": ("", CHATML, byte_level(QWEN2), norm.NFC(), False),
    "qwen2-distilled": ("qwen2", ["<｜begin▁of▁sentence｜>"], byte_level(QWEN2), norm.NFC(), False),
    "qwen3.5": ("qwen3_5_moe", CHATML, byte_level(QWEN35), norm.NFC(), False),
    "smollm": ("llama", [*CHATML, "<jupyter_start>"], DIGITS_THEN_GPT2, None, False),
    "gpt2": ("gpt2", ["<|endoftext|>"], byte_level(), None, False),
    "glm4": ("", ["<|user|>", "[gMASK]"], byte_level(LLAMA3), None, True),
    "phi4": ("phi3", [*CHATML, "<|im_sep|>"], byte_level(LLAMA3), None, False),
    "phi4-mini": ("phi3", ["<|end|>", "<|/tool|>"], byte_level(GPT4O), None, False),
    "tekken": ("mistral", ["</s>", "[INST]"], byte_level(TEKKEN), None, True),
    "deepseek3": ("", ["<｜place▁holder▁no▁0｜>"], byte_level(*DEEPSEEK3), None, False),
}


@pytest.fixture(scope="module")
def driver(bin_dir):
    return files.Driver(bin_dir)


def samples_for(tokenizer):
    return samples(token.content for token in tokenizer.get_added_tokens_decoder().values())


def check_json_and_mtok(driver, tokenizer, folder, exact_in_mnn_nodes=True):
    """Checks the tokenizer.json, the .mtok written from it, and that without Minnow's settings."""
    texts = samples_for(tokenizer)
    tokenizer.save(str(folder / "tokenizer.json"))
    driver.run("write", folder / "tokenizer.json", folder / "tokenizer.mtok", 1)
    driver.check(folder / "tokenizer.mtok", texts, ids_of(tokenizer))
    if exact_in_mnn_nodes:
        data = (folder / "tokenizer.mtok").read_bytes()
        (folder / "plain.mtok").write_bytes(data[: data.rindex(b"MINNOW")])
        driver.check(folder / "plain.mtok", texts, ids_of(tokenizer))
    return driver.check(folder / "tokenizer.json", texts, ids_of(tokenizer))


@pytest.mark.parametrize("family", FAMILIES)
def test_byte_level_family_in_every_format(driver, tmp_path, family):
    model_type, special, pre_tokenizer, normalizer, whole_words = FAMILIES[family]
    tokenizer = files.train_byte_level(pre_tokenizer, special, normalizer, whole_words)
    texts = samples_for(tokenizer)
    results = [check_json_and_mtok(driver, tokenizer, tmp_path)]
    for kind in (1, 3):
        path = files.write_txt(tmp_path / "tokenizer.txt", tokenizer, kind)
        results.append(driver.check(path, texts, ids_of(tokenizer), model_type))

    tokenizer.add_special_tokens(["<think>", "</think>"])  # In a message, markup is text too.
    tokenizer.encode_special_tokens = True
    as_messages = list(map(ids_of(tokenizer), texts))
    for result in results:
        assert result.control == sorted(map(tokenizer.token_to_id, special))
        assert result.message_ids == as_messages
        assert result.decoded == [
            tokenizer.decode(ids, skip_special_tokens=False) for ids in result.ids
        ]


@pytest.mark.parametrize(
    ("normalizer", "pre_tokenizer"),
    [
        (norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), None),
        (None, pre.Metaspace(prepend_scheme="first", split=False)),
        (norm.Replace(" ", "▁"), pre.Split(" ", "merged_with_previous")),
    ],
    ids=["llama2", "mistral", "gemma"],
)
def test_bpe_with_byte_fallback(driver, tmp_path, normalizer, pre_tokenizer):
    check_json_and_mtok(driver, files.train_with_byte_fallback(normalizer, pre_tokenizer), tmp_path)


def test_unigram(driver, tmp_path):
    squeeze = norm.Sequence([norm.NFC(), norm.Replace(Regex(" {2,}"), " ")])
    check_json_and_mtok(driver, files.train_unigram(squeeze, pre.Metaspace()), tmp_path)


@pytest.mark.parametrize("lowercase", [True, False])
def test_wordpiece(driver, tmp_path, lowercase):
    tokenizer = files.train_wordpiece(lowercase)
    check_json_and_mtok(driver, tokenizer, tmp_path)
    path = files.write_txt(tmp_path / "tokenizer.txt", tokenizer, 2)
    driver.check(path, [*samples_for(tokenizer), "a" * 101], ids_of(tokenizer))


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


@pytest.mark.parametrize(
    ("normalizer", "pre_tokenizer"),
    [
        *(
            (None, pre.Split(Regex(r"[\s.]"), how, invert))
            for how in BEHAVIORS
            for invert in (False, True)
        ),
        (norm.NFKC(), pre.Whitespace()),
        (norm.Sequence([norm.NFKD(), norm.StripAccents()]), pre.WhitespaceSplit()),
        (norm.Sequence([norm.NFD(), norm.Lowercase()]), pre.Punctuation("contiguous")),
        (norm.Strip(), pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme="never")])),
        (None, pre.Sequence([pre.ByteLevel(add_prefix_space=True), pre.Split("?", "isolated")])),
    ],
)
def test_each_stage(driver, tmp_path, normalizer, pre_tokenizer):
    tokenizer = files.train_with_byte_fallback(None, None)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    check_json_and_mtok(driver, tokenizer, tmp_path, exact_in_mnn_nodes=False)


def test_options_of_added_tokens(driver, tmp_path):
    tokenizer = files.train_byte_level(byte_level(), normalizer=norm.Lowercase())
    tokenizer.add_special_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)])
    tokenizer.add_tokens(
        [AddedToken("FOX", normalized=True), AddedToken("own", single_word=True, normalized=False)]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<l> $A <r>", special_tokens=[(t, tokenizer.token_to_id(t)) for t in ("<l>", "<r>")]
    )
    encoded = check_json_and_mtok(driver, tokenizer, tmp_path, exact_in_mnn_nodes=False)
    assert encoded.prefix == [tokenizer.token_to_id("<l>")]


@pytest.mark.parametrize(("model_type", "prefix"), [("llama", True), ("gemma2", False)])
def test_sentencepiece_bpe(driver, tmp_path, model_type, prefix):
    model = files.train_sentencepiece(
        model_type="bpe",
        vocab_size=700,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=prefix,
    )
    path = files.write_sentencepiece_txt(tmp_path / "tokenizer.txt", model)
    texts = samples(["<0x41>"])
    encoded = driver.check(path, texts, model.encode, model_type)
    assert encoded.decoded == [text.replace("▁", " ") for text in texts]


def test_sentencepiece_unigram(driver, tmp_path):
    model = files.train_sentencepiece(model_type="unigram", vocab_size=250)
    path = files.write_sentencepiece_txt(tmp_path / "tokenizer.txt", model)
    # Different cuts of a run tie, and rounding decides. The character map is not in the file.
    fragments = [
        part for part in files.FRAGMENTS if part != "aaaa" and part[0] not in "\u0301\u0316"
    ]
    texts = files.random_texts([*fragments, "🦦"], 400, seed=3)
    encoded = driver.encode(path, texts)
    for text, ids in zip(texts, encoded.ids, strict=True):
        assert sorted(ids) == sorted(model.encode(text)), ascii(text)


def test_shared_bundles(driver, shared):
    checked = 0
    for expected in sorted(shared.glob("bundles/*/expected.json")):
        cases = {c["text"]: c["ids"] for c in json.loads(expected.read_text()).get("tokenizer", [])}
        model_type = json.loads((expected.parent / "llm_config.json").read_text())["model_type"]
        (path,) = expected.parent.glob("tokenizer.*")
        driver.check(path, list(cases), cases.get, model_type)
        checked += len(cases)
    assert checked > 0


@pytest.mark.parametrize("name", ["v34/tokenizer.txt", "v36/tokenizer.mtok"])
def test_exported_files_match_their_source(driver, shared, name):
    source = Tokenizer.from_file(str(shared / "bundles/qwen35-tiny-hf/tokenizer.json"))
    path = shared / f"bundles/qwen35-tiny-{name}"
    encoded = driver.check(path, samples_for(source), ids_of(source), "qwen3_5")
    assert sorted(map(source.id_to_token, encoded.stops)) == ["<|endoftext|>", "<|im_end|>"]


@pytest.mark.reference
def test_mnn_reads_a_written_mtok(driver, shared, tmp_path):
    import MNN.llm

    bundle = shared / "bundles/qwen35-tiny-v36"
    for file in bundle.iterdir():
        if file.name != "tokenizer.mtok":
            (tmp_path / file.name).symlink_to(file)
    source = shared / "bundles/qwen35-tiny-hf/tokenizer.json"
    driver.run("write", source, tmp_path / "tokenizer.mtok", 982)
    model = MNN.llm.create(str(tmp_path / "config.json"))
    model.load()
    for text in ["<|im_start|>user\nIt's 2024, 世界!<|im_end|>", "  two  spaces\n"]:
        assert list(model.tokenizer_encode(text)) == ids_of(Tokenizer.from_file(str(source)))(text)


@pytest.mark.reference
@pytest.mark.parametrize(
    "name",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "openai-community/gpt2",
        "google-t5/t5-small",
        "FacebookAI/xlm-roberta-base",
        "google-bert/bert-base-uncased",
    ],
)
def test_published_tokenizer(driver, name):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(name, "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    driver.check(path, samples_for(tokenizer), ids_of(tokenizer))
