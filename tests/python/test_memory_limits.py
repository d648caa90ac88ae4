"""Replies under a memory limit. Nothing enforces a made-up one, so the real peak is checked."""

import copy
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from mnn_layers import experts_block, replace_mlps
from serving import Server, wait_until
from tiny_models import tiny_bundle

COMPLETIONS = "/v1/completions"
LIMIT = 128 << 20
TOKEN_BYTES = 128 << 10  # Of the heavy bundle's keys and values.
ENGINE = ["--context", 100_000, "--kv", "f32", "--chunk", 64]
LAYOUTS = {
    "v1": ("4:memory:/box/job", {"memory/box/job/memory.limit_in_bytes": LIMIT}),
    "nested v2": ("0::/box/job", {"box/memory.max": LIMIT, "box/job/memory.max": "max"}),
}


@pytest.fixture(autouse=True)
def without_sanitizers(minnow):
    if re.search(rb"__[at]san_init", minnow.binary.read_bytes()):
        pytest.skip("a sanitizer's own memory would outgrow the limit")


@pytest.fixture(scope="module")
def heavy(bin_dir, tmp_path_factory):
    """Small weights, and a large cache for each token."""
    folder = tmp_path_factory.mktemp("heavy") / "heavy"
    patch = {"max_position_embeddings": 131_072}
    shape = {"layers": 4, "heads": 32, "kv_heads": 32, "head_size": 128}
    return tiny_bundle(bin_dir, folder, **shape, config_patch=patch)


def wrapped(minnow, script, text):
    script.write_text(f"#!/bin/sh\n{text}\n")
    script.chmod(0o755)
    result = copy.copy(minnow)
    result.binary = script
    return result


def in_group(minnow, folder, layout="nested v2"):
    """The command, in a mount namespace of its own that shows it made-up control groups."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    membership, files = LAYOUTS[layout]
    (folder / "membership").write_text(membership + "\n")
    for name, value in files.items():
        (folder / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "groups" / name).write_text(f"{value}\n")
    inside = (
        'mount --bind "$0/groups" /sys/fs/cgroup && '
        'mount --bind "$0/membership" /proc/$$/cgroup && exec "$@"'
    )
    words = ["unshare", "-rm", "sh", "-c", inside, str(folder), str(minnow.binary)]
    return wrapped(minnow, folder / "limited", f'exec {shlex.join(words)} "$@"')


@pytest.fixture
def limited(minnow, tmp_path):
    return in_group(minnow, tmp_path)


def peak(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert re.search(r"Name:\s+minnow", status)
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10


def complete(server, seed, prompt_tokens, max_tokens, **fields):
    prompt = [(seed + i * i) % 256 for i in range(prompt_tokens)]
    sampling = {"temperature": 1, "seed": seed, "ignore_eos": True}
    return server.post(
        COMPLETIONS, {"prompt": prompt, "max_tokens": max_tokens, **sampling, **fields}
    )


def together(count, ask):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(ask, range(count)))


def texts(responses):
    assert [r.status for r in responses] == [200] * len(responses), [r.text for r in responses]
    return [r.json["choices"][0]["text"] for r in responses]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_default_context_follows_the_limit(minnow, heavy, tmp_path, layout):
    assert minnow.json("show", heavy)["memory"]["context"] > 4096
    assert in_group(minnow, tmp_path, layout).json("show", heavy)["memory"]["context"] == 4096


def test_eight_replies_that_outgrow_the_limit_take_turns_and_are_unchanged(minnow, limited, heavy):
    assert 8 * 220 * TOKEN_BYTES > 1.5 * LIMIT
    with Server(minnow, heavy, *ENGINE) as free:
        expected = texts(together(8, lambda i: complete(free, i, 20, 200)))
    with Server(limited, heavy, *ENGINE) as server:
        assert texts(together(8, lambda i: complete(server, i, 20, 200))) == expected
        assert peak(server) < LIMIT


def test_only_a_reply_that_cannot_fit_alone_fails(limited, heavy):
    with Server(limited, heavy, *ENGINE) as server:
        endless, *others = together(3, lambda i: complete(server, i, 20, 100 if i else 50_000))
        assert endless.status == 503 and "no room for more than" in endless.error
        texts([*others, complete(server, 9, 20, 100)])
        assert peak(server) < LIMIT


def test_a_prompt_that_cannot_fit_is_refused_unread_and_costs_no_cached_prefix(limited, heavy):
    with Server(limited, heavy, *ENGINE) as server:
        texts([complete(server, 1, 50, 1)])
        refused = complete(server, 2, 2000, 1, stream=True)
        assert refused.status == 503 and "a prompt of 2000 tokens needs" in refused.error
        assert server.metric("prefilled_tokens_total") == 50
        usage = complete(server, 1, 50, 1).json["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == 49


def test_one_model_s_cached_prefix_gives_way_to_another_s_reply(limited, heavy, tmp_path):
    other = shutil.copytree(heavy, tmp_path / "other")
    names = ["heavy", "other"]
    with Server(limited, heavy, other, *ENGINE) as server:
        texts([complete(server, 1, 400, 1, model=name) for name in names])
        texts(together(2, lambda i: complete(server, 2, 20, 380, model=names[i])))
        assert peak(server) < LIMIT


def test_run_ends_with_the_cause(limited, heavy):
    flags = [*ENGINE, "--threads", 1, "--ignore-eos", "--max-tokens", 50_000]
    done = limited("run", heavy, "Hi", *flags, expect=1)
    assert "out of memory: there is no room for more than" in done.stderr
    done = limited("run", heavy, "x" * 2000, *flags, expect=1)
    assert "out of memory: a prompt of" in done.stderr and not done.stdout


def test_the_server_outlives_failed_allocations(minnow, heavy, tmp_path):
    script = f'ulimit -d {(LIMIT * 3 // 2) >> 10} && exec {shlex.quote(str(minnow.binary))} "$@"'
    with Server(wrapped(minnow, tmp_path / "limited", script), heavy, *ENGINE) as server:
        endless, *others = together(3, lambda i: complete(server, i, 20, 100 if i else 50_000))
        assert endless.status == 503 and "out of memory" in endless.error
        wait_until(lambda: server.metric("replies_running") == 0)
        texts([*others, complete(server, 9, 20, 100)])


def test_experts_may_be_larger_than_the_memory(minnow, text_bundle, tmp_path):
    """`ulimit -d` is enforced, and counts all memory but that of mapped files."""
    limit = 64 << 20
    block = partial(experts_block, count=200, inner=4096)
    model = replace_mlps(shutil.copytree(text_bundle, tmp_path / "model"), [block])
    script = f'ulimit -d {limit >> 10} && exec {shlex.quote(str(minnow.binary))} "$@"'
    tight = wrapped(minnow, tmp_path / "tight", script)
    flags = ["--temperature", 0, "--max-tokens", 4, "--threads", 1]
    assert tight.json("show", model, "--threads", 1)["memory"]["weight_bytes"] > limit
    ids = tight.json("run", model, "Hi", *flags)["ids"]
    assert ids == minnow.json("run", model, "Hi", *flags)["ids"]
