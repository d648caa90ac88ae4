"""A real server on loopback, and plain ways to talk to it.

with Server(minnow, bundle, "--api-key", "k") as server:   # `minnow serve`
with Server.driver(minnow, bundle, queue=1) as server:     # tests/server/driver
"""

import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
from functools import cached_property
from pathlib import Path

CHAT = "/v1/chat/completions"
PATIENCE_S = 120


def user(content):
    return [{"role": "user", "content": content}]


def chat_body(content="Hi", **fields):
    return {"messages": user(content), "temperature": 0, "max_tokens": 8, **fields}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def data_events(text):
    """The JSON of each server-sent event."""
    return [json.loads(data) for data in re.findall(r"^data: (\{.*)$", text, re.MULTILINE)]


def streamed_text(events):
    return "".join(c["delta"].get("content", "") for e in events for c in e.get("choices", []))


class Response:
    def __init__(self, received):
        self.status = received.status
        self.headers = received.headers
        self.body = received.read()

    @cached_property
    def text(self):
        return self.body.decode()

    @cached_property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        return self.json["error"]["message"]

    @property
    def lines(self):
        """Of a stream in Ollama's form."""
        return [json.loads(line) for line in self.text.splitlines()]

    @property
    def events(self):
        return data_events(self.text)


class Endpoint:
    """Whatever listens on a port of loopback."""

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def start(self, method, path, body=None, headers=None):
        """Sends a request, and returns its connection. Closing that is leaving."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, data, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.start(method, path, body, headers)
        try:
            return Response(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def chat(self, content="Hi", **fields):
        response = self.post(CHAT, chat_body(content, **fields))
        assert response.status == 200, response.text
        return response.json

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE_S)

    @cached_property
    def openai(self):
        import openai

        client = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="unused", max_retries=0, http_client=client
        )

    @cached_property
    def anthropic(self):
        import anthropic

        client = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(
            base_url=self.url, api_key="unused", max_retries=0, http_client=client
        )

    @cached_property
    def ollama(self):
        import ollama

        return ollama.Client(host=self.url, trust_env=False, timeout=PATIENCE_S)


class Server(Endpoint):
    def __init__(self, minnow, *arguments, env=None, command=None):
        command = command or [minnow.binary, "serve", "--port", "0", "--threads", "1"]
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**minnow.env, **(env or {})},
                text=True,
            )
        self.banner = self.process.stdout.readline()
        assert self.banner.startswith("Listening on http://"), self.log
        self._is_driver = "serve" not in command
        super().__init__(int(self.banner.rsplit(":", 1)[1]))

    @classmethod
    def driver(cls, minnow, *models, **settings):
        """Its requests can force the output, slow it or make it fail; `settings` are limits."""
        program = minnow.binary.with_name("server_driver")
        return cls(minnow, *models, command=[program, json.dumps(settings)])

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def last_prompt(self):
        """Of the driver's latest request that had `say`."""
        return json.loads(re.findall(r"^prompt: (.*)$", self.log, re.M)[-1])

    def metric(self, name):
        """Summed over its labels."""
        lines = re.findall(rf"^minnow_{name}(?:\{{.*\}})? (\S+)$", self.get("/metrics").text, re.M)
        assert lines, name
        return sum(map(float, lines))

    def wait_until_idle(self):
        wait_until(lambda: self.metric("replies_running") + self.metric("replies_waiting") == 0)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        """Every server that a test leaves running must shut down cleanly."""
        ended = self.process.returncode is not None
        if not self._is_driver:
            self.process.terminate()
        try:
            self.process.communicate(timeout=PATIENCE_S)
        finally:
            self.process.kill()
        with self._folder:
            assert ended or self.process.returncode == 0, self.log[-8000:]
