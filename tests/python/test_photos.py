"""Photos as users bring them, through the command and the server: formats, size and privacy."""

import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from colour_profiles import PROPHOTO, in_srgb
from picture_files import image_part, saved, smooth_picture
from PIL import Image, ImageOps
from serving import CHAT, Server, chat_body
from test_cli_chat import Chat

PLACE = "Lighthouse Lane"


@pytest.fixture(scope="module")
def server(minnow, vision_bundle):
    # So small a budget is also the minimum, and a size fitted to it would be fitted anew.
    # Low precision would add noise of its own to the difference between two pictures.
    with Server(minnow, vision_bundle, "--image-pixels", 20000, "--precision", "high") as running:
        yield running


def seen(server, data):
    """What the model makes of a picture: its count of tokens, and the first log probabilities."""
    reply = server.chat([image_part(data)], max_tokens=1, logprobs=True, top_logprobs=5)
    scores = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    return reply["usage"]["prompt_tokens"], [score["logprob"] for score in scores]


@pytest.fixture(scope="module")
def large_photo():
    return saved(
        smooth_picture((2000, 1500)).resize((8000, 6000), Image.Resampling.NEAREST), "JPEG"
    )


@pytest.mark.parametrize("kind", ["HEIC", "AVIF", "GIF", "BMP", "TIFF"])
def test_the_command_takes_each_format(minnow, vision_bundle, tmp_path, kind):
    (tmp_path / "photo").write_bytes(saved(smooth_picture(), kind))
    done = minnow(
        "run", vision_bundle, "--image", tmp_path / "photo", "Hi", "--max-tokens", 1, "-q"
    )
    assert not re.search("error|vips", done.stderr, re.IGNORECASE)


def test_the_server_sees_the_same_picture_in_any_file(server):
    source = smooth_picture((400, 300))
    expected = seen(server, saved(source, "PNG"))
    assert seen(server, saved(source, "BMP")) == seen(server, saved(source, "TIFF")) == expected
    jpeg = saved(source, "JPEG")
    assert seen(server, jpeg[:-2]) == seen(server, jpeg)
    wide = np.array(seen(server, saved(source, "PNG", icc_profile=PROPHOTO))[1])
    converted = seen(server, saved(in_srgb(source, PROPHOTO), "PNG", icc_profile=None))[1]
    assert np.linalg.norm(wide - converted) < np.linalg.norm(wide - expected[1]) / 3


def test_a_scaled_photo_gets_the_tokens_of_its_own_size(server):
    # smart_resize makes 160 x 96 of the first, and would make 192 x 128 of that.
    sizes = [(400, 300), (160, 96)]
    large, small = (seen(server, saved(smooth_picture(size), "PNG"))[0] for size in sizes)
    assert small - large == 6 * 4 - 5 * 3


def test_twelve_large_photos_at_once_take_little_memory(minnow, vision_bundle, large_photo):
    with Server(minnow, vision_bundle) as server, ThreadPoolExecutor(12) as clients:
        photos = [[image_part(large_photo + bytes(client))] for client in range(12)]
        replies = list(clients.map(lambda parts: server.chat(parts, max_tokens=1), photos))
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert all(reply["usage"]["prompt_tokens"] > 700 for reply in replies)
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 < 400e6


def test_a_chat_may_hold_many_large_photos(server, large_photo):
    counts = [server.chat([image_part(large_photo)] * n)["usage"]["prompt_tokens"] for n in [1, 10]]
    assert counts[1] - counts[0] >= 9 * 15


def test_too_many_pixels_are_refused_from_the_headers(server):
    blank = saved(Image.new("1", (16000, 16000)), "PNG")
    cut = blank[:-2000] + bytes(2000)  # Decoding it would give another error.
    response = server.post(CHAT, chat_body([image_part(cut)] * 9))
    assert response.status == 400 and f"more than {2**31} pixels in all" in response.error


def located_photo(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825).update({1: "N", 2: (52.0, 31.0, 12.0), 18: PLACE})
    xmp = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{PLACE}</x:xmpmeta>'.encode()
    options = {"exif": exif.tobytes(), "xmp": xmp, "comment": PLACE, "icc_profile": PROPHOTO}
    data = saved(smooth_picture(), kind, **options)
    assert PLACE.encode() in data
    return data + PLACE.encode() if kind == "JPEG" else data  # As a motion photo's video is.


@pytest.mark.parametrize(
    ("kind", "orientation"),
    [("JPEG", 1), ("JPEG", 6), ("PNG", 1), ("PNG", 8), ("WEBP", 3), ("AVIF", 1), ("HEIC", 1)],
)
def test_a_saved_chat_has_no_location(minnow, vision_bundle, server, tmp_path, kind, orientation):
    photo = located_photo(kind, orientation)
    (tmp_path / "photo").write_bytes(photo)
    earlier = [{"role": "user", "content": [image_part(photo)]}]
    earlier += [{"role": "assistant", "content": "A fish."}]
    old = {"format": "minnow-chat", "version": 1, "messages": earlier}
    (tmp_path / "old.json").write_text(json.dumps(old))

    chat = Chat(minnow, vision_bundle, tmp_path, ["--image-pixels", 4096], {})
    for line in ["/load old.json", "/image photo", "And this?"]:
        assert "error:" not in chat.say(line)
    loaded, attached = (m["content"][0]["image_url"]["url"] for m in chat.messages()[::2])
    chat.terminal.close()

    assert loaded == attached
    stored = base64.b64decode(attached.split(",")[1])
    assert PLACE.encode() not in stored
    picture = Image.open(io.BytesIO(stored))
    assert set(picture.getexif()) <= {0x0112}
    assert np.asarray(ImageOps.exif_transpose(picture)).shape[0] == (128 if orientation > 4 else 96)
    assert seen(server, stored) == seen(server, photo)
