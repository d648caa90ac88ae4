"""Tiny bundles with other templates and tokenizers, and ways to see the prompts that they get."""

import importlib.metadata
import json
import shutil

from serving import CHAT, chat_body
from tokenizers import Tokenizer

TIDE = {
    "type": "function",
    "function": {
        "name": "tide",
        "description": "Gives the tide.",
        "parameters": {"type": "object", "properties": {"port": {"type": "string"}}},
    },
}
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
# In the manner of Hermes: it expects tools, and each tool's description.
FOR_TOOLS = (
    "<|im_start|>system\n{% for t in tools %}"
    "{{ t.function.name + ': ' + t.function.description + '\n' }}{% endfor %}<|im_end|>"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content }}"
    "{% for c in m.tool_calls %}<tool_call>"
    "{{ {'arguments': c.function.arguments, 'name': c.function.name} | tojson }}</tool_call>"
    "{% endfor %}<|im_end|>{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def published_template(name):
    path = importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    return path.read_text("utf-8")


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call_and_result(arguments, result="High", call_id="call_0123456789abcdef"):
    call = {"id": call_id, "type": "function", "function": {"name": "tide", "arguments": arguments}}
    return [said("assistant", "", tool_calls=[call]), said("tool", result, tool_call_id=call_id)]


def update_json(path, **keys):
    """A key whose value is None is removed."""
    merged = {**(json.loads(path.read_text()) if path.exists() else {}), **keys}
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))


def copy_with(bundle, folder, **keys):
    """A copy of the bundle with other keys in its llm_config.json."""
    shutil.copytree(bundle, folder)
    update_json(folder / "llm_config.json", **keys)
    return folder


def stored_tokenizer(checkpoint):
    return Tokenizer.from_file(str(checkpoint / "tokenizer.json"))


def prompt_of(minnow, bundle, messages):
    """The prompt's text and ids."""
    path = bundle.parent / "messages.json"
    path.write_text(json.dumps(messages))
    reply = minnow.json("run", bundle, "--messages", path, "--max-tokens", 1, "--threads", 1)
    return reply["prompt_text"], reply["prompt_ids"]


def assert_served_prompt(server, ids, body):
    """A prompt is `ids` if it is as long, and all but its last token come from their cache."""
    done = server.post("/v1/completions", {"prompt": ids, "max_tokens": 1})
    assert done.status == 200, done.text
    reply = server.post(CHAT, chat_body(**body, max_tokens=1))
    assert reply.status == 200, reply.text
    usage = reply.json["usage"]
    assert usage["prompt_tokens"] == len(ids)
    assert usage["prompt_tokens_details"]["cached_tokens"] == len(ids) - 1
