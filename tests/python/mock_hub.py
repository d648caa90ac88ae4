"""A Hugging Face hub on loopback, with a second server for large files, and faults to order."""

import collections
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

LARGE = 10_000  # Files of this size are stored as LFS does, and served by the second server.
PAGE = 3


def git_sha1(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(data):
    return hashlib.sha256(data).hexdigest() if len(data) >= LARGE else git_sha1(data)


def entry(path, data):
    listed = {"type": "file", "path": path, "size": len(data), "oid": git_sha1(data)}
    if len(data) >= LARGE:
        listed["oid"] = git_sha1(blob_name(data).encode())
        listed["lfs"] = {"oid": blob_name(data), "size": len(data), "pointerSize": 130}
    return listed


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        try:
            super().handle()
        except OSError:
            self.close_connection = True  # The client was stopped, as some tests intend.

    def do_GET(self):
        self.server.hub.serve(self)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body=b"", headers=None, send=None):
        """`send` is the number of the body's bytes to send before closing the connection."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:send])
        self.close_connection = send is not None


class MockHub:
    """`faults[key]` lists what goes wrong with the next requests for a file's path, for "revision"
    or for "tree". A fault is a status with headers, or for a file, a name that `send_file` knows.
    """

    def __init__(self, tls=None):
        self.commits = {}
        self.refs = {}
        self.faults = collections.defaultdict(list)
        self.requests = []  # (server's address, path, headers)
        self.sent = collections.Counter()  # Bytes of each file.
        self.edit_listing = lambda entries: entries
        self.pages_on_store = False
        self.refuses_tokens = False  # As the hub does one that has expired.
        self.private = set()  # The repositories that need a token.
        self.stalled = threading.Event()
        self.resume = threading.Event()
        self.servers = []
        self.url = self.start(tls)
        self.store_url = self.start(tls)

    def start(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.hub = self
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return server.url

    def close(self):
        self.resume.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def environment(self, folder):
        """For a `minnow` that uses this hub, and keeps all its files in `folder`."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_CACHE": str(folder / "hf" / "hub"),
            "HF_HUB_OFFLINE": "",
            "HF_TOKEN": "",
            "MINNOW_HOME": str(folder / "home"),
            "QWEN_IMAGE_MNN_ENDPOINT": "",
            "no_proxy": "127.0.0.1",
        }

    def publish(self, name, files, revision="main"):
        """Returns the commit."""
        commit = git_sha1(repr(sorted((p, blob_name(d)) for p, d in files.items())).encode())
        self.commits[commit] = dict(files)
        self.refs[name, revision] = self.refs[name, commit] = commit
        return commit

    def serve(self, request):
        self.requests.append((request.server.url, request.path, request.headers))
        url = urlsplit(request.path)
        words = [unquote(word) for word in url.path.removeprefix("/api/models").split("/")[1:]]
        name = "/".join(words[:2])
        route, revision = words[2:4] if len(words) > 3 else ("revision", "main")
        path = "/".join(words[4:])
        commit = self.refs.get((name, revision))
        token = request.headers["Authorization"]
        if token and self.refuses_tokens:
            request.answer(401, headers={"X-Error-Message": f"The token has expired: {token}"})
        elif name in self.private and not token:
            request.answer(401, headers={"X-Error-Message": "Invalid username or password."})
        elif commit is None:
            known = (name, "main") in self.refs
            code = "RevisionNotFound" if known else "RepoNotFound"
            request.answer(404 if known else 401, headers={"X-Error-Code": code})
        elif route == "resolve":
            self.resolve(request, name, commit, path)
        elif self.faults[route]:
            request.answer(*self.faults[route].pop(0))
        elif route == "tree":
            self.send_page(request, url, commit)
        else:
            siblings = [{"rfilename": file} for file in self.commits[commit]]
            info = {"id": name, "sha": commit, "siblings": siblings}
            request.answer(200, json.dumps(info).encode())

    def send_page(self, request, url, commit):
        entries = [entry(path, data) for path, data in self.commits[commit].items()]
        folder = {"type": "directory", "path": "onnx", "size": 0, "oid": "0" * 40}
        entries = [folder, *self.edit_listing(entries)]
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        headers = {}
        if start + PAGE < len(entries):
            host = self.store_url if self.pages_on_store else self.url
            headers["Link"] = f'<{host}{url.path}?cursor={start + PAGE}>; rel="next"'
        request.answer(200, json.dumps(entries[start : start + PAGE]).encode(), headers)

    def resolve(self, request, name, commit, path):
        data = self.commits[commit].get(path)
        if data is None:
            request.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
            return
        headers = {"X-Repo-Commit": commit, "ETag": f'"{blob_name(data)}"'}
        if len(data) >= LARGE and request.server.url == self.url:
            headers["X-Linked-Etag"] = headers.pop("ETag")
            headers["X-Linked-Size"] = len(data)
            headers["Location"] = f"{self.store_url}/{name}/resolve/{commit}/{quote(path)}"
            request.answer(302, b"Found", headers)
        elif request.command == "HEAD":
            request.answer(200, data, headers)
        else:
            self.send_file(request, path, data, headers)

    def send_file(self, request, path, data, headers):
        fault = self.faults[path].pop(0) if self.faults[path] else None
        if isinstance(fault, tuple):
            request.answer(*fault)
            return
        start = int(request.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        start = {"whole": 0, "other range": start // 2}.get(fault, start)
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        body = {"damage": data[start:-1] + b"?", "long": data[start:] + b"?"}.get(
            fault, data[start:]
        )
        send = len(body) * 2 // 5 if fault in ("drop", "stall") else None
        self.sent[path] += len(body[:send])
        request.answer(206 if start else 200, body, headers, send)
        if fault == "stall":
            self.stalled.set()
            self.resume.wait(60)
