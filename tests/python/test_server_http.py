"""Who is served, the limits on what they send, and how the server starts and ends."""

import contextlib
import http.client
import json
import signal
import time

import pytest
from conftest import ROOT
from serving import CHAT, Response, Server, chat_body, data_events, streamed_text, wait_until

BODY = json.dumps(chat_body()).encode()
POST = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n".encode()
KEY = {"Authorization": "Bearer sesame"}
APP = "https://app.example"


@pytest.fixture(scope="module")
def server(minnow, text_bundle):
    with Server(minnow, text_bundle) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(minnow, text_bundle):
    flags = ["--allow-origin", "HTTPS://App.example:443/", "--allow-host", "llm.example"]
    with Server(minnow, text_bundle, *flags, env={"MINNOW_API_KEY": "sesame"}) as running:
        yield running


@pytest.fixture(scope="module")
def impatient(minnow, text_bundle):
    limits = {"head_seconds": 0.3, "stall_seconds": 0.3, "idle_seconds": 0.5}
    with Server.driver(minnow, text_bundle, keep_alive_seconds=0.01, **limits) as running:
        yield running


def receive(connection):
    received = http.client.HTTPResponse(connection)
    received.begin()
    return Response(received)


def send(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        return receive(connection)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def with_length(body):
    return POST + b"Content-Length: %d\r\n\r\n" % len(body) + body


def test_it_listens_on_loopback_and_says_where(server, minnow, text_bundle):
    assert server.banner == f"Listening on {server.url}\n"
    assert server.get("/health").json["status"] == "ok"
    assert "--port" in minnow("serve", text_bundle, "--port", server.port, expect=1).stderr


@pytest.mark.parametrize(
    "flags", [["--port", 65536], ["--api-key", ""], ["--allow-origin", "app.example"]]
)
def test_wrong_flags_are_usage_errors(minnow, text_bundle, flags):
    assert flags[0] in minnow("serve", text_bundle, *flags, expect=2).stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        (KEY, 200),
        ({"x-api-key": "sesame"}, 200),
        ({"authorization": "bearer sesame", "x-api-key": "other"}, 200),
        ({"Authorization": "Bearer sesam"}, 401),
        ({"Authorization": "Bearer sesamesesame"}, 401),
        ({"Authorization": "sesame"}, 401),
    ],
)
def test_the_key_comes_in_either_header(guarded, headers, status):
    assert guarded.post(CHAT, BODY, headers).status == status
    assert guarded.post("/v1/messages", BODY, headers).status == status
    assert guarded.get("/metrics", headers).status == status
    assert guarded.get("/v1/models/any", headers).status == status
    assert guarded.get("/health", headers).status == 200


@pytest.mark.parametrize(
    ("headers", "plain", "allowing"),
    [
        ({"Host": "LOCALHOST:1"}, 200, 200),
        ({"Host": "[::1]:1"}, 200, 200),
        ({"Host": "llm.example"}, 403, 200),
        ({"Host": "localhost.other.example"}, 403, 403),
        ({"Host": "127.0.0.1.other.example"}, 403, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403, 403),
        ({"Origin": APP}, 403, 200),
        ({"Origin": APP + ".other.example"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
    ],
)
def test_foreign_hosts_and_origins_need_a_flag(server, guarded, headers, plain, allowing):
    assert server.post(CHAT, BODY, headers).status == plain
    assert guarded.post(CHAT, BODY, {**headers, **KEY}).status == allowing


def test_a_preflight_allows_the_sdk_s_headers(server, guarded):
    asked = "authorization,content-type,x-stainless-os"
    headers = {"Origin": APP, "Access-Control-Request-Headers": asked}
    response = guarded.request("OPTIONS", CHAT, None, headers)
    assert (response.status, response.headers["Access-Control-Allow-Headers"]) == (204, asked)
    assert response.headers["Access-Control-Allow-Origin"] == APP
    assert guarded.post(CHAT, BODY, {"Origin": APP}).headers["Access-Control-Allow-Origin"] == APP
    refused = server.request("OPTIONS", CHAT, None, headers)
    assert refused.status == 403 and "Access-Control-Allow-Origin" not in refused.headers


def test_the_page_is_built_in_and_needs_no_key(guarded):
    for file in (ROOT / "apps/server/web").iterdir():
        response = guarded.get("/" if file.name == "index.html" else f"/{file.name}")
        assert response.body == file.read_bytes()
        assert response.headers["Content-Type"] != "application/octet-stream"
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_unknown_routes_and_methods(server):
    assert CHAT in server.post("/v1/moderations", b"{}").error
    assert server.get("/../CMakeLists.txt").status == 404
    response = server.get(CHAT)
    assert (response.status, response.headers["Allow"]) == (405, "POST")
    head = server.request("HEAD", "/health?probe=1")
    assert (head.status, head.text) == (200, "") and int(head.headers["Content-Length"]) > 0
    assert server.post(CHAT, BODY, {"Content-Encoding": "gzip"}).status == 415


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "not valid JSON"),
        (BODY[:-5], "not valid JSON"),
        (b'{"a":"\xff"}', "not valid JSON"),
        (b'{"a":1e999}', "not valid JSON"),
        (b"null", "must be a JSON object"),
        (b'"hi"', "must be a JSON object"),
        (b"[" * 100_000, "64 levels"),
        (json.dumps(dict.fromkeys(range(1025))).encode(), "1024 keys"),
        (b"[" + b"0," * 500_000 + b"0]", "500000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_and_the_connection_goes_on(server, body, reason):
    with server.connect() as connection:
        connection.sendall(with_length(body))
        response = receive(connection)
        assert response.status == 400 and reason in response.error
        connection.sendall(with_length(BODY))
        assert receive(connection).status == 200


def test_text_is_not_mistaken_for_structure(server):
    assert server.chat('\\"[{:' * 1100)["usage"]["prompt_tokens"] > 5500
    # Python and JavaScript both write half a surrogate pair as an escape.
    mended, spelt = (
        server.chat(text, logprobs=True) for text in ("🦦\ud83d\\ud83d", "🦦\ufffd\\ud83d")
    )
    assert mended["choices"] == spelt["choices"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (b"GET health HTTP/1.1\r\n\r\n", 400),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (POST + b"Cookie: " + b"x" * 33_000 + b"\r\n\r\n", 431),
        (POST + b"Content-Length: 33554433\r\nExpect: 100-continue\r\n\r\n", 413),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_bad_http_is_refused(server, data, status):
    response = send(server, data)
    assert (response.status, response.headers["Connection"]) == (status, "close")
    assert response.error


def test_a_body_may_be_chunked_up_to_the_limit(server):
    assert server.post(CHAT, iter([b" " * 200_000, BODY[:9], BODY[9:]])).status == 200
    assert server.post(CHAT, iter([b" " * (1 << 20)] * 33)).status == 413
    assert server.post(CHAT, b" " * (33 << 20)).status == 413


def test_a_client_that_expects_continue_is_told_to_go_on(server, guarded):
    head = POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY)
    with server.connect() as connection:
        connection.sendall(head)
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert receive(connection).status == 200
    with guarded.connect() as connection:
        connection.sendall(head)
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_requests_may_be_pipelined_or_of_http_1_0(server):
    streamed = json.dumps(chat_body(stream=True)).encode()
    with server.connect() as connection:
        connection.sendall(
            with_length(BODY) + b"\r\n" + with_length(streamed).replace(b"1.1", b"1.0")
        )
        text = read_to_end(connection).decode()
    assert text.count("HTTP/1.1 200 OK") == 2 and text.endswith("data: [DONE]\n\n")
    assert streamed_text(data_events(text)) == server.chat()["choices"][0]["message"]["content"]


def test_slow_clients_are_dropped(impatient):
    assert send(impatient, POST).status == 408
    assert send(impatient, with_length(BODY)[:-1]).status == 408
    with impatient.connect() as connection:
        assert read_to_end(connection) == b""
    with impatient.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(POST + b"Content-Length: 100000\r\n\r\n")
        for _ in range(2000):  # It never stalls, but would take too long.
            connection.sendall(b" ")
            time.sleep(0.05)


def test_a_client_that_stops_reading_is_dropped_and_holds_up_nobody(impatient):
    flood = chat_body(stream=True, n=4, max_tokens=4000, ignore_eos=True, top_logprobs=20)
    with contextlib.closing(impatient.start("POST", CHAT, flood)):
        assert impatient.chat(say="Y")["choices"][0]["message"]["content"] == "Y"
        wait_until(lambda: f"499 {CHAT}" in impatient.log)


def test_a_silent_stream_is_kept_alive(impatient):
    slow = chat_body(stream=True, say="xy", pause_ms=250)
    response = impatient.post(CHAT, slow)
    assert "\n: keep-alive\n\n" in response.text and streamed_text(response.events) == "xy"
    assert {"type": "ping"} in impatient.post("/v1/messages", slow).events


def test_connections_and_bodies_in_progress_are_bounded(minnow, text_bundle):
    with Server.driver(minnow, text_bundle, connections=3, all_bodies_bytes=100_000) as server:
        with contextlib.ExitStack() as held:
            *_, last = (held.enter_context(server.connect()) for _ in range(4))
            response = receive(last)
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
            assert server.post(CHAT, b" " * 5_000_000).status == 429
        wait_until(lambda: "large requests" in server.post(CHAT, b" " * 100_001).error)
        wait_until(lambda: server.post(CHAT, b" " * 90_000 + BODY).status == 200)


def test_the_log_holds_nothing_that_a_client_sent(minnow, text_bundle):
    with Server(minnow, text_bundle, "--api-key", "SECRET") as server:
        key = {"x-api-key": "SECRET"}
        server.post(CHAT, chat_body(stream="SECRET"), key)
        server.post(CHAT, b'{"SECRET', key)
        server.post("/SECRET", b"", key)
        server.post(
            CHAT + "?SECRET", chat_body("SECRET", model="SECRET", logit_bias={90: 100}), key
        )
        wait_until(lambda: f"200 {CHAT}" in server.log)
        assert "SECRET" not in server.log and "ZZZ" not in server.log


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_ends_it_cleanly(minnow, text_bundle, number, code):
    """Ctrl-C cuts replies short; SIGTERM lets them end."""
    tokens = 100_000 if number == signal.SIGINT else 400
    long = chat_body(stream=True, max_tokens=tokens, ignore_eos=True)
    with Server(minnow, text_bundle) as server, server.connect():
        with contextlib.closing(server.start("POST", CHAT, long)) as connection:
            received = connection.getresponse()
            server.process.send_signal(number)
            last = Response(received).events[-1]
        assert server.process.wait(60) == code
        if number == signal.SIGINT:
            assert last["error"]["code"] == "shutting_down"
        else:
            assert last["choices"][0]["finish_reason"] == "length"
