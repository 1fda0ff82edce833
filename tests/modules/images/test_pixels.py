"""Decoding, resizing and cropping, against Pillow and against what ExampleGen stores."""

import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image, ImageOps

from tidegate.columns import pictures
from tidegate.modules.images import feeding, pixels
from tidegate.modules.images.pixels import View

pytestmark = pytest.mark.filterwarnings("ignore:Corrupt EXIF")


def scene(width=45, height=30):
    """Smooth, so that JPEG keeps it, and changed by every turn and mirror."""
    y, x = np.mgrid[:height, :width] / np.array([height, width])[:, None, None]
    return Image.fromarray(np.uint8(np.dstack([x, y, (1 - x) * y * y]) * 255))


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def encode(image, kind, **options):
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[ExifTags.Base.Make] = "A tag that comes before the orientation"
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def segment(marker, payload):
    return b"\xff" + marker + struct.pack(">H", len(payload) + 2) + payload


def with_segments(*segments):
    jpeg = encode(scene(), "JPEG")
    return jpeg[:2] + b"".join(segments) + jpeg[2:]


def translucent(mode):
    image = scene().convert(mode)
    image.putalpha(scene().getchannel("G"))
    return image


def top_first(bmp):
    """The same bytes, read from the top row down."""
    (height,) = struct.unpack_from("<i", bmp, 22)
    return bmp[:22] + struct.pack("<i", -height) + bmp[26:]


GREY_16 = np.uint16(scene().convert("L")) * 256 + 77
ODD = {
    **{
        f"{kind} turned {n} {endian}": encode(scene(), kind, exif=exif(n, endian))
        for n in range(1, 9)
        for kind, endian in (("JPEG", "<"), ("JPEG", ">"), ("PNG", ">"))
    },
    "grey JPEG": encode(scene().convert("L"), "JPEG"),
    "CMYK JPEG": encode(scene().convert("CMYK"), "JPEG"),
    "turned CMYK JPEG": encode(scene().convert("CMYK"), "JPEG", exif=exif(6)),
    "progressive JPEG": encode(scene(), "JPEG", progressive=True),
    "EXIF after XMP and padding": with_segments(
        segment(b"\xe1", b"http://ns.adobe.com/xap/1.0/\0"), b"\xff", segment(b"\xe1", exif(8))
    ),
    "EXIF inside a comment": with_segments(segment(b"\xfe", segment(b"\xe1", exif(6)))),
    "EXIF cut short": with_segments(segment(b"\xe1", b"Exif\0\0II*\0\xff\xff\xff\x7f")),
    "orientation out of range": encode(scene(), "JPEG", exif=exif(9)),
    "RGBA PNG": encode(translucent("RGB"), "PNG"),
    "grey and alpha PNG": encode(translucent("L"), "PNG"),
    "palette PNG": encode(scene().quantize(16), "PNG"),
    "transparent palette PNG": encode(scene().quantize(), "PNG", transparency=3),
    "1-bit PNG": encode(scene().convert("1"), "PNG"),
    "16-bit PNG": encode(Image.fromarray(GREY_16), "PNG"),
    "GIF": encode(scene(), "GIF"),
    "animated GIF": encode(scene(), "GIF", save_all=True, append_images=[noise(45, 30)]),
    "BMP": encode(scene(), "BMP"),
    "32-bit BMP": encode(translucent("RGB"), "BMP"),
    "palette BMP": encode(scene().quantize(), "BMP"),
    "top-first palette BMP": top_first(encode(scene().quantize(), "BMP")),
    "1-bit BMP": encode(scene().convert("1"), "BMP"),
    "one pixel": encode(scene(1, 1), "PNG"),
    "one row": encode(scene(300, 1), "JPEG"),
}


def graph(function, *more):
    return tf.function(function, [tf.TensorSpec([], tf.string), *more], autograph=False)


def difference(one, other):
    one, other = np.asarray(one, float), np.asarray(other, float)
    assert one.shape == other.shape
    return np.abs(one - other)


@pytest.fixture(scope="module")
def decode():
    return graph(pixels.decode)


@pytest.mark.parametrize("name", ODD)
def test_the_export_decodes_to_the_upright_rgb_that_pillow_sees(decode, name):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(ODD[name])))
    if name == "16-bit PNG":
        expected = scene().convert("L")
    grey = Image.new("RGBA", expected.size, "grey")
    expected = Image.alpha_composite(grey, expected.convert("RGBA"))
    assert difference(decode(ODD[name]), expected.convert("RGB")).max() <= 1


@pytest.mark.parametrize("name", ODD)
def test_training_and_serving_see_the_same_pixels(decode, name):
    stored = pictures.for_training(ODD[name]).content
    # An odd JPEG is stored as a JPEG again, which costs a little.
    allowed = 1.5 if stored.startswith(b"\xff\xd8") and stored != ODD[name] else 0
    assert difference(pixels.decode_stored(stored), decode(ODD[name])).mean() <= allowed


@pytest.mark.parametrize("content", [b"", b"text", b"\xff\xd8\xff", ODD["palette BMP"][:-9]])
def test_what_is_not_a_whole_image_is_an_error(decode, content):
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode(content)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("size", "resized", "corner"),
    [((200, 150), (53, 40), (10, 4)), ((15, 21), (40, 56), (4, 12)), ((40, 40), (40, 40), (4, 4))],
)
def test_the_centre_is_pillows_resize_and_crop(interpolation, size, resized, corner):
    image, (left, top) = noise(*size), corner
    expected = image.resize(resized, Image.Resampling[interpolation.upper()])
    expected = expected.crop((left, top, left + 32, top + 32))
    seen = View(32, 0.8, interpolation).centre(tf.constant(np.array(image)))
    assert difference(seen, expected).mean() < 0.5


@pytest.fixture(scope="module")
def crop():
    view = View(32, 0.8)

    def planned_and_cut(stored, shape, position):
        planned = feeding.plan_crops(view, stored[None], shape[None], position[None])
        return feeding.cut_crop(view, stored, feeding.Crop(*(part[0] for part in planned)))

    run = graph(planned_and_cut, tf.TensorSpec([2], tf.int64), tf.TensorSpec([2]))
    return lambda stored, position: run(stored, pictures.shape(stored), position)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("shorter", [20, 40, 60, 95, 170, 330, 800])
def test_a_random_crop_is_a_square_of_the_resized_image(crop, kind, shorter):
    image = scene(shorter * 3 // 2, shorter)
    resized = image.resize((60, 40), Image.Resampling.BILINEAR)
    for position, (left, top) in {(0, 0): (0, 0), (0.999, 0): (0, 8), (0, 0.999): (28, 0)}.items():
        expected = resized.crop((left, top, left + 32, top + 32))
        assert difference(crop(encode(image, kind), position), expected).mean() < 3


@pytest.mark.parametrize("name", ["one pixel", "one row", "grey JPEG"])
def test_a_random_crop_takes_any_stored_image(crop, name):
    assert crop(ODD[name], (0.999, 0.999)).shape == (32, 32, 3)


def test_standardisation_is_by_each_image_or_by_the_weights():
    batch = np.stack([np.array(noise(8, 8)), np.array(scene(8, 8))])
    each = np.array([(image - image.mean()) / image.std() for image in batch])
    np.testing.assert_allclose(View(8).standardise(batch), each, atol=1e-5)

    mean, deviation = (0.1, 0.2, 0.3), (0.5, 0.25, 2.0)
    fixed = View(8, mean=mean, deviation=deviation).standardise(batch)
    np.testing.assert_allclose(fixed, (batch / 255 - mean) / deviation, atol=1e-5)
