"""First inputs for the fuzzers, in the forms of targets.h, from the other tests' cases.

Each function takes the folder of the built programs and a scratch folder, and yields the parts of
inputs. tests/python must be on the path.
"""

import json
import struct
from pathlib import Path

import gguf_files
import jinja_cases
import numpy as np
import test_mnn_weights as layers
import test_schema
import test_tool_calls
import tokenizer_files
from gguf import GGUFReader
from mnn_cases import CASES
from mnn_graphs import GraphWriter
from server_samples import WEATHER, Ticket, picture
from tiny_encoders import tiny_bert
from tiny_models import tiny_bundle, tiny_checkpoint, tiny_image_bundle
from tokenizers import AddedToken, Regex, Tokenizer, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TESTS = Path(__file__).resolve().parents[1]
SMALL = {"width": 32, "inner": 32, "heads": 2, "kv_heads": 1, "key_heads": 1, "value_heads": 1}


def graph(bin_dir, folder):
    for make in CASES.values():
        g = GraphWriter()
        outputs = make(g)
        for op in g.ops:
            if op["type"] == "Input":
                extents = g.feeds[op["name"]][1].split(",")
                op["parameters"]["dims"] = [
                    -int(n.split("=")[1]) if "=" in n else int(n) for n in extents if n
                ]
        integers = [a.astype(np.int8).tobytes() for a, _ in g.feeds.values() if a.dtype.kind == "i"]
        feed = bytes([g.rows]) + b"".join(integers)
        yield g.save(folder, outputs).path.read_bytes(), g.weights, feed
    tiny_bundle(bin_dir, folder / "llama", layers=1, **SMALL)
    tiny_bundle(bin_dir, folder / "qwen", family="qwen3_5", tower=True, **SMALL)
    tiny_image_bundle(bin_dir, folder / "image")
    for weights in sorted(folder.glob("*/**/*.mnn.weight")):
        if weights.stat().st_size < 64_000:
            yield weights.with_suffix("").read_bytes(), weights.read_bytes(), b"\3"


def weights(_bin_dir, folder):
    tables = [layers.signed(bits) for bits in range(1, 9)] + [[-100, -3, 0, 5, 90]]
    conventions = ["symmetric", "exporter", "narrow", "converter", "old"]
    for number, table in enumerate(tables):
        for external in (False, True):
            g = GraphWriter()
            convention = conventions[(number + external) % len(conventions)]
            _, *parts = layers.quantise(g, table, convention, number % 2 == 0, number % 3 == 0)
            layers.linear(g, folder, **layers.stored(g, external, *parts, g.normal(layers.ROWS)))
            yield g.path.read_bytes(), g.weights
    g = GraphWriter()
    halves = g.normal(layers.ROWS, layers.COLUMNS).astype(np.float16).tobytes()
    fields = layers.stored(g, True, {"encoding": "Half"}, halves, g.normal(0), g.normal(0))
    yield layers.linear(g, folder, **fields).path.read_bytes(), g.weights


def safetensors(_bin_dir, _folder):
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "b": {"dtype": "BF16", "shape": [4], "data_offsets": [24, 32]},
        "c": {"dtype": "F16", "shape": [], "data_offsets": [32, 34]},
        "d": {"dtype": "I64", "shape": [0, 1], "data_offsets": [34, 34]},
    }
    text, data = json.dumps(header).encode(), bytes(range(34))
    yield (struct.pack("<Q", len(text)) + text + data,)
    yield text, data
    yield text, data, {"weight_map": dict.fromkeys(header, "a.safetensors")}


def small_tokenizers():
    pieces = ["<unk>", "a", "b", "1", "▁", "Ġ", "ab", "▁ab", "##b", "<0x41>", "[UNK]"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    merges = [("a", "b"), ("▁", "ab")]
    fallback = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    for model, normalizer, pre_tokenizer in [
        (models.BPE(vocabulary, merges), norm.NFC(), tokenizer_files.byte_level(r"\p{L}+|\s+")),
        (
            models.BPE(vocabulary, merges, **fallback),
            norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
            pre.Sequence([pre.Digits(), pre.Punctuation("contiguous")]),
        ),
        (
            models.Unigram([(piece, -1.5 - index) for piece, index in vocabulary.items()], 0),
            norm.Sequence([norm.NFKD(), norm.Strip(), norm.Replace(Regex(" {2,}"), " ")]),
            pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
        ),
        (models.WordPiece(vocabulary), norm.BertNormalizer(), pre.BertPreTokenizer()),
    ]:
        tokenizer = Tokenizer(model)
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
        tokenizer.add_special_tokens(["<|im_end|>"])
        tokenizer.add_tokens([AddedToken("<think>", lstrip=True, single_word=True)])
        yield tokenizer


def gguf(bin_dir, folder):
    rng = np.random.default_rng(1)
    pieces = ["<unk>", "<s>", "</s>", "<0x41>", "▁", "a", "b", "ab", "▁ab", "[CLS]", "[SEP]"]
    vocabulary = {"tokens": pieces, "token_type": [2, 3, 3, 6, 1, 1, 1, 1, 4, 3, 3]}
    vocabulary |= {"scores": [0.5] * len(pieces), "merges": ["a b"], "eos_token_id": 2}

    def seed(model, kind, keys=None, shapes=None, architecture=None):
        """`shapes` adds tensors to the first layer."""
        tensors = {name: t.shape for name, t in model.tensors.items()}
        tensors |= {
            f"blk.0.{name}.weight": shape for name, shape in (shapes or {}).items() if shape
        }
        for name in (name for name, shape in (shapes or {}).items() if not shape):
            del tensors[f"blk.0.{name}.weight"]
        tensors["token_embd.weight"] = (len(pieces), tensors["token_embd.weight"][1])
        for number, (name, shape) in enumerate(tensors.items()):
            types = ["F16"] if shape[-1] % 32 else ["Q4_0", "Q5_1", "Q8_0", "IQ4_NL"]
            types = ["Q4_K", "Q5_K", "Q6_K", "IQ4_XS"] if shape[-1] % 256 == 0 else types
            tensors[name] = gguf_files.random_tensor(rng, shape, types[number % len(types)])
        all_keys = model.keys | {"{}." + key: value for key, value in (keys or {}).items()}
        all_keys |= {f"tokenizer.ggml.{k}": v for k, v in (vocabulary | {"model": kind}).items()}
        all_keys["tokenizer.chat_template"] = "{{ bos_token + messages[0].content }}"
        made = gguf_files.Model(architecture or model.architecture, all_keys, tensors)
        path = made.save(folder / "a.gguf")
        return path.read_bytes()[: GGUFReader(path).data_offset], "ab A</s> é"

    def tiny(name, **settings):
        sizes = {**SMALL, "layers": 1, **settings}
        return gguf_files.from_checkpoint(tiny_checkpoint(bin_dir, folder / name, **sizes))

    llama, qwen3 = tiny("llama"), tiny("qwen3", family="qwen3")
    yarn = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}
    norms = {"post_attention_norm": (32,), "post_ffw_norm": (32,)}
    no_mlp = dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"])
    experts = {f"{name}_exps": (2, 32, 32) for name in no_mlp} | {"ffn_gate_inp": (2, 32)}
    fused = dict.fromkeys(["attn_q", "attn_k", "attn_v", "ffn_gate"])
    fused |= {"attn_qkv": (128, 32), "ffn_up": (64, 32)}
    window = {"attention.sliding_window": 2}
    yield seed(tiny("wide", inner=256, layers=3), "llama")
    yield seed(llama, "gpt2", yarn)
    yield seed(llama, "llama", window, fused, "phi3")
    yield seed(llama, "llama", window, norms, "gemma2")
    yield seed(qwen3, "llama", window, norms, "gemma3")
    yield seed(qwen3, "gpt2", {"expert_count": 2, "expert_used_count": 1}, no_mlp | experts)
    yield seed(qwen3, "gpt2", {"pooling_type": 3})
    yield seed(qwen3, "gpt2", {"shortconv.l_cache": 3}, None, "lfm2")
    delta = {"family": "qwen3_5", "layers": 2, "key_heads": 2, "value_heads": 4, "head": True}
    yield seed(tiny("qwen35", **delta), "gpt2")
    yield seed(gguf_files.from_checkpoint(tiny_bert(folder / "bert")), "bert")


def tokenizers(bin_dir, folder):
    text = "ab  Abb 11, é🦦<|im_end|> <think>\n"
    source, converted = folder / "tokenizer.json", folder / "tokenizer.mtok"
    for tokenizer in small_tokenizers():
        tokenizer.save(str(source), pretty=False)
        tokenizer_files.Driver(bin_dir).run("write", source, converted, 1)
        yield source.read_bytes(), text
        yield converted.read_bytes(), text
        yield converted.read_bytes().rpartition(b"MINNOW")[0], text
    for kind, lines, model_type in [
        (0, ["4", "PHM+ 0 3", "YQ== -1 1", "IA== -2 1", "PDB4NDE+ 0 6"], "gemma3"),
        (1, ["4", "PHM+", "YQ==", "Yg==", "YWI="], "qwen2"),
        (2, ["4", "W1VOS10=", "YQ==", "IyNi", "QQ=="], "bert"),
        (3, ["4 1", "<|im_end|>", "a", "b", "ab", "a b"], "llama"),
    ]:
        path = tokenizer_files.write_lines(folder / "tokenizer.txt", kind, [0], lines)
        yield path.read_bytes(), text, model_type


def jinja(bin_dir, folder):
    for snippet in jinja_cases.SNIPPETS + jinja_cases.FAULTY_SNIPPETS:
        yield snippet, jinja_cases.VARIABLES
    for family in ("llama", "qwen3_5"):
        tiny_checkpoint(bin_dir, folder / family, family=family, **SMALL)
        settings = json.loads((folder / family / "tokenizer_config.json").read_text())
        for chat in [*jinja_cases.CHATS, jinja_cases.CHATS[3] | {"continue": True}]:
            yield settings["chat_template"], chat


def schemas(_bin_dir, _folder):
    for schema, values in test_schema.SCHEMAS.values():
        yield schema, test_schema.compact(values[0])
    for name, (_, good, _) in test_schema.FORMATS.items():
        yield {"format": name}, json.dumps(good)
    for pattern in [r"^(?:a{2,}|(?P<n>1){,2})\.?$", r"^[\u00e0-\u00ff-]\W$", r"^(?!a)(?=.*1).{2}$"]:
        yield {"type": "string", "pattern": pattern}, '"aa."'
    yield {"type": "number", "exclusiveMinimum": -1.25, "maximum": 1e3, "multipleOf": 0.01}, "1.5"


def tool_calls(_bin_dir, _folder):
    for form, reply, *_ in test_tool_calls.CALLS:
        yield reply, test_tool_calls.TOOLS, bytes([form, 2, 0, 7])
    yield " <think>\nhm</think>\n\nYes STSTOP no", [WEATHER], b"\0"


def requests(_bin_dir, _folder):
    def post(path, **body):
        return f"POST /v1/{path} HTTP/1.1\r\nHost: localhost", body

    host = "HTTP/1.1\r\nHost: 127.0.0.1:80\r\n"
    yield (f"GET /v1/models/a%2Fb?x {host}\r\nHEAD /metrics {host}\r\nGET / HTTP/1.0\r\n\r\n",)
    yield (f"OPTIONS /health {host}Origin: http://app.test\r\nAuthorization: Bearer a\r\n\r\n",)
    chunks = 'Transfer-Encoding: chunked\r\n\r\ne;a\r\n{"prompt":"a"}\r\n0\r\n\r\n'
    yield (f"POST /v1/completions {host}Expect: 100-continue\r\n{chunks}",)
    hello = [jinja_cases.user("Hi \ud83e")]
    sampling = {"temperature": 0.7, "top_p": 0.9, "top_k": 5, "seed": 1, "stop": ["a"], "n": 2}
    scores = {"logprobs": True, "top_logprobs": 2, "logit_bias": {"7": -1}, "max_tokens": 1}
    photo = picture("red", (2, 2))
    schema = {"type": "json_schema", "json_schema": {"schema": Ticket.model_json_schema()}}
    tool = WEATHER["function"]
    for stream in (False, True):
        yield post("chat/completions", messages=hello, stream=stream, **sampling, **scores)
        yield post("completions", prompt=["a", "b"], echo=True, logprobs=1, stream=stream)
        yield post("responses", input="Hi", instructions="No", stream=stream)
        yield post("messages", messages=hello, system="No", max_tokens=1, stream=stream)
    yield post("completions", prompt=[[1, 2]], presence_penalty=1, repetition_penalty=1.1)
    yield post("chat/completions", messages=jinja_cases.ONE_CALL, tools=[WEATHER])
    yield post("chat/completions", messages=hello, response_format=schema, reasoning_effort="low")
    yield post(
        "chat/completions",
        messages=[jinja_cases.user([photo, {"type": "text", "text": "?"}])],
        chat_template_kwargs={"enable_thinking": True},
    )
    yield post(
        "responses",
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "No"},
        ],
        tools=[{"type": "function", **tool}],
        tool_choice="required",
    )
    use = {"type": "tool_use", "id": "1", "name": "weather", "input": {}}
    yield post(
        "messages/count_tokens",
        messages=[
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use]},
            jinja_cases.user([{"type": "tool_result", "tool_use_id": "1", "content": "No"}]),
        ],
        tools=[{"name": "weather", "input_schema": tool["parameters"]}],
        tool_choice={"type": "tool", "name": "weather"},
        thinking={"type": "enabled", "budget_tokens": 5},
    )
    yield post("images/generations", prompt="a", size="64x64", steps=1, output_format="png")
    fields = {'"prompt"': "a", '"steps"': "1", '"image[]"; filename="a \\"b\\".png"': "GIF89a"}
    parts = [
        f"--B\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n"
        for name, value in fields.items()
    ]
    form = 'Content-Type: multipart/form-data; boundary="B"'
    yield f"POST /v1/images/edits {host}{form}", "".join(parts) + "--B--\r\n"


def saved_chats(_bin_dir, _folder):
    for chat in jinja_cases.CHATS:
        yield ({"format": "minnow-chat", "version": 1, "messages": chat["messages"]},)
    yield ([jinja_cases.user([picture("red", (2, 2)), {"type": "image", "path": "a.png"}])],)
    edited = '// Edited\r\n[{"role": "user", /* é */ "content": "Hi",},]'
    for encoding in ("utf-8-sig", "utf-16", "utf-32-be", "cp1252"):
        yield (edited.encode(encoding),)


def caches(_bin_dir, _folder):
    yield "profile", (TESTS / "tune" / "profile-v1.json").read_bytes()
    yield "resume", (TESTS / "diffusion" / "samples" / "version-1.resume").read_bytes()[:-8]
    yield "packed", bytes(48)
    yield "packed", bytes(16) + b"\1" + bytes(31), b"identitygone\0", "1 0123456789abcdef\n"


MAKERS = {
    make.__name__: make
    for make in (
        graph,
        weights,
        safetensors,
        gguf,
        tokenizers,
        jinja,
        schemas,
        tool_calls,
        requests,
        saved_chats,
        caches,
    )
}


def joined(parts):
    """A part is bytes, text, or a value to write as JSON."""
    texts = [json.dumps(part) if isinstance(part, dict | list) else part for part in parts]
    return b"\n--part--\n".join(text.encode() if isinstance(text, str) else text for text in texts)
