"""Small ICC profiles, made from published numbers, and what Pillow makes of them."""

import io
import itertools
import struct

from PIL import ImageCms

D50 = (0.9642, 1.0, 0.8249)


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def xyz(values):
    return b"XYZ \0\0\0\0" + fixed(*values)


def gamma(power):
    return b"curv\0\0\0\0" + struct.pack(">IHxx", 1, round(power * 256))


def profile(device, space, connection, tags):
    tags = {b"wtpt": xyz(D50), **tags}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table += name + struct.pack(">II", start + len(body), len(data))
        body += data
    header = struct.pack(">I4xI", start + len(body), 0x02100000) + device + space + connection
    header = (header + bytes(12) + b"acsp").ljust(68, b"\0") + fixed(*D50)
    return header.ljust(128, b"\0") + table + body


def ink_table():
    """From the 16 corners of CMYK to Lab, for inks that are far from ideal."""
    corners = [
        (255 - 70 * c - 80 * m - 15 * y - 85 * k, 128 - 30 * c + 55 * m, 128 - 40 * c + 70 * y)
        for c, m, y, k in itertools.product([0, 1], repeat=4)
    ]
    head = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + fixed(1, 0, 0, 0, 1, 0, 0, 0, 1)
    straight = bytes(range(256))
    return head + straight * 4 + b"".join(map(bytes, corners)) + straight * 3


PROPHOTO = profile(
    b"mntr",
    b"RGB ",
    b"XYZ ",
    {
        b"rXYZ": xyz((0.7977, 0.2880, 0)),
        b"gXYZ": xyz((0.1352, 0.7119, 0)),
        b"bXYZ": xyz((0.0313, 0.0001, 0.8249)),
        **dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], gamma(1.8)),
    },
)
GREY = profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": gamma(1.4)})
PRESS = profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": ink_table()})
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def in_srgb(image, source):
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    return ImageCms.profileToProfile(image, io.BytesIO(source), io.BytesIO(SRGB), outputMode=mode)
