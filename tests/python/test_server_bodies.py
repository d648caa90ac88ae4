"""The memory that large bodies take, however many come at once."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving import CHAT, Server, chat_body, user, wait_until

MB = 1 << 20
pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads /proc")


def resident(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024


@pytest.mark.parametrize(
    ("route", "body", "reason"),
    [
        (CHAT, {"messages": user("a") * 160_000}, "32768 messages"),
        ("/v1/responses", {"input": user("a") * 160_000}, "32768 messages"),
        ("/v1/messages", chat_body([{"type": "text", "text": "a"}] * 160_000), "32768 messages"),
        (CHAT, {"messages": user("a") * 20_000}, "too long"),
    ],
    ids=["messages", "items", "blocks", "within the limit"],
)
def test_eight_huge_chats_are_refused_cheaply(minnow, text_bundle, route, body, reason):
    data = json.dumps(body).encode()
    with Server(minnow, text_bundle, "--context", 4096) as server, ThreadPoolExecutor(8) as pool:
        before = resident(server, "VmHWM")
        for response in pool.map(lambda _: server.post(route, data), range(8)):
            assert response.status == 400 and reason in response.error
        assert resident(server, "VmHWM") - before < 150 * MB


def test_bodies_are_not_kept_while_their_replies_are_made(minnow, text_bundle):
    endless = chat_body(stream=True, max_tokens=9999, ignore_eos=True, pause_ms=20)
    data = json.dumps({**endless, "padding": "x" * (16 * MB)}).encode()
    with Server.driver(minnow, text_bundle) as server, ThreadPoolExecutor(12) as pool:
        before = resident(server, "VmHWM")
        connections = list(pool.map(lambda _: server.start("POST", CHAT, data), range(12)))
        wait_until(
            lambda: server.metric("replies_running") + server.metric("replies_waiting") == 12
        )
        grown = resident(server, "VmRSS") - before, resident(server, "VmHWM") - before
        for connection in connections:
            connection.close()
    assert grown[0] < 100 * MB and grown[1] < 250 * MB
