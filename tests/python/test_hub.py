"""Downloads from a mock hub, and the cache that they share with huggingface_hub."""

import json
import os
import random
import resource
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mock_hub import MockHub, blob_name, entry

NAME = "owner/tiny-MNN"
WEIGHTS = "llm.mnn.weight"
SIZE = 1_000_000
NEEDED = {
    "config.json": b"{}",
    "llm_config.json": b'{"hidden_size": 8}',
    "llm.mnn": b"graph",
    WEIGHTS: random.Random(1).randbytes(SIZE),
    "tokenizer.txt": b"tokens\r\n" * 100,
    "mtp #1 é.mnn": b"",
    "heads/mtp.mnn.weight": random.Random(2).randbytes(20_000),
}
FILES = {**NEEDED, "README.md": b"Hello", "llm.mnn.json": b"[]", "onnx/model.onnx": b"x" * 20_000}
TOTAL = sum(map(len, NEEDED.values()))


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Client:
    """Runs the hub library with a private cache and none of this machine's settings."""

    def __init__(self, binary, home, endpoint):
        self.binary = binary
        self.home = home
        self.repository = home / "hub" / "models--owner--tiny-MNN"
        self.blob = self.repository / "blobs" / blob_name(NEEDED[WEIGHTS])
        self.partial = self.blob.with_suffix(".incomplete")
        self.env = {"HF_HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, action, name=NAME, preexec_fn=None, **env):
        return subprocess.Popen(
            [self.binary, action, name],
            env={**self.env, **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=preexec_fn,
        )

    def __call__(self, *args, expect=0, **options):
        process = self.start(*args, **options)
        output, self.log = process.communicate(timeout=120)
        assert process.returncode == expect, self.log
        return output.strip()

    def error(self, *args, **options):
        self(*args, expect=1, **options)
        return self.log.splitlines()[-1]

    def python(self, code, **env):
        """Runs `code` with huggingface_hub as `hf`; returns what it prints."""
        done = subprocess.run(
            [sys.executable, "-c", f"import huggingface_hub as hf; name = {NAME!r}; {code}"],
            env={**self.env, "HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", **env},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start_and_stall(self, hub):
        """A download that has 40% of the weights on disk, and is waiting for more."""
        hub.faults[WEIGHTS] = ["stall"]
        process = self.start("fetch", HF_HUB_DOWNLOAD_TIMEOUT="100")
        assert hub.stalled.wait(60)
        deadline = time.monotonic() + 60
        while self.partial.stat().st_size < SIZE * 0.4:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return process


@pytest.fixture
def hub():
    mock = MockHub()
    mock.commit = mock.publish(NAME, FILES)
    yield mock
    mock.close()


@pytest.fixture
def client(bin_dir, tmp_path, hub):
    return Client(bin_dir / "hub_driver", tmp_path / "模型 é", hub.url)


def test_only_the_needed_files_of_one_commit_are_fetched(hub, client):
    assert client("plan") == f"{TOTAL} {TOTAL}"
    assert not client.home.exists()
    folder = client("fetch")
    assert folder == str(client.repository / "snapshots" / hub.commit)
    assert contents(folder) == NEEDED
    assert hub.sent.total() == TOTAL
    assert all(hub.commit in path for _, path, _ in hub.requests if "/revision/" not in path)
    progress = [tuple(map(int, line.split()[1:])) for line in client.log.splitlines()]
    assert progress == sorted(progress)
    assert progress[-2][0] < TOTAL
    assert progress[-1] == (TOTAL, TOTAL)
    assert client("plan") == f"0 {TOTAL}"


def test_a_complete_snapshot_needs_no_network(hub, client):
    folder = client("fetch")
    hub.requests.clear()
    assert client("fetch") == client("fetch", HF_HUB_OFFLINE="1") == folder
    assert client("fetch", f"{NAME}@{hub.commit}") == folder
    assert not hub.requests


@pytest.mark.parametrize(
    ("faults", "sent"),
    [
        (["drop"], 1),
        (["drop"] * 12, 1),
        (["drop", "whole"], 1.4),
        (["drop", "other range"], 2.2),
        (["drop", (416,)], 1.4),
        (["damage"], 2),
        ([(500,), (503, b"busy"), (429,)], 1),
    ],
)
def test_a_faulty_transfer_is_mended(hub, client, faults, sent):
    hub.faults[WEIGHTS] = list(faults)
    assert contents(client("fetch")) == NEEDED
    assert hub.sent[WEIGHTS] == round(SIZE * sent)


def test_a_small_file_resumes_and_is_checked_too(hub, client):
    hub.faults["tokenizer.txt"] = ["drop", "damage"]
    assert contents(client("fetch")) == NEEDED
    assert hub.sent["tokenizer.txt"] == 2 * len(NEEDED["tokenizer.txt"])


def test_a_silent_server_times_out(hub, client):
    hub.faults[WEIGHTS] = ["stall"]
    assert contents(client("fetch", HF_HUB_DOWNLOAD_TIMEOUT="1")) == NEEDED
    assert "Timeout" in client.log
    assert hub.sent[WEIGHTS] == SIZE


@pytest.mark.parametrize(
    ("fault", "message"), [("damage", "hash"), ("long", "more than"), ((502,), "answered 502")]
)
def test_a_file_that_never_comes_right_is_never_used(hub, client, fault, message):
    hub.faults[WEIGHTS] = [fault] * 20
    error = client.error("fetch")
    assert WEIGHTS in error
    assert message in error
    assert not client.blob.exists()
    assert "offline" in client.error("fetch", HF_HUB_OFFLINE="1")
    assert client("list") == f"{NAME} {TOTAL - SIZE} partial"
    hub.faults.clear()
    hub.sent.clear()
    assert contents(client("fetch")) == NEEDED
    assert hub.sent == {WEIGHTS: SIZE}


def test_retry_after_is_honoured(hub, client):
    hub.faults["tree"] = [(429, b"", {"Retry-After": 1})]
    client("fetch")
    assert "too many requests); trying again in 1 s" in client.log
    hub.faults["revision"] = [(429, b"", {"Retry-After": 3600})]
    assert "try again in 60 minutes" in client.error("pull")


@pytest.mark.parametrize("route", ["revision", "tree", WEIGHTS])
def test_a_rate_limit_is_waited_out(hub, client, route):
    quotas = '"pages";r=90;t=250, "api"; r=0; t=1'
    hub.faults[route] = [(429, b"", {"RateLimit": quotas})]
    assert contents(client("fetch")) == NEEDED
    assert "rate limit, and answered 429 (too many requests); trying again in 1 s" in client.log


def test_the_wait_for_a_rate_limit_is_bounded_and_can_be_stopped(hub, client):
    hub.faults["revision"] = [(429, b"", {"RateLimit": f'"api";r=0;t={t}'}) for t in (1, 600, 55)]
    assert "try again in 10 minutes, or set HF_TOKEN" in client.error("fetch")
    process = client.start("fetch")
    assert "trying again in 55 s" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    assert not hub.sent


def test_a_stale_token_does_not_bar_a_public_model(hub, client):
    hub.refuses_tokens = True
    assert contents(client("fetch", HF_TOKEN="hf_stale")) == NEEDED
    assert client.log.count("refused your token (The token has expired") == 1
    assert sum("Authorization" in headers for _, _, headers in hub.requests) == 1
    assert "hf_stale" not in client.log

    hub.faults["tree"] = [(401, b"", {"X-Error-Code": "GatedRepo"})]
    assert "gated (the hub refused your token: The" in client.error("pull", HF_TOKEN="hf_stale")
    hub.private.add(NAME)
    assert "The token has expired" in client.error("pull", HF_TOKEN="hf_stale")


@pytest.mark.parametrize("link", ["{upstream}{path}?cursor=3", "{path}?cursor=3", "?cursor=3"])
def test_listings_stay_on_the_mirror(hub, client, link):
    upstream = MockHub()
    path = f"/api/models/{NAME}/tree/{hub.commit}"
    first = [entry(name, FILES[name]) for name in list(FILES)[:2]]
    target = link.format(upstream=upstream.url, path=path)
    hub.faults["tree"] = [(200, json.dumps(first).encode(), {"Link": f'<{target}>; rel="next"'})]
    hub.pages_on_store = True
    try:
        assert contents(client("fetch")) == NEEDED
    finally:
        upstream.close()
    assert upstream.requests == []
    assert {server for server, route, _ in hub.requests if "/tree/" in route} == {hub.url}


@pytest.mark.parametrize("same_commit", [False, True])
def test_an_export_made_again_is_not_mixed_with_the_old(hub, client, same_commit):
    client("fetch")
    newer = {name: data for name, data in NEEDED.items() if "mtp" not in name and "txt" not in name}
    newer |= {"tokenizer.mtok": b"tokens", WEIGHTS: bytes(SIZE), "config.json": b"[]"}
    if same_commit:
        hub.commits[hub.commit] = newer
    else:
        hub.publish(NAME, newer)
    assert contents(client("pull")) == contents(client("fetch")) == newer


def test_settings_edited_in_the_cache_are_kept_when_it_is_mended(client):
    (Path(client("fetch")) / "config.json").write_text('{"temperature": 0.3}')
    assert contents(client("fetch")) == NEEDED | {"config.json.edited": b'{"temperature": 0.3}'}
    assert "config.json.edited" in client.log


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_download_resumes(hub, client, stop, status):
    process = client.start_and_stall(hub)
    assert "another process" in client.error("rm")
    process.send_signal(stop)
    process.communicate()
    assert process.returncode == status
    assert client("plan") == f"{SIZE * 3 // 5} {TOTAL}"
    assert contents(client("fetch")) == NEEDED
    assert hub.sent.total() == TOTAL


def test_two_pulls_at_once_fetch_each_byte_once(hub, client):
    first = client.start_and_stall(hub)
    second = client.start("pull")
    assert "another process is downloading" in second.stderr.readline()
    hub.resume.set()
    for process in (first, second):
        assert contents(process.communicate()[0].strip()) == NEEDED
        assert process.returncode == 0
    assert hub.sent.total() == TOTAL


def test_too_little_space_is_seen_before_any_transfer(hub, client):
    def enlarge(entries):
        huge = {"oid": "0" * 64, "size": 2**46}
        return entries + [
            {"type": "file", "path": f"{i}.weight", "oid": "0" * 40, "size": 1, "lfs": huge}
            for i in range(20)
        ]

    hub.edit_listing = enlarge
    assert "MB free" in client.error("fetch")
    assert not hub.sent


def test_a_disk_that_fills_keeps_what_it_took(hub, client):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (SIZE // 2, SIZE // 2))

    assert "free some space" in client.error("fetch", preexec_fn=limit)
    assert not client.blob.exists()
    hub.sent.clear()
    assert contents(client("fetch")) == NEEDED
    assert hub.sent == {WEIGHTS: SIZE // 2}


@pytest.mark.parametrize(
    ("action", "damaged"),
    [("fetch", NEEDED[WEIGHTS][:-1]), ("pull", bytes(SIZE))],
    ids=["cut", "zeroed"],
)
def test_a_damaged_cache_is_repaired(hub, client, action, damaged):
    client("fetch")
    client.blob.write_bytes(damaged)
    hub.sent.clear()
    assert contents(client(action)) == NEEDED
    assert "damaged" in client.log
    assert hub.sent == {WEIGHTS: SIZE}


def test_an_update_takes_over_only_when_it_is_whole(hub, client):
    old = client("fetch")
    commit = hub.publish(NAME, {**FILES, "llm.mnn": b"new graph"})
    hub.faults["llm.mnn"] = ["damage"] * 2
    client.error("pull")
    assert client("fetch") == old
    assert client("pull").endswith(commit)
    assert client("fetch").endswith(commit)
    assert hub.sent[WEIGHTS] == SIZE


def test_removing_a_tag_keeps_the_branch_on_its_commit(client):
    main = client("fetch")
    (client.repository / "refs/v1").write_text((client.repository / "refs/main").read_text())
    assert client("rm", f"{NAME}@v1") == "0"
    assert contents(main) == NEEDED
    assert os.listdir(client.repository / "refs") == ["main"]


def test_listing_and_removing_revisions(hub, client):
    assert client("list") == ""
    hub.publish(NAME, {**FILES, "llm.mnn": b"other"}, "refs/pr/1")
    main = client("fetch")
    client("fetch", f"{NAME}@refs/pr/1")
    assert client("list") == f"{NAME} {TOTAL} complete\n{NAME}@refs/pr/1 {TOTAL} complete"
    assert 0 < int(client("rm", f"{NAME}@refs/pr/1")) < 10_000
    assert contents(main) == NEEDED
    assert blob_name(b"other") not in os.listdir(client.repository / "blobs")
    assert int(client("rm")) >= TOTAL
    assert not client.repository.exists()
    assert "is not in" in client.error("rm")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_only_to_the_endpoint(hub, client, source):
    hub.pages_on_store = True
    client.home.mkdir()
    (client.home / "token").write_text("hf_file\n")
    client("fetch", HF_TOKEN=" hf_variable\n" if source == "variable" else "")
    seen = {(server, headers["Authorization"]) for server, _, headers in hub.requests}
    assert seen == {(hub.url, f"Bearer hf_{source}"), (hub.store_url, None)}
    assert "hf_a" not in client.error("pull", HF_TOKEN="hf_a\r\nX: 1")


def test_refusals_say_what_to_do(hub, client):
    assert "spelling" in client.error("fetch", "owner/absent")
    assert "no such revision" in client.error("fetch", f"{NAME}@absent")
    assert f"minnow pull {NAME}" in client.error("fetch", HF_HUB_OFFLINE="true")
    hub.publish("owner/onnx", {"config.json": b"{}", "model.onnx": b"\b"})
    assert "neither an MNN bundle nor a safetensors" in client.error("fetch", "owner/onnx")
    assert "model.onnx is an ONNX model" in client.log
    hub.faults["revision"] = [(200, b"<html>Sign in to the Wi-Fi</html>")]
    assert "the hub's answer" in client.error("fetch")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "check the connection" in client.error("fetch", HF_ENDPOINT=endpoint)
    assert not client.home.exists()


def test_a_gated_model(hub, client):
    advice = f"accept its terms at {hub.url}/{NAME}, and set HF_TOKEN"
    hub.faults["config.json"] = [(401, b"", {"X-Error-Code": "GatedRepo"})]
    assert advice in client.error("fetch")
    hub.edit_listing = lambda entries: [{**entries[0], "lfs": {"oid": "*" * 64, "size": 1}}]
    assert advice in client.error("fetch")


def test_names_from_the_hub_stay_in_the_cache(hub, client, tmp_path):
    for change in (
        {"path": "../../../../../out.mnn"},
        {"path": str(tmp_path / "out.mnn")},
        {"oid": "../../../../out"},
        {"lfs": {"oid": "../../../../out", "size": 2}},
        {"size": -1},
    ):
        hub.edit_listing = lambda entries, change=change: [{**entries[0], **change}, *entries[1:]]
        assert "the hub lists" in client.error("fetch")
    hub.faults["revision"] = [(200, json.dumps({"sha": "../../../../out"}).encode())]
    assert "malformed commit" in client.error("fetch")
    assert not os.listdir(tmp_path)


def test_redirects(hub, client, tmp_path):
    route = f"/api/models/{NAME}/revision/main"
    hub.faults["revision"] = [(307, b"", {"Location": route})]
    assert contents(client("fetch")) == NEEDED
    hub.faults["revision"] = [(302, b"", {"Location": (tmp_path / "private").as_uri()})]
    assert "not an HTTP or HTTPS address" in client.error("pull")
    hub.faults["revision"] = [(307, b"", {"Location": route})] * 20
    assert "redirects more than" in client.error("pull")


def test_certificates(client, tmp_path):
    pem = tmp_path / "hub.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext"
    files = ["-keyout", tmp_path / "key", "-out", pem]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "key")
    secure = MockHub(context)
    try:
        secure.publish(NAME, FILES)
        client.env["HF_ENDPOINT"] = secure.url + "/"
        assert "CURL_CA_BUNDLE" in client.error("fetch")
        assert client("plan", SSL_CERT_FILE=str(pem))
        assert contents(client("fetch", CURL_CA_BUNDLE=str(pem))) == NEEDED
    finally:
        secure.close()


def test_where_the_cache_is(client, tmp_path):
    for env, place in (
        ({"HF_HUB_CACHE": "~/a"}, "a"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": str(tmp_path / "b")}, "b/huggingface/hub"),
        ({"HF_HOME": ""}, ".cache/huggingface/hub"),
    ):
        assert Path(client("fetch", HOME=str(tmp_path), **env)).parents[2] == tmp_path / place


def test_huggingface_hub_uses_what_minnow_fetched(hub, client):
    folder = client("fetch")
    output = client.python(
        f"print(hf.hf_hub_download(name, {WEIGHTS!r}, local_files_only=True));"
        "print(hf.snapshot_download(name)); print(hf.scan_cache_dir().warnings)"
    )
    assert output.splitlines() == [f"{folder}/{WEIGHTS}", folder, "[]"]
    assert contents(folder) == FILES
    assert hub.sent.total() == sum(map(len, FILES.values()))


def test_minnow_uses_what_huggingface_hub_fetched(hub, client):
    folder = client.python("print(hf.snapshot_download(name))")
    locks = client.home / "hub" / ".locks" / client.repository.name
    their_locks = set(os.listdir(locks))
    hub.sent.clear()
    assert client("fetch", HF_HUB_OFFLINE="1") == folder
    assert client.log == ""

    # Older versions store no listing.
    (client.repository / "trees" / f"{hub.commit}.json").unlink()
    assert client("fetch", HF_HUB_OFFLINE="1") == folder
    assert "could not be checked" in client.log
    (Path(folder) / WEIGHTS).unlink()
    assert "offline" in client.error("fetch", HF_HUB_OFFLINE="1")
    assert client("fetch") == folder
    assert not hub.sent
    assert set(os.listdir(locks)) == their_locks


def test_huggingface_hub_waits_for_minnows_lock(hub, client):
    process = client.start_and_stall(hub)
    lock = client.home / "hub" / ".locks" / client.repository.name / f"{client.blob.name}.lock"
    code = f"import filelock\ntry: filelock.FileLock({str(lock)!r}).acquire(0)\n"
    assert client.python(code + "except filelock.Timeout: print('held')") == "held"
    hub.resume.set()
    process.communicate()
    assert process.returncode == 0
