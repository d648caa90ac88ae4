"""Decoding, resizing and encoding pictures, against Pillow."""

import io
import struct
import subprocess
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from colour_profiles import GREY, PRESS, PROPHOTO, SRGB, in_srgb
from picture_files import psnr, saved, smooth_picture
from PIL import Image, ImageOps

# Pillow has its own builds of the lossy codecs, which may round differently.
LOSSY = 2
NEED_VIPS = ["HEIC", "AVIF", "GIF", "BMP", "TIFF"]


def picture(mode="RGB", size=(37, 23)):
    noise = np.random.default_rng(1).integers(0, 256, (size[1], size[0], 4), np.uint8)
    source = Image.fromarray(noise)
    if mode == "CMYK":
        return Image.frombytes("CMYK", size, noise.tobytes())
    return source.convert(mode) if "A" in mode else source.convert("RGB").convert(mode)


def png(width, height, depth, colour, rows, interlace=0, extra=()):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


class Driver:
    def __init__(self, binary, folder):
        self.binary = binary
        self.path = folder / "photo é.bin"

    def run(self, data, *steps, expect=0):
        self.path.write_bytes(data)
        command = [self.binary, self.path, *map(str, steps)]
        done = subprocess.run(command, capture_output=True, timeout=60, check=False)
        assert done.returncode == expect, done.stderr
        return done

    def pixels(self, data, *steps):
        header, _, body = self.run(data, *steps).stdout.partition(b"\n")
        width, height, channels = map(int, header.split())
        return np.frombuffer(body, np.uint8).reshape(height, width, channels)

    def refusal(self, data):
        message = self.run(data, expect=1).stderr.decode()
        assert self.path.name in message
        return message


@pytest.fixture(params=["image_driver", "image_driver_without_vips"])
def driver(bin_dir, tmp_path, request):
    kind = request.node.callspec.params.get("kind")
    if request.param != "image_driver" and kind in NEED_VIPS:
        pytest.skip("it is refused by name")
    return Driver(bin_dir / request.param, tmp_path)


@pytest.fixture
def vips_driver(bin_dir, tmp_path):
    return Driver(bin_dir / "image_driver", tmp_path)


def assert_same(pixels, reference, tolerance=0):
    expected = np.asarray(reference).astype(int)
    assert pixels.shape == expected.shape
    assert np.abs(pixels - expected).max() <= tolerance


@pytest.mark.parametrize(
    ("kind", "mode", "options", "result", "tolerance"),
    [
        ("JPEG", "RGB", {}, "RGB", LOSSY),
        ("JPEG", "RGB", {"progressive": True}, "RGB", LOSSY),
        ("JPEG", "RGB", {"subsampling": 1, "restart_marker_blocks": 1}, "RGB", LOSSY),
        ("JPEG", "L", {}, "RGB", LOSSY),
        ("JPEG", "CMYK", {}, "RGB", LOSSY),
        ("PNG", "RGB", {}, "RGB", 0),
        ("PNG", "RGBA", {}, "RGBA", 0),
        ("PNG", "1", {}, "RGB", 0),
        ("PNG", "L", {}, "RGB", 0),
        ("PNG", "LA", {}, "RGBA", 0),
        ("PNG", "P", {}, "RGB", 0),
        ("PNG", "P", {"transparency": bytes(range(200))}, "RGBA", 0),
        ("PNG", "L", {"transparency": 120}, "RGBA", 0),
        ("WEBP", "RGB", {}, "RGB", LOSSY),
        ("WEBP", "RGBA", {"lossless": True}, "RGBA", 0),
        ("WEBP", "RGB", {"save_all": True, "append_images": [picture("L")]}, "RGB", LOSSY),
        ("GIF", "P", {}, "RGB", 0),
        ("GIF", "P", {"save_all": True, "append_images": [picture("L")]}, "RGBA", 0),
        ("BMP", "RGB", {}, "RGB", 0),
        ("BMP", "P", {}, "RGB", 0),
        ("BMP", "L", {}, "RGB", 0),
        ("BMP", "1", {}, "RGB", 0),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}, "RGB", 0),
        ("TIFF", "RGB", {"save_all": True, "append_images": [picture("L")]}, "RGB", 0),
        ("TIFF", "RGB", {"big_tiff": True}, "RGB", 0),
        ("TIFF", "RGBA", {}, "RGBA", 0),
        ("TIFF", "CMYK", {}, "RGB", 1),
        ("TIFF", "P", {}, "RGB", 0),
        ("TIFF", "1", {"compression": "group4"}, "RGB", 0),
    ],
)
def test_decoding(driver, kind, mode, options, result, tolerance):
    data = saved(picture(mode), kind, **options)
    assert_same(driver.pixels(data), Image.open(io.BytesIO(data)).convert(result), tolerance)


@pytest.mark.parametrize("kind", ["HEIC", "AVIF"])
def test_formats_from_video_codecs(driver, kind):
    source = smooth_picture()
    assert psnr(driver.pixels(saved(source, kind)), np.asarray(source)) > 38


def test_a_gifs_transparency(vips_driver):
    data = saved(picture("P"), "GIF", transparency=picture("P").getpixel((0, 0)))
    source = Image.open(io.BytesIO(data)).convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", source.size, "white"), source)
    assert_same(vips_driver.pixels(data, "white"), expected.convert("RGB"))


@pytest.mark.parametrize(
    ("kind", "mode", "profile"),
    [
        *[(kind, "RGB", PROPHOTO) for kind in ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIC"]],
        ("PNG", "RGBA", PROPHOTO),
        ("JPEG", "L", GREY),
        ("JPEG", "CMYK", PRESS),
        ("TIFF", "CMYK", PRESS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colour_profiles_are_applied(driver, kind, mode, profile):
    source = smooth_picture().convert(mode)
    expected = np.asarray(in_srgb(source, profile))
    assert psnr(driver.pixels(saved(source, kind, quality=95)), expected) < 27
    assert psnr(driver.pixels(saved(source, kind, quality=95, icc_profile=profile)), expected) > 33


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("RGB", SRGB), ("RGB", GREY), ("L", PROPHOTO), ("RGB", PROPHOTO[:100]), ("L", GREY[:100])],
    ids=["sRGB", "grey on colour", "colour on grey", "cut", "cut grey"],
)
def test_a_profile_that_says_nothing_changes_nothing(driver, mode, profile):
    source = picture(mode, (200, 200))
    tagged = driver.run(saved(source, "JPEG", icc_profile=profile))
    assert (tagged.stdout, tagged.stderr) == (driver.run(saved(source, "JPEG")).stdout, b"")


def test_16_bits_with_alpha_and_a_profile(driver):
    source = smooth_picture()
    source.putalpha(source.getchannel("R"))
    values = (np.asarray(source).astype(int) * 257).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in values)
    data = png(*source.size, 16, 6, rows, extra=[b"iCCPwide\0\0" + zlib.compress(PROPHOTO)])
    assert psnr(driver.pixels(data), np.asarray(in_srgb(source, PROPHOTO))) > 40


def test_a_bmps_unused_fourth_byte_is_not_transparency(vips_driver):
    source = picture()
    source.putalpha(0)
    assert_same(vips_driver.pixels(saved(source, "BMP"), "white"), picture())


def test_16_bit_tiff(vips_driver):
    values = np.random.default_rng(2).integers(0, 65536, (5, 7)).astype(np.uint16)
    assert_same(
        vips_driver.pixels(saved(Image.fromarray(values), "TIFF")), np.dstack([values >> 8] * 3)
    )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_a_jpeg_may_lack_its_closing_marker_and_no_more(driver, options):
    data = saved(picture(), "JPEG", **options)
    for lost in [1, 2]:
        assert_same(driver.pixels(data[:-lost]), driver.pixels(data))
    assert "damaged" in driver.refusal(data[:-6])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_scaling_while_decoding_gives_pillows_bytes(driver, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(picture("RGBA", (301, 170)), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    width, height = flat.size
    for size in [(width // 3, height // 3), (width + 9, height + 20), (width - 9, height // 2)]:
        assert_same(
            driver.pixels(data, "scaled", *size), flat.resize(size, Image.Resampling.BICUBIC)
        )


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3), (6, 4)])
def test_16_bit_png_keeps_the_high_byte(driver, colour, channels):
    values = np.random.default_rng(2).integers(0, 65536, (5, 7, channels)).astype(">u2")
    data = png(7, 5, 16, colour, b"".join(b"\0" + row.tobytes() for row in values))
    assert_same(driver.pixels(data), np.repeat(values >> 8, 3 if channels == 1 else 1, axis=2))


def test_interlaced_png(driver):
    pixels = np.asarray(picture())
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    rows = [row for x, y, dx, dy in [*passes, (0, 1, 1, 2)] for row in pixels[y::dy, x::dx]]
    data = png(37, 23, 8, 2, b"".join(b"\0" + row.tobytes() for row in rows), interlace=1)
    assert_same(driver.pixels(data), pixels)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation(driver, kind):
    for orientation in range(1, 9) if kind == "TIFF" else range(10):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = saved(picture(), kind, exif=exif)
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        assert_same(driver.pixels(data), upright.convert("RGB"), LOSSY)


def test_a_pngs_orientation_may_follow_its_pixels(driver):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(picture(), "PNG", exif=exif)
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    late = data[:start] + data[end:-12] + data[start:end] + data[-12:]
    assert_same(driver.pixels(late), ImageOps.exif_transpose(Image.open(io.BytesIO(late))))
    assert driver.pixels(late).shape == (37, 23, 3)


def test_quirks_of_real_cameras_are_accepted(driver):
    data = saved(picture(), "JPEG")
    scan = data.index(b"\xff\xda")
    end_of_spectrum = scan + 12
    for quirky in [
        data + b"a motion photo's video \xff\xe1\xff\xff",
        data[:scan] + b"\0\0\0" + data[scan:],
        data[:end_of_spectrum] + b"\0" + data[end_of_spectrum + 1 :],
    ]:
        assert_same(driver.pixels(quirky), driver.pixels(data))


def test_transparency_is_laid_over_white(driver):
    source = picture("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", source.size, "white"), source)
    assert_same(driver.pixels(saved(source, "PNG"), "white"), expected.convert("RGB"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((1, 1), (64, 64)),
        ((300, 9), (384, 32)),
        ((80, 112), (64, 128)),
        ((1008, 756), (96, 64)),
        ((37, 23), (37, 50)),
        ((37, 23), (5, 23)),
        ((50, 200), (8, 32)),
        ((37, 23), (37, 23)),
    ],
)
def test_resizing_gives_pillows_bytes(driver, before, after):
    source = picture(size=before)
    data = saved(source, "PNG", compress_level=0)
    for word, name in [("resize", "BICUBIC"), ("bilinear", "BILINEAR"), ("lanczos", "LANCZOS")]:
        assert_same(driver.pixels(data, word, *after), source.resize(after, Image.Resampling[name]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIC", "AVIF", "GIF", "BMP", "TIFF"])
def test_a_cut_file_is_refused(driver, kind):
    data = saved(picture(), kind)
    for size in [18, 30, len(data) // 2, len(data) - 20]:
        assert "damaged" in driver.refusal(data[:size])


def test_lost_data_is_refused(driver):
    jpeg = saved(picture(size=(128, 128)), "JPEG")
    assert "damaged" in driver.refusal(jpeg[:2000] + jpeg[-2:])
    flipped = bytearray(saved(picture(), "PNG"))
    flipped[200] ^= 1
    assert "damaged" in driver.refusal(bytes(flipped))


def test_a_cut_is_not_hidden_by_a_quirk(driver):
    data = saved(picture(), "JPEG")
    scan = data.index(b"\xff\xda")
    assert "damaged" in driver.refusal(data[:scan] + b"\0\0\0" + data[scan:-100])


def test_endless_scans_are_refused(driver):
    data = saved(picture(), "JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    assert "500 scans" in driver.refusal(data[:-2] + last_scan * 500 + data[-2:])


def test_absurd_dimensions_are_refused(driver):
    assert "2000000000 x 2000000000" in driver.refusal(png(2 * 10**9, 2 * 10**9, 8, 2, b"\0"))
    assert "cannot hold 16000 x 16000" in driver.refusal(png(16000, 16000, 8, 2, b"\0"))
    jpeg = saved(picture(), "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    for side in [16000, 65000]:
        huge = jpeg[:size] + struct.pack(">HH", side, side) + jpeg[size + 4 :]
        assert f"{side} x {side}" in driver.refusal(huge)


@pytest.mark.parametrize("kind", NEED_VIPS)
def test_without_libvips_the_rarer_formats_are_named(bin_dir, tmp_path, kind):
    driver = Driver(bin_dir / "image_driver_without_vips", tmp_path)
    assert f"reading {kind} needs libvips" in driver.refusal(saved(picture(), kind))


def test_other_formats_are_named(driver):
    assert "PDF is not supported" in driver.refusal(saved(picture(), "PDF"))
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>'
    assert "SVG is not supported" in driver.refusal(svg)
    for other in [b"hello", b"BMW is not a picture", b" " + svg, saved(picture(), "PPM")]:
        assert "not a JPEG, PNG, WebP, HEIC" in driver.refusal(other)
    assert "empty" in driver.refusal(b"")


def test_png_is_written_with_its_text(driver):
    source = picture("RGBA")
    steps = ["text", "prompt", "a 🦦\nswims", "text", "seed", 42, "encode", ".PNG", 95]
    written = Image.open(io.BytesIO(driver.run(saved(source, "PNG"), *steps).stdout))
    assert written.text == {"prompt": "a 🦦\nswims", "seed": "42"}
    assert_same(np.asarray(written), source)


@pytest.mark.parametrize(
    ("kind", "quality", "mean_error"), [("jpeg", 95, 2), ("webp", 95, 4), ("webp", 100, 0)]
)
def test_jpeg_and_webp_are_written(driver, kind, quality, mean_error):
    source = picture(size=(4, 3)).resize((128, 96), Image.Resampling.BICUBIC)
    data = driver.run(saved(source, "PNG"), "encode", kind, quality).stdout
    written = Image.open(io.BytesIO(data))
    assert written.format == kind.upper()
    assert np.abs(np.asarray(written).astype(int) - np.asarray(source)).mean() <= mean_error


def test_text_too_long_for_a_jpeg_is_cut(driver):
    steps = ["text", "prompt", "é&" * 20_000, "text", "seed", 42, "encode", "jpg", 95]
    written = Image.open(io.BytesIO(driver.run(saved(picture(), "PNG"), *steps).stdout))
    prompt, seed = ElementTree.fromstring(written.info["xmp"])[0][0]
    assert prompt.text.startswith("é&" * 8000) and prompt.text.endswith("…")
    assert seed.text == "42"
