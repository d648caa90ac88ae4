"""SmolVLM with trained weights and default settings, on drawn pictures, through the server.

The tokens of each prompt show how many passes of the tower it took, at 64 for each.
"""

import base64
import io

import pytest
from PIL import Image, ImageDraw, ImageFont
from serving import CHAT, Server, chat_body

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def server(minnow):
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        "HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    minnow("run", source, "Hi", "--max-tokens", 1)  # The first use quantises it.
    with Server(minnow, source) as running:
        yield running


def ask(server, picture, question):
    file = io.BytesIO()
    picture.save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    answer = server.post(CHAT, chat_body(parts, max_tokens=16)).json
    return answer["choices"][0]["message"]["content"], answer["usage"]["prompt_tokens"]


def page(size, text, font_size):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).text((10, 15), text, "black", ImageFont.load_default(font_size))
    return picture


def test_the_page_is_told_that_it_sees(server):
    [model] = server.get("/v1/models").json["data"]
    assert model["minnow"]["vision"]


def test_a_small_picture_is_read_in_one_pass(server):
    picture = page((300, 100), "Order 48213 ships on 17 March.\nTotal: $92.50", 15)
    text, tokens = ask(server, picture, "What is the order number?")
    assert "48213" in text
    assert tokens < 2 * 64


def test_small_print_is_read_from_tiles(server):
    picture = page((1000, 500), "Customer: Maria Jones\nAmount: 1372 euros", 14)
    text, tokens = ask(server, picture, "What is the amount?")
    assert "1372" in text
    assert tokens // 64 == 3


def test_colours_and_shapes_are_named(server):
    picture = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(picture).ellipse((40, 90, 170, 220), fill="red")
    ImageDraw.Draw(picture).rectangle((230, 90, 360, 220), fill="blue")
    text, _ = ask(server, picture, "What shapes are in the picture, and what colour is each?")
    assert all(word in text.lower() for word in ("red", "circle", "blue", "square")), text
