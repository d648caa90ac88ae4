"""/v1/images/edits, through OpenAI's client, and previews."""

import base64
import io

import numpy as np
import openai
import pytest
from editing import as_holes, oval_mask, photo
from picture_files import image_part, pixels, saved
from serving import Server

EDITS = "/v1/images/edits"
PROMPT = "1984"  # In a form it looks like a number.
SETTINGS = {"steps": 3, "seed": 7}
FILES = {
    "photo.png": saved(photo(), "PNG"),
    "other.jpg": saved(photo((70, 99), 2), "JPEG"),
    "mask.png": saved(as_holes(oval_mask(), photo()), "PNG"),
}


@pytest.fixture(scope="module")
def server(minnow, editing_bundle):
    with Server(minnow, editing_bundle) as running:
        yield running


@pytest.fixture
def command(minnow, editing_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)

    def run(flags):
        words = ["--model", editing_bundle, "--steps", 3, "--seed", 7, "--out", "out.png"]
        minnow("image", PROMPT, *words, *flags.split())
        return pixels("out.png")

    return run


def upload(name):
    return (f'a "b" é; {name}', FILES[name])


def decoded(entry):
    return pixels(io.BytesIO(base64.b64decode(entry.b64_json)))


def test_each_kind_of_edit_gives_the_commands_picture(server, command):
    first, second, mask = map(upload, FILES)
    references = "--size 64 --image photo.png"
    for fields, extra, flags in [
        ({"image": first, "size": "64x64"}, {}, references),
        ({"image": [first, second], "size": "64x64"}, {}, references + " --image other.jpg"),
        ({"image": FILES["photo.png"]}, {"strength": 0.4}, "--init-image photo.png --strength 0.4"),
        ({"image": first, "mask": mask}, {}, "--init-image photo.png --mask mask.png"),
        (
            {"image": [first, second], "mask": mask, "size": "auto"},
            {"keep_unmasked": True},
            "--init-image photo.png --mask mask.png --image other.jpg --keep-unmasked",
        ),
    ]:
        reply = server.openai.images.edit(prompt=PROMPT, extra_body=SETTINGS | extra, **fields)
        np.testing.assert_array_equal(decoded(reply.data[0]), command(flags), flags)
    # Nothing of an edit stays for the same prompt without one.
    reply = server.openai.images.generate(prompt=PROMPT, size="64x64", extra_body=SETTINGS)
    np.testing.assert_array_equal(decoded(reply.data[0]), command("--size 64"))


def test_a_form_is_read_as_browsers_and_people_write_it(server):
    def edit(prompt, strength):
        extra = SETTINGS | {"strength": strength}
        photo = upload("photo.png")
        return decoded(
            server.openai.images.edit(prompt=prompt, image=photo, extra_body=extra).data[0]
        )

    np.testing.assert_array_equal(edit("a fox\r\nin snow", ".5"), edit("a fox\nin snow", 0.5))


def test_json_says_the_same_as_a_form(server, command):
    first, mask = (
        {"image_url": image_part(FILES[n])["image_url"]["url"]} for n in FILES if "png" in n
    )
    reply = server.post(EDITS, {"prompt": PROMPT, "images": [first], "mask": mask, **SETTINGS}).json
    assert reply["size"] == "96x64"
    made = pixels(io.BytesIO(base64.b64decode(reply["data"][0]["b64_json"])))
    np.testing.assert_array_equal(made, command("--init-image photo.png --mask mask.png"))


def test_streams_have_previews_if_they_are_asked_for(server):
    images = server.openai.images
    request = {"prompt": PROMPT, "size": "96x64", "stream": True, "n": 2}
    request["extra_body"] = {"steps": 9, "seed": 7}
    for kind, stream, count in [
        (
            "image_edit",
            lambda: images.edit(image=upload("photo.png"), partial_images=2, **request),
            2,
        ),
        ("image_generation", lambda: images.generate(partial_images=50, **request), 8),
        ("image_generation", lambda: images.generate(**request), 0),
    ]:
        events = [event for event in stream() if event.type != f"{kind}.progress"]
        one_picture = [f"{kind}.partial_image"] * count + [f"{kind}.completed"]
        assert [event.type for event in events] == one_picture * 2
        assert [event.partial_image_index for event in events[:count]] == list(range(count))
        assert {decoded(event).shape[:2] for event in events} == {(64, 96)}
        assert len({event.b64_json for event in events}) == len(events)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"image": ("a.png", b"No picture.")}, "image: "),
        ({"image": [upload("photo.png")] * 11}, "at most 10"),
        ({"image": upload("other.jpg"), "mask": upload("mask.png")}, "one shape"),
        ({"image": upload("photo.png"), "extra_body": {"strength": 2}}, "strength must be"),
        ({"image": upload("photo.png"), "extra_body": {"steps": "many"}}, "steps must be"),
        ({"image": upload("photo.png"), "extra_body": {"strenght": 1}}, "did you mean strength"),
    ],
)
def test_refusals(server, fields, reason):
    with pytest.raises(openai.BadRequestError, match=reason):
        server.openai.images.edit(prompt=PROMPT, **fields)


def test_pictures_are_only_taken_from_the_request(server, tmp_path):
    (tmp_path / "photo.png").write_bytes(FILES["photo.png"])
    for image in [str(tmp_path / "photo.png"), {"image_url": server.url}, {"file_id": "a"}]:
        response = server.post(EDITS, {"prompt": PROMPT, "images": [image]})
        assert (response.status, "must be a file or a data: URL" in response.error) == (400, True)
    assert server.post(EDITS, {"prompt": PROMPT}).error == "image is missing"


@pytest.mark.parametrize(
    ("parameter", "body", "reason"),
    [
        ("", b"--b--", "names no boundary"),
        ("; boundary=b", b"Hello", "does not occur"),
        ("; boundary=b", b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1', "closing"),
        ('; boundary="b"', b"--b\r\nContent-Type: a/b\r\n\r\n1\r\n--b--", "no name"),
        ("; boundary=b", b"--b\r\nContent-Type: a/b\r\n--b--", "no end"),
        ("; boundary=b", b"\r\n--b\r\ncontent-disposition: a; name=a\r\n\r\n1" * 2000, "over 1024"),
    ],
    ids=range(6),
)
def test_a_broken_form_is_refused(server, parameter, body, reason):
    response = server.post(EDITS, body, {"Content-Type": "multipart/form-data" + parameter})
    assert response.status == 400
    assert reason in response.error


def test_a_model_with_no_tower_says_how_to_get_one(minnow, image_bundle):
    with Server(minnow, image_bundle) as plain:
        with pytest.raises(openai.BadRequestError, match="no vision tower.*minnow convert"):
            plain.openai.images.edit(prompt=PROMPT, image=upload("photo.png"))
        assert plain.metric("renders") == 0
