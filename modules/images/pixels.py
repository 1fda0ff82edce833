"""Decodes, crops and standardises images, identically in training, validation and the export.

It also reads what TensorFlow's decoders ignore: the EXIF orientation, a PNG's depth and
transparency, and a BMP's palette. All of it is standard ops, so a server needs only the SavedModel.
"""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tidegate.columns.pictures import GROUND, WHITES
from tidegate.modules.images.weights import Colour, Interpolation

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}

UPRIGHT = 1

_ORIENTATION_TAG = 0x0112
_TIFF_LONG = 4


@dataclasses.dataclass(frozen=True)
class View:
    """The square crop that a network gets of an image, and how it is standardised."""

    size: int
    crop_share: float = 1.0
    """The share of the image's shorter side that the square covers."""
    interpolation: Interpolation = "bilinear"
    mean: Colour | None = None
    deviation: Colour | None = None
    """With `mean`, on a scale of 0 to 1. Without them, each image is standardised by its own."""

    @property
    def shorter_side(self) -> int:
        return int(self.size / self.crop_share)

    def centre(self, image: tf.Tensor) -> tf.Tensor:
        """Resizes an RGB image to `shorter_side` and cuts out its middle, in one pass."""
        shape = tf.cast(tf.shape(image)[:2], tf.float64)
        resized = tf.floor(shape * self.shorter_side / tf.reduce_min(shape))
        return self.resample(image, resized / shape, tf.round((resized - self.size) / 2))

    def standardise(self, images: tf.Tensor) -> tf.Tensor:
        """From a uint8 batch to float32."""
        pixels = tf.cast(images, tf.float32)
        if self.mean is None or self.deviation is None:
            return tf.image.per_image_standardization(pixels)
        return (pixels / 255 - self.mean) / self.deviation

    def resample(self, image: tf.Tensor, scale: tf.Tensor, corner: tf.Tensor) -> tf.Tensor:
        resampled = tf.raw_ops.ScaleAndTranslate(
            images=image[None],
            size=[self.size, self.size],
            scale=tf.cast(scale, tf.float32),
            translation=-tf.cast(corner, tf.float32),
            kernel_type=_KERNELS[self.interpolation],
            antialias=True,
        )
        square = tf.saturate_cast(resampled[0] + 0.5, tf.uint8)
        return tf.ensure_shape(square, [self.size, self.size, 3])


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """Upright RGB from whatever a client sends: any JPEG, PNG, GIF or BMP."""
    file = Bytes(encoded)
    is_jpeg, is_png = file.has(0, b"\xff\xd8"), file.has(0, b"\x89PNG")
    orientation = tf.case(
        [
            (is_jpeg, lambda: jpeg_orientation(file)),
            (is_png, lambda: png_orientation(file)),
        ],
        default=lambda: tf.constant(UPRIGHT),
    )
    image = tf.case(
        [
            (file.has(0, b"BM") & has_palette(file), lambda: palette_bmp(file)),
            (is_png & is_deep_grey(file), lambda: _to_eight_bits(encoded)),
            (is_png & may_be_transparent(file), lambda: _on_background(encoded)),
        ],
        default=lambda: decode_stored(encoded),
    )
    return tf.ensure_shape(_upright(image, orientation), [None, None, 3])


def decode_stored(stored: tf.Tensor) -> tf.Tensor:
    """RGB from a training or validation image, which ExampleGen has already set upright."""
    return tf.cond(
        tf.io.is_jpeg(stored),
        # The accurate transform is the one that Pillow, and so ExampleGen, decodes with.
        lambda: tf.io.decode_jpeg(stored, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(stored, channels=3, expand_animations=False),
    )


def _to_eight_bits(png: tf.Tensor) -> tf.Tensor:
    levels = tf.cast(tf.io.decode_png(png, channels=1, dtype=tf.uint16), tf.float32)
    whites = tf.constant(WHITES, tf.float32)
    white = tf.reduce_min(tf.where(whites >= tf.reduce_max(levels), whites, whites[-1]))
    return tf.image.grayscale_to_rgb(tf.cast(tf.round(levels * (255 / white)), tf.uint8))


def _on_background(png: tf.Tensor) -> tf.Tensor:
    colours, alpha = tf.split(tf.cast(tf.io.decode_png(png, channels=4), tf.float32), [3, 1], 2)
    return tf.cast(tf.round(GROUND + (colours - GROUND) * (alpha / 255)), tf.uint8)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*orientations: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, orientations))

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(image, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])


class Bytes:
    """A file's bytes in the graph. Reads past the end give zeros, so a damaged header is safe."""

    def __init__(self, encoded: tf.Tensor) -> None:
        self._encoded = encoded
        self._values = tf.io.decode_raw(tf.strings.join([encoded, b"\0"]), tf.uint8)
        self.size = tf.size(self._values, tf.int64) - 1

    def byte(self, at: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(self._values, tf.clip_by_value(at, 0, self.size)), tf.int64)

    def number(self, at: tf.Tensor | int, width: int, big: tf.Tensor | bool = True) -> tf.Tensor:
        """The unsigned integer of `width` bytes at each offset; `big` is its byte order."""
        digits = self.byte(tf.cast(at, tf.int64)[..., None] + list(range(width)))
        powers = [256**place for place in range(width)]
        return tf.reduce_sum(digits * tf.where(big, _int64(powers[::-1]), _int64(powers)), axis=-1)

    def has(self, at: tf.Tensor | int, text: bytes) -> tf.Tensor:
        return tf.equal(self.number(at, len(text)), int.from_bytes(text, "big"))

    def contains(self, text: bytes) -> tf.Tensor:
        parts = tf.raw_ops.StringSplitV2(input=[self._encoded], sep=text, maxsplit=1)
        return tf.size(parts.values) > 1


def jpeg_orientation(file: Bytes) -> tf.Tensor:
    """1 to 8. Segments are walked, not searched, since a thumbnail may have EXIF of its own."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return file.has(at, b"\xff\xe1") & file.has(at + 4, b"Exif\0")

    def continues(at: tf.Tensor) -> tf.Tensor:
        return file.has(at, b"\xff") & ~file.has(at, b"\xff\xda") & ~is_exif(at)

    def following(at: tf.Tensor) -> tf.Tensor:
        is_padding = file.has(at, b"\xff\xff")
        return tf.where(is_padding, at + 1, at + 2 + file.number(at + 2, 2))

    segment = _walk(_int64(2), continues, following)
    return _tiff_orientation(file, tf.where(is_exif(segment), segment + 10, file.size))


def png_orientation(file: Bytes) -> tf.Tensor:
    def continues(at: tf.Tensor) -> tf.Tensor:
        return (at < file.size) & ~file.has(at + 4, b"eXIf") & ~file.has(at + 4, b"IEND")

    # A large PNG has thousands of chunks and seldom EXIF, so the walk is skipped where it can be.
    start = tf.where(file.contains(b"eXIf"), _int64(8), file.size)
    chunk = _walk(start, continues, lambda at: at + 12 + file.number(at, 4))
    return _tiff_orientation(file, tf.where(file.has(chunk + 4, b"eXIf"), chunk + 8, file.size))


def is_deep_grey(png: Bytes) -> tf.Tensor:
    """Sixteen bits, and colour type 0."""
    return png.has(24, b"\x10\0")


def may_be_transparent(png: Bytes) -> tf.Tensor:
    """Colour types 4 and 6 have alpha, and a chunk may give it to the others."""
    return (png.number(25, 1) >= 4) | png.contains(b"tRNS")


def has_palette(bmp: Bytes) -> tf.Tensor:
    return bmp.number(28, 2, big=False) <= 8


def palette_bmp(bmp: Bytes) -> tf.Tensor:
    """RGB from an uncompressed BMP of up to 8 bits. TensorFlow takes the indices for greys."""
    start, header, width, height = tf.unstack(bmp.number([10, 14, 18, 22], 4, big=False))
    bits = bmp.number(28, 2, big=False)
    # Rows are stored bottom first, unless the height is negative.
    top_first = height >= 2**31
    height = tf.where(top_first, 2**32 - height, height)
    stride = (width * bits + 31) // 32 * 4
    is_whole = tf.equal(bmp.number(30, 4), 0) & (bits > 0) & (start + height * stride <= bmp.size)
    with tf.control_dependencies([tf.Assert(is_whole, ["The BMP is compressed or cut short."])]):
        rows, bit = tf.range(height), tf.range(width) * bits
    rows = tf.where(top_first, rows, rows[::-1])
    packed = bmp.byte(start + rows[:, None] * stride + bit // 8)
    indices = tf.bitwise.right_shift(packed, 8 - bits - bit % 8) % 2**bits
    palette = bmp.byte(14 + header + 4 * tf.range(_int64(256))[:, None] + [2, 1, 0])
    return tf.gather(tf.cast(palette, tf.uint8), indices)


def _tiff_orientation(file: Bytes, tiff: tf.Tensor) -> tf.Tensor:
    big = file.has(tiff, b"MM")
    directory = tiff + file.number(tiff + 4, 4, big)
    entries = directory + 2 + 12 * tf.range(file.number(directory, 2, big))
    is_long = tf.equal(file.number(entries + 2, 2, big), _TIFF_LONG)
    values = tf.where(is_long, file.number(entries + 8, 4, big), file.number(entries + 8, 2, big))
    wanted = tf.equal(file.number(entries, 2, big), _ORIENTATION_TAG) & (values <= 8)
    return tf.cast(tf.maximum(tf.reduce_max(tf.where(wanted, values, 0)), UPRIGHT), tf.int32)


def _walk(
    start: tf.Tensor,
    continues: Callable[[tf.Tensor], tf.Tensor],
    following: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    (end,) = tf.while_loop(continues, lambda at: [following(at)], [start])
    return end


def _int64(value: int | list[int]) -> tf.Tensor:
    return tf.constant(value, tf.int64)
