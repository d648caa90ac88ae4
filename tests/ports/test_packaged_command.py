"""The Windows command under Wine, and the Android one under qemu. Each test runs on both."""

import json
import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import test_conformance as conformance
from conversion import continue_prompt, files_of, mnn_logits, relative_error
from mock_hub import MockHub
from picture_files import pixels, psnr, smooth_picture
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import CHAT, PATIENCE_S, Server, wait_until
from test_image_command_conformance import Case
from tiny_models import tiny_checkpoint

ROOT = Path(__file__).resolve().parents[2]
NAME = "owner/tiny-MNN"
WEIGHTS = "llm.mnn.weight"
GREEDY = ["--temperature", 0, "--ignore-eos", "--max-tokens", 4]
only_windows = pytest.mark.parametrize("minnow", ["windows"], indirect=True)
only_android = pytest.mark.parametrize("minnow", ["android"], indirect=True)


def on_host(bin_dir, folder, *args):
    env = {**os.environ, "MINNOW_HOME": str(folder / "host")}
    command = [bin_dir / "minnow", *map(str, args), "--json"]
    return json.loads(subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL))


def test_the_tuned_kernels_are_chosen(minnow, bin_dir, folder, vision_bundle):
    words = ["bench", vision_bundle, "-p", 8, "-n", 2, "--repeat", 1]
    is_arm = "ANDROID_ROOT" in minnow.env
    expected = "dotprod" if is_arm else on_host(bin_dir, folder, *words)["isa"]
    assert minnow.json(*words)["isa"] == expected


@pytest.mark.parametrize("part", ["first", pytest.param("rest", marks=pytest.mark.reference)])
@pytest.mark.parametrize("name", [name for name in conformance.BUNDLES if "tiny" in name])
def test_tiny_bundles_conform(minnow, shared, folder, name, part):
    bundle, expected = conformance.load(shared, name)
    first, *rest = expected["cases"]
    conformance.check_cases(minnow, folder, bundle, [first] if part == "first" else rest)


@pytest.mark.reference
def test_the_real_bundle_conforms(minnow, shared, folder):
    bundle, expected = conformance.load(shared, "smollm2-135m-q4")
    shortest = min(expected["cases"], key=lambda case: len(case["prompt_ids"]))
    # Emulated floats would take an hour over the rest.
    cases = [shortest] if "ANDROID_ROOT" in minnow.env else expected["cases"]
    conformance.check_cases(minnow, folder, bundle, cases)


def test_templates_and_tokens_conform(minnow, shared, folder):
    conformance.check_prompts(minnow, folder, *conformance.load(shared, "qwen35-tiny-v36"))


def test_a_photo_conforms(minnow, shared, folder):
    def export(name):
        return conformance.load(shared, name)

    conformance.test_images(minnow, export, folder, "qwen35-tiny-v36")


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_photos_are_read_as_pillow_reads_them(minnow, folder, vision_bundle, suffix):
    smooth_picture((64, 64)).save(f"照片 1.{suffix}")
    Image.open(f"照片 1.{suffix}").save("照片 2.png")
    for name in [f"照片 1.{suffix}", "照片 2.png"]:
        minnow(
            "run", vision_bundle, "这是什么?", "--image", name, *GREEDY, "--logits", f"{name}.npy"
        )
    np.testing.assert_array_equal(np.load(f"照片 1.{suffix}.npy"), np.load("照片 2.png.npy"))


def test_a_format_that_is_left_out_is_refused_by_name(minnow, folder, vision_bundle):
    smooth_picture().save("scan.tiff")
    assert "TIFF" in minnow("run", vision_bundle, "Hi", "--image", "scan.tiff", expect=1).stderr


def test_text_that_starts_with_a_slash_is_no_option(minnow, vision_bundle):
    reply = minnow.json("run", vision_bundle, "/no_think hello", *GREEDY)
    assert "/no_think hello" in reply["prompt_text"]


def test_text_arrives_whole(minnow, folder, vision_bundle):
    text = '你好 "world" \\ 🐟'
    (folder / "问题 1.json").write_text(json.dumps([{"role": "user", "content": text}]))
    for words, stdin in [([text], ""), ([], text), (["--messages", "问题 1.json"], "")]:
        reply = minnow.json("run", vision_bundle, *words, *GREEDY, stdin=stdin)
        assert text in reply["prompt_text"]
    reply = minnow.json(
        "run", vision_bundle, "--encoding", "GBK", *GREEDY, stdin="你好".encode("gbk")
    )
    assert "你好" in reply["prompt_text"]


@pytest.fixture
def hub(vision_bundle):
    with closing(MockHub()) as mock:
        mock.publish(NAME, {str(name): data for name, data in files_of(vision_bundle).items()})
        yield mock


def test_a_killed_download_resumes_and_the_model_answers(minnow, hub, folder, vision_bundle):
    env = hub.environment(folder)
    size = (vision_bundle / WEIGHTS).stat().st_size
    hub.faults[WEIGHTS] = ["stall"]
    with minnow.start("pull", NAME, env=env | {"HF_HUB_DOWNLOAD_TIMEOUT": "500"}) as process:
        try:
            assert hub.stalled.wait(PATIENCE_S)
            wait_until(lambda: size * 2 // 5 in map(os.path.getsize, folder.rglob("*.incomplete")))
        finally:
            process.kill()
    hub.resume.set()
    minnow("pull", NAME, env=env)
    assert hub.sent[WEIGHTS] == size

    [snapshot] = folder.glob("hf/hub/*/snapshots/*")
    assert (snapshot / WEIGHTS).read_bytes() == (vision_bundle / WEIGHTS).read_bytes()
    pulled = minnow.json("run", NAME, "Hi", *GREEDY, "--offline", env=env)
    assert pulled["ids"] == minnow.json("run", vision_bundle, "Hi", *GREEDY)["ids"]
    assert [model["name"] for model in minnow.json("list", env=env)["models"]] == [NAME]
    minnow("rm", NAME, env=env)
    assert not snapshot.exists()


def secure_hub(folder, bundle, subject):
    """A hub with a certificate of its own, which is written to hub.pem."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -keyout key -out hub.pem"
    command = [*request.split(), "-addext", f"subjectAltName={subject}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "hub.pem", folder / "key")
    hub = MockHub(context)
    hub.publish(NAME, {str(name): data for name, data in files_of(bundle).items()})
    return closing(hub)


def test_an_unknown_certificate_is_refused(minnow, folder, vision_bundle):
    with secure_hub(folder, vision_bundle, "IP:127.0.0.1") as hub:
        assert "certificate" in minnow("pull", NAME, env=hub.environment(folder), expect=1).stderr
        assert not hub.requests


def answer_with_loopback(server):
    """A name server that gives 127.0.0.1 for every name, until its socket is shut down."""
    while (received := server.recvfrom(512))[0]:
        query, client = received
        question = query[12 : query.index(0, 12) + 5]
        wants_ipv4 = question[-4:-2] == b"\0\1"
        record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1) * wants_ipv4
        head = query[:2] + struct.pack(">5H", 0x8180, 1, wants_ipv4, 0, 0)
        server.sendto(head + question + record, client)


@only_android
def test_termuxs_resolver_and_certificates_are_used(minnow, folder, vision_bundle):
    with (
        secure_hub(folder, vision_bundle, "DNS:hub.test") as hub,
        socket.socket(type=socket.SOCK_DGRAM) as termuxs,
        socket.socket(type=socket.SOCK_DGRAM) as silent,
    ):
        if os.geteuid() != 0:
            pytest.skip("a name server's port needs root")
        # qemu shows the command `system` as its root, so the host's own resolver is never asked.
        for root, server, address in [
            ("usr", termuxs, "127.53.0.1"),
            ("system", silent, "127.53.0.2"),
        ]:
            server.bind((address, 53))
            (folder / root / "etc/tls").mkdir(parents=True)
            (folder / root / "etc/resolv.conf").write_text(f"nameserver {address}\n")
        shutil.copy("hub.pem", "usr/etc/tls/cert.pem")
        threading.Thread(target=answer_with_loopback, args=[termuxs], daemon=True).start()
        for server in hub.servers:
            server.url = server.url.replace("127.0.0.1", "hub.test")
        hub.url, hub.store_url = (server.url for server in hub.servers)
        env = {"PREFIX": str(folder / "usr"), "QEMU_LD_PREFIX": str(folder / "system")}
        minnow("pull", NAME, env=hub.environment(folder) | env | {"no_proxy": "hub.test"})
        assert hub.sent[WEIGHTS] == (vision_bundle / WEIGHTS).stat().st_size


@only_windows
def test_a_named_certificate_is_trusted(minnow, folder, vision_bundle):
    with secure_hub(folder, vision_bundle, "DNS:localhost") as hub:
        for server in hub.servers:
            server.url = server.url.replace("127.0.0.1", "localhost")
        hub.url, hub.store_url = (server.url for server in hub.servers)
        env = {"CURL_CA_BUNDLE": str(folder / "hub.pem"), "no_proxy": "localhost"}
        minnow("pull", NAME, env=hub.environment(folder) | env)
        assert hub.sent[WEIGHTS] == (vision_bundle / WEIGHTS).stat().st_size


def test_a_converted_checkpoint_runs_as_in_mnn(minnow, bin_dir, folder):
    checkpoint = tiny_checkpoint(bin_dir, folder / "检查点 one")
    minnow("convert", checkpoint, "--out", "转换 two")
    reply, logits = continue_prompt(minnow, folder / "转换 two")
    expected = mnn_logits(folder / "转换 two", reply["prompt_ids"], reply["ids"][:-1])
    assert relative_error(logits, expected) < 1e-4


def test_a_conversion_is_as_good_as_the_hosts(minnow, bin_dir, folder):
    checkpoint = tiny_checkpoint(bin_dir, folder / "checkpoint")

    def convert_on_both(name, *flags):
        minnow("convert", checkpoint, "--out", f"{name} port", *flags)
        on_host(bin_dir, folder, "convert", checkpoint, "--out", f"{name} host", *flags)
        return folder / f"{name} port", folder / f"{name} host"

    port, host = convert_on_both("plain", "--fast")
    assert (port / WEIGHTS).read_bytes() == (host / WEIGHTS).read_bytes()

    # Calibration's sums depend on the processor, and one weight that rounds the other way moves the
    # rest of its row. So the two bundles differ, and what each loses is compared.
    (folder / "text").write_text((ROOT / "LICENSE").read_text()[:4000])
    words = ["--against", checkpoint, "--text", "text"]
    port, host = (on_host(bin_dir, folder, "eval", one, *words) for one in convert_on_both("tuned"))
    assert port["kl"] == pytest.approx(host["kl"], rel=0.03)


@pytest.mark.parametrize(("flags", "least"), [(["--precision", "high"], 50), ([], 35)])
def test_a_render_conforms(minnow, shared, folder, flags, least):
    case = Case(shared, "int4", folder)
    minnow("image", *case.flags, *flags)
    assert case.psnr_against("image.png") >= least


def test_a_killed_render_resumes_to_the_same_picture(minnow, folder, image_bundle):
    # Enough steps to last for seconds.
    steps = 4 if "ANDROID_ROOT" in minnow.env else 200
    words = [
        "image",
        "一只水獭",
        "--model",
        image_bundle,
        "--size",
        64,
        "--steps",
        steps,
        "--seed",
        1,
    ]
    saved = folder / "水獭 1.png.resume"
    with minnow.start(*words, "--out", "水獭 1.png", "-q") as process:
        try:
            wait_until(lambda: saved.exists() and b'"steps_done":0' not in saved.read_bytes())
        finally:
            process.kill()
    assert not (folder / "水獭 1.png").exists()
    resumed = minnow.json(*words, "--out", "水獭 1.png", "--resume")
    assert len(resumed["stats"]["step_s"]) < steps
    minnow(*words, "--out", "水獭 2.png")
    np.testing.assert_array_equal(pixels("水獭 1.png"), pixels("水獭 2.png"))
    assert sorted(os.listdir()) == ["水獭 1.png", "水獭 2.png"]


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_each_format_is_written(minnow, folder, image_bundle, suffix):
    words = ["image", "a heron", "--model", image_bundle, "--size", 64, "--steps", 1, "--seed", 1]
    for name in ["a.png", f"a.{suffix}"]:
        minnow(*words, "--out", name)
    picture = Image.open(f"a.{suffix}")
    assert picture.format == {"jpg": "JPEG", "webp": "WEBP"}[suffix]
    white = Image.new("RGBA", picture.size, "white")
    both = [Image.open(name).convert("RGBA") for name in ["a.png", f"a.{suffix}"]]
    grey = [np.asarray(Image.alpha_composite(white, one).convert("L")) for one in both]
    assert psnr(*grey) > 20


def ask_greedily(route):
    route.continue_(post_data={**route.request.post_data_json, "temperature": 0})


def test_the_page_holds_a_chat(minnow, shared):
    bundle, expected = conformance.load(shared, "qwen35-mtp-tiny")
    case = next(case for case in expected["cases"] if len(case["messages"]) == 1)
    faults = []
    with Server(minnow, bundle) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", faults.append)
        page.route(f"**{CHAT}", ask_greedily)
        page.goto(server.url)
        page.get_by_label("Message", exact=True).fill(case["messages"][0]["content"])
        page.get_by_role("button", name="Send", exact=True).click()
        reply = page.locator(".assistant > .markdown")
        expect(reply).to_have_text(case["reply_text"], timeout=PATIENCE_S * 1000)
        browser.close()
        # Wine turns this signal into Ctrl-C.
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE_S) in (0, 130)
    assert not faults


@only_android
def test_files_are_written_where_links_are_refused_unexpectedly(minnow, folder, image_bundle):
    words = ["image", "a heron", "--model", image_bundle, "--size", 64, "--steps", 1]
    minnow(*words, env={"ANDROID_ROOT": "", "MINNOW_HOME": str(folder.parent / "home")})
    [picture] = folder.iterdir()
    assert Image.open(picture).size == (64, 64)
    assert any("errno=13" in trace.read_text(errors="replace") for trace in minnow.traces.iterdir())
