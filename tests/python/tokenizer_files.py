"""Trains small tokenizers, writes them in MNN's formats, and drives Minnow's tokenizer."""

import base64
import io
import json
import random
import subprocess
from dataclasses import dataclass

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

FRAGMENTS = [
    *["the", "The", "quick", "brown", "fox", "HTTPServer", "camelCase", "aaaa", "x", "I", "A"],
    *["'s", "'LL", "'ve", "'T", "don't", "naïve", "nai\u0308ve", "İstanbul", "ΟΔΟΣ", "Việt"],
    *[
        "Привет",
        "мир",
        "你好",
        "世界",
        "カタカナ",
        "ひらがな",
        "안녕",
        "\u1112\u1161\u11ab",
        "नमस्ते",
    ],
    *["🐟", "👍🏽", "\u200d", "\u0301", "\u0316\u0301", "½", "²", "ﬁ", "Ａ", "٣", "€", "▁"],
    *["1", "12345", "2024", "3.14", ".", ",", "!!", "?", "(", ")", "/", "<", "|>", "_", "。", "$"],
    *[" ", " ", " ", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000"],
]
UNSEEN = ["𠮷", "🦦", "\x00", "\x1c", "\x85", "\u180e", "\u2028", "ß", "Z"]


def random_texts(fragments, count, seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(fragments, k=rng.randint(1, 14))) for _ in range(count)]


CORPUS = random_texts(FRAGMENTS, 1500, seed=1)


def samples(added=()):
    return ["", " ", *random_texts([*FRAGMENTS, *UNSEEN, *added], 400, seed=2)]


@dataclass
class Encoded:
    prefix: list
    stops: list
    control: list
    ids: list  # One entry for each text, as are the next two.
    message_ids: list
    decoded: list


class Driver:
    def __init__(self, bin_dir):
        self.binary = bin_dir / "tokenizer_driver"

    def run(self, *args, stdin=b""):
        done = subprocess.run(
            [self.binary, *map(str, args)],
            input=stdin,
            capture_output=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout.decode()

    def encode(self, path, texts, model_type=""):
        stdin = b"".join(b"%d %b" % (len(data), data) for data in map(str.encode, texts))
        lines = self.run("encode", path, model_type, stdin=stdin).splitlines()
        rows = [list(map(int, line.split())) for line in lines]
        return Encoded(*rows[:3], rows[3::3], rows[4::3], [bytes(r).decode() for r in rows[5::3]])

    def check(self, path, texts, reference, model_type=""):
        """Asserts that each text gets the ids that `reference` gives it."""
        encoded = self.encode(path, texts, model_type)
        for text, ids in zip(texts, encoded.ids, strict=True):
            assert ids == reference(text), ascii(text)
        return encoded


def ids_of(tokenizer):
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def byte_level(*patterns):
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=not patterns)])


def train(model, trainer, normalizer, pre_tokenizer, decoder=None):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoder
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def train_byte_level(pre_tokenizer, special=(), normalizer=None, whole_words=False):
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    model = models.BPE(ignore_merges=whole_words)
    tokenizer = train(model, trainer, normalizer, pre_tokenizer, decoders.ByteLevel())
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["<think>", "</think>"]])
    return tokenizer


def train_with_byte_fallback(normalizer, pre_tokenizer):
    """The shape of Llama 2's and Gemma's tokenizer.json."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=pieces, show_progress=False)
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    settings = json.loads(train(model, trainer, normalizer, pre_tokenizer).to_str())
    settings["added_tokens"] = settings["added_tokens"][:3]
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Strip(" ", left=1)]
    )
    return tokenizer


def train_unigram(normalizer, pre_tokenizer):
    trainer = trainers.UnigramTrainer(
        vocab_size=400, special_tokens=["<unk>", "</s>"], unk_token="<unk>", show_progress=False
    )
    return train(models.Unigram(), trainer, normalizer, pre_tokenizer, decoders.Metaspace())


def train_wordpiece(lowercase):
    trainer = trainers.WordPieceTrainer(
        vocab_size=500, special_tokens=["[UNK]", "[CLS]", "[SEP]"], show_progress=False
    )
    model = models.WordPiece(unk_token="[UNK]")
    normalizer = norm.BertNormalizer(lowercase=lowercase)
    return train(model, trainer, normalizer, pre.BertPreTokenizer(), decoders.WordPiece())


def train_sentencepiece(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, num_threads=1, minloglevel=2, **options
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def to_base64(data):
    return base64.b64encode(data).decode()


def unspell(piece):
    """The bytes of a piece in GPT-2's byte alphabet."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return bytes(ord(char) if ord(char) < 256 else others[ord(char) - 256] for char in piece)


def write_lines(path, kind, added, lines):
    """A tokenizer.txt whose stop token is its first added token."""
    header = [f"430 {kind}", f"{len(added)} 1 0", " ".join(map(str, [*added, added[0], ""]))]
    path.write_bytes("".join(f"{line}\n" for line in [*header, *lines]).encode())
    return path


def write_txt(path, tokenizer, kind):
    """Types 1 (ranks), 2 (WordPiece) and 3 (merges)."""
    added = sorted(tokenizer.get_added_tokens_decoder())
    pieces = [tokenizer.id_to_token(index) for index in range(tokenizer.get_vocab_size())]
    if kind == 3:
        pairs = json.loads(tokenizer.to_str())["model"]["merges"]
        merges = ["#version: 0.2", *map(" ".join, pairs)]
        return write_lines(path, kind, added, [f"{len(pieces)} {len(merges)}", *pieces, *merges])
    raw = [
        piece.encode() if kind == 2 or index in added else unspell(piece)
        for index, piece in enumerate(pieces)
    ]
    return write_lines(path, kind, added, [len(raw), *map(to_base64, raw)])


def write_sentencepiece_txt(path, model):
    lines = [len(model)]
    for index in range(len(model)):
        kinds = {2: model.is_unknown, 3: model.is_control, 6: model.is_byte}
        kind = next((kind for kind, applies in kinds.items() if applies(index)), 1)
        piece = model.id_to_piece(index).replace("▁", " ")
        lines.append(f"{to_base64(piece.encode())} {model.get_score(index)} {kind}")
    return write_lines(path, 0, [model.eos_id(), model.bos_id()], lines)
