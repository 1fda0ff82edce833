import io
import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tests.sources.images.made import encode, picture, pixels, png_claiming
from tidegate.columns.pictures import BadImageError, for_serving, for_training
from tidegate.modules.images.pixels import decode, decode_stored

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.JpegImagePlugin")

RGB = picture()
GREY = RGB.convert("L")
ALPHA = Image.merge("RGBA", (*RGB.split(), GREY))
SHAPES = GREY.point(lambda level: 255 * (level > 128))
CUT_OUT = Image.merge("LA", (Image.new("L", RGB.size), SHAPES))
LEVELS = np.asarray(GREY).astype(np.float32)
SIXTEEN_BITS = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)


def on_grey(image):
    *colours, alpha = (np.asarray(band, float) for band in image.convert("RGBA").split())
    mixed = [colour * alpha / 255 + 128 * (1 - alpha / 255) for colour in colours]
    return Image.fromarray(np.dstack(mixed).round().astype(np.uint8))


def with_a_clear_colour(kind):
    content = encode(RGB.quantize(4), kind, transparency=1)
    return content, on_grey(Image.open(io.BytesIO(content)))


# Each encoding, and the picture that it means.
KINDS = {
    "jpeg": (encode(RGB, quality=95), RGB),
    "progressive": (encode(RGB, quality=95, progressive=True), RGB),
    "restarts": (encode(RGB, quality=95, restart_marker_blocks=1), RGB),
    "grey": (encode(GREY), GREY),
    "cmyk": (encode(RGB.convert("CMYK"), quality=95), RGB),
    "camera's mpo": (encode(RGB, "MPO", quality=95, save_all=True, append_images=[GREY]), RGB),
    "png": (encode(RGB, "PNG"), RGB),
    "alpha": (encode(ALPHA, "PNG"), on_grey(ALPHA)),
    "black on nothing": (encode(CUT_OUT, "PNG"), on_grey(CUT_OUT)),
    "palette": with_a_clear_colour("PNG"),
    "transparent gif": with_a_clear_colour("GIF"),
    "twelve bits": (encode(Image.fromarray(LEVELS.astype(np.uint16) * 16), "PNG"), GREY),
    "float tiff": (encode(Image.fromarray(LEVELS / 255), "TIFF"), GREY),
    "measurements": (encode(Image.fromarray(LEVELS - 900), "TIFF"), ImageOps.autocontrast(GREY)),
    "sixteen bits": (encode(SIXTEEN_BITS, "PNG"), GREY),
    "turned png": (encode(RGB.rotate(90, expand=True), "PNG", orientation=6), RGB),
    "animated gif": (encode(RGB, "GIF", save_all=True, append_images=[GREY]), RGB),
    "bmp": (encode(RGB, "BMP"), RGB),
    "palette bmp": (encode(RGB.quantize(), "BMP"), RGB),
    "padded bmp": (encode(RGB, "BMP") + bytes(100), RGB),
    "webp": (encode(RGB, "WEBP", quality=100), RGB),
    "turned tiff": (encode(RGB.rotate(90, expand=True), "TIFF", orientation=6), RGB),
    "one pixel": (encode(RGB.crop((0, 0, 1, 1)), "PNG"), RGB.crop((0, 0, 1, 1))),
}


@pytest.fixture(scope="module")
def served():
    """The exported model's own decoder."""
    graph = tf.function(decode, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    return lambda content: graph(content).numpy().astype(int)


def distance(found, meant):
    assert found.shape == (meant.height, meant.width, 3)
    return np.abs(found - np.asarray(meant.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_training_and_serving_see_the_same_upright_rgb(kind, served):
    content, meant = KINDS[kind]
    stored = for_training(content)
    plain = Image.open(io.BytesIO(stored.content))
    assert plain.format in ("JPEG", "MPO", "PNG") and plain.mode in ("RGB", "L")
    assert distance(decode_stored(stored.content).numpy().astype(int), meant) < 6
    assert distance(served(for_serving(content).content), meant) < 6
    assert (stored.width, stored.height) == meant.size


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_set_upright(orientation):
    content = encode(RGB, orientation=orientation, quality=95)
    meant = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    stored = for_training(content)
    assert distance(pixels(stored.content), meant) < 2
    assert Image.open(io.BytesIO(stored.content)).getexif().get(0x0112, 1) == 1
    assert (stored.width, stored.height) == meant.size


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_an_image_of_one_colour_is_known_as_flat(kind):
    assert for_training(encode(Image.new("RGB", (32, 24), "teal"), kind)).flat
    assert not for_training(encode(RGB, kind)).flat
    assert not for_serving(encode(CUT_OUT, "PNG")).flat


def test_only_what_must_be_is_encoded_again():
    kept = {kind for kind, (given, _) in KINDS.items() if for_training(given).content == given}
    assert kept == {"jpeg", "progressive", "restarts", "grey", "camera's mpo", "png", "one pixel"}
    changed = {kind for kind, (given, _) in KINDS.items() if for_serving(given).content != given}
    tiffs = {"turned tiff", "float tiff", "measurements"}
    assert changed == {"animated gif", "transparent gif", "padded bmp", "webp", *tiffs}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_shrinking_cuts_the_shorter_side_and_never_enlarges(kind):
    photo = picture(height=300, width=400)
    content = encode(photo, kind, orientation=8)
    stored = for_training(content, shrink=60)
    assert distance(pixels(stored.content), photo.resize((80, 60)).rotate(90, expand=True)) < 3
    assert (stored.height, stored.width) == (400, 300)
    assert for_training(encode(RGB, kind), shrink=60).content == encode(RGB, kind)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (KINDS["jpeg"][0][:-100], "cut short"),
        (KINDS["jpeg"][0][:-2], "cut short"),
        (KINDS["png"][0][:-20], "cut short"),
        (KINDS["png"][0][:-16] + bytes(4) + KINDS["png"][0][-12:], "checksum"),
        (b"\0\0\0\x18ftypheic" + bytes(50), "HEIC"),
        (png_claiming(2_000_000, 1), "a side of the image has over 65,500"),
        (png_claiming(10_001, 10_000), "over 100 megapixels"),
        (png_claiming(60_000, 60_000), "over 100 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_say_what_is_wrong(content, problem):
    for read in (for_training, for_serving):
        with pytest.raises(BadImageError, match=problem):
            read(content)


def test_whatever_damage_is_let_through_tensorflow_can_decode(served):
    chance = random.Random(0)
    accepted = 0
    for _ in range(600):
        damaged = bytearray(chance.choice(list(KINDS.values()))[0])
        at, length = chance.randrange(len(damaged)), chance.choice([1, 1, 50])
        match chance.choice(["overwrite", "overwrite", "drop", "end"]):
            case "overwrite":
                damaged[at : at + length] = chance.randbytes(length)
            case "drop":
                del damaged[at : at + length]
            case "end":
                del damaged[-chance.randint(1, 4) :]
        try:
            for_model, for_trainer = for_serving(bytes(damaged)), for_training(bytes(damaged))
        except BadImageError:
            continue
        accepted += 1
        shape = (for_model.height, for_model.width, 3)
        assert served(for_model.content).shape == shape
        assert tf.io.decode_image(for_trainer.content, channels=3).shape == shape
    assert 100 < accepted < 500
