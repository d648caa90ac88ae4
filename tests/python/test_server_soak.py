"""Mixed traffic, with clients that leave and bodies that are wrong; and a pair behind nginx."""

import contextlib
import copy
import json
import os
import random
import re
import shutil
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT
from serving import CHAT, Endpoint, Server, chat_body, data_events, streamed_text, user, wait_until

TOOL = {"name": "f", "parameters": {"type": "object", "properties": {"a": {"enum": [1, 2]}}}}
FORMAT = {"type": "json_schema", "schema": {"type": "array", "items": {"type": "boolean"}}}
REQUESTS = [
    (CHAT, chat_body(n=2, logprobs=True, top_logprobs=2, stop=["a"], logit_bias={"5": 1})),
    (CHAT, chat_body(tools=[{"function": TOOL}], tool_choice="required")),
    (CHAT, chat_body([{"type": "text", "text": "Hi"}], response_format=FORMAT)),
    (CHAT, chat_body(chat_template_kwargs={"enable_thinking": True}, temperature=1)),
    ("/v1/completions", {"prompt": [[1, 2], "ab"], "max_tokens": 4, "logprobs": 1}),
    ("/v1/responses", {"input": user("Hi"), "max_output_tokens": 4, "tools": [TOOL]}),
    ("/v1/messages", chat_body([{"type": "text", "text": "Hi"}], system="Be brief")),
    ("/v1/messages/count_tokens", chat_body(tools=[{"name": "f", "input_schema": {}}])),
    ("/v1/images/generations", {"prompt": "A cat", "size": "32x32", "steps": 1}),
]
ODD_VALUES = [None, True, -1, 0.5, 2**64, "", "\0é", [], [[]], [None], {}, {"type": None}]
LENGTH_KEYS = {"max_tokens", "max_output_tokens", "size", "steps"}  # Without them it is just slow.
ROUND = 2000  # Requests.
MOST_BYTES_A_REQUEST = 100


def spoil(body, rng):
    """Replaces one value, at any depth."""
    node = body
    while True:
        keys = (
            [k for k in node if k not in LENGTH_KEYS]
            if isinstance(node, dict)
            else range(len(node))
        )
        key = rng.choice(keys)
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.7):
            node[key] = rng.choice(ODD_VALUES)
            return body
        node = node[key]


def make_request(server, number):
    """Returns the status, or what the client did instead of waiting for one."""
    rng = random.Random(number)
    path, body = copy.deepcopy(rng.choice(REQUESTS))
    body |= {"model": rng.choice(["model", "model-2"]), "stream": rng.random() < 0.5}
    if "system" in body:
        body["system"] += f" {number}"
    fate = rng.random()
    if fate < 0.15:
        endless = {**body, "max_tokens": 2000, "ignore_eos": True}
        with contextlib.closing(server.start("POST", path, endless)) as connection:
            if body["stream"]:
                connection.sock.recv(1)
        return "left"
    if fate < 0.2:
        server.start("POST", path, b"{", {"Content-Length": "99"}).close()
        return "left"
    if fate < 0.25:
        response = server.post(path, json.dumps(body).encode()[: rng.randrange(20)])
    elif fate < 0.5:
        response = server.post(path, spoil(body, rng))
    else:
        response = server.post(path, body)
        assert response.status == 200, response.text
    assert not any(event.get("error") for event in response.events), response.text
    return response.status


def run_traffic(server, numbers):
    with ThreadPoolExecutor(6) as threads:
        outcomes = Counter(threads.map(lambda number: make_request(server, number), numbers))
    server.wait_until_idle()
    assert {200, 400, "left"} <= set(outcomes) <= {200, 400, 404, "left"}, outcomes
    assert 'status="5' not in server.get("/metrics").text


def footprint(server):
    """Bytes of private memory, and open descriptors."""
    process = Path("/proc") / str(server.process.pid)
    resident = 1024 * int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1])
    return resident, len(list((process / "fd").iterdir()))


@pytest.fixture
def models(text_bundle, vision_bundle, image_bundle):
    return text_bundle, vision_bundle, image_bundle


def test_short_soak(minnow, models):
    """Quick enough for a build with ThreadSanitizer, whose reports spoil the exit code."""
    with Server(minnow, *models, "--threads", 2) as server:
        before = server.chat(model="model", logprobs=True)["choices"]
        run_traffic(server, range(150))
        assert server.chat(model="model", logprobs=True)["choices"] == before


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it needs /proc")
def test_thousands_of_requests_leave_memory_flat(minnow, models):
    def least_memory_in_round(server, first):
        """A leak raises the heap's floor, while its peaks come and go by chance."""
        sizes = []
        for start in range(first, first + ROUND, ROUND // 4):
            run_traffic(server, range(start, start + ROUND // 4))
            sizes.append(footprint(server)[0])
        return min(sizes)

    # Each of glibc's arenas keeps what was freed in it, which varies with how threads interleave.
    with Server(minnow, *models, env={"MALLOC_ARENA_MAX": "1"}) as server:
        floors = [least_memory_in_round(server, 0)]
        descriptors = footprint(server)[1]
        # Caches take some rounds to fill. Memory must then stay flat for two, as with no leak.
        while len(floors) < 3 or floors[-1] - floors[-3] > 2 * ROUND * MOST_BYTES_A_REQUEST:
            assert len(floors) < 12, f"memory keeps growing: {floors}"
            floors.append(least_memory_in_round(server, len(floors) * ROUND))
        wait_until(lambda: footprint(server)[1] <= descriptors)


@contextlib.contextmanager
def nginx(folder, ports):
    """Runs the configuration in the docs, with only the addresses changed."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "nginx is not installed; scripts/packages/test.txt lists it"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        front = Endpoint(probe.getsockname()[1])
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/server.md").read_text(), re.S)[1]
    addresses = {"listen 80;": f"listen 127.0.0.1:{front.port};"}
    addresses |= {f":{8081 + i};": f":{port};" for i, port in enumerate(ports)}
    for written, used in addresses.items():
        assert written in site
        site = site.replace(written, used)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    own_files = "access_log off;" + "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    alone = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{alone} http {{ {own_files}\n{site} }}")
    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until(lambda: (folder / "pid").exists() or process.poll() is not None)
            yield front
        finally:
            process.terminate()


def test_two_servers_stream_through_nginx(minnow, text_bundle, tmp_path):
    with (
        Server.driver(minnow, text_bundle) as one,
        Server.driver(minnow, text_bundle) as two,
        nginx(tmp_path, [one.port, two.port]) as front,
    ):
        endless = chat_body(stream=True, max_tokens=10_000, logit_bias={120: 100}, pause_ms=300)
        with contextlib.ExitStack() as clients:
            for _ in range(2):
                client = clients.enter_context(
                    contextlib.closing(front.start("POST", CHAT, endless))
                )
                stream = clients.enter_context(client.getresponse())
                wait_until(
                    lambda s=stream: streamed_text(data_events(s.readline().decode())) == "x"
                )
            # The first tokens came while each server was still at work on a reply.
            assert [server.metric("replies_running") for server in (one, two)] == [1, 1]
        for server in (one, two):
            server.wait_until_idle()
            assert server.metric("replies_cancelled_total") == 1

        expected = one.chat()["choices"][0]["message"]["content"]
        for _ in range(4):
            chunks = front.openai.chat.completions.create(model="m", **chat_body(stream=True))
            assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
        assert front.post(CHAT, chat_body(padding="x" * (2 << 20))).status == 200
        assert front.post(CHAT, chat_body(), {"Origin": front.url}).status == 200
        assert front.post(CHAT, chat_body(), {"Host": "other.example"}).status == 403
