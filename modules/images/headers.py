"""What TensorFlow's decoders leave unread: the EXIF orientation, a PNG's kind, a BMP's palette.

All of it is standard ops, so that a server does the same with nothing but the SavedModel.
"""

from collections.abc import Callable

import tensorflow as tf

UPRIGHT = 1

_ORIENTATION_TAG = 0x0112
_TIFF_LONG = 4


class Bytes:
    """A file in the graph. Beyond its end it reads as zeros, so a damaged header does no harm."""

    def __init__(self, encoded: tf.Tensor) -> None:
        self._encoded = encoded
        self._values = tf.io.decode_raw(tf.strings.join([encoded, b"\0"]), tf.uint8)
        self.size = tf.size(self._values, tf.int64) - 1

    def byte(self, at: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(self._values, tf.clip_by_value(at, 0, self.size)), tf.int64)

    def number(self, at: tf.Tensor | int, width: int, big: tf.Tensor | bool = True) -> tf.Tensor:
        """The unsigned integer of `width` bytes at each offset; `big` is its byte order."""
        digits = self.byte(tf.cast(at, tf.int64)[..., None] + list(range(width)))
        worth = [256**place for place in range(width)]
        return tf.reduce_sum(digits * tf.where(big, _long(worth[::-1]), _long(worth)), axis=-1)

    def has(self, at: tf.Tensor | int, text: bytes) -> tf.Tensor:
        return tf.equal(self.number(at, len(text)), int.from_bytes(text, "big"))

    def contains(self, text: bytes) -> tf.Tensor:
        parts = tf.raw_ops.StringSplitV2(input=[self._encoded], sep=text, maxsplit=1)
        return tf.size(parts.values) > 1


def jpeg_orientation(file: Bytes) -> tf.Tensor:
    """1 to 8. Segments are walked, not searched, since a thumbnail may have EXIF of its own."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return file.has(at, b"\xff\xe1") & file.has(at + 4, b"Exif\0")

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return file.has(at, b"\xff") & ~file.has(at, b"\xff\xda") & ~is_exif(at)

    def following(at: tf.Tensor) -> tf.Tensor:
        is_padding = file.has(at, b"\xff\xff")
        return tf.where(is_padding, at + 1, at + 2 + file.number(at + 2, 2))

    segment = _walk(_long(2), goes_on, following)
    return _tiff_orientation(file, tf.where(is_exif(segment), segment + 10, file.size))


def png_orientation(file: Bytes) -> tf.Tensor:
    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return (at < file.size) & ~file.has(at + 4, b"eXIf") & ~file.has(at + 4, b"IEND")

    # A large PNG has thousands of chunks and seldom EXIF, so the walk is skipped where it can be.
    start = tf.where(file.contains(b"eXIf"), _long(8), file.size)
    chunk = _walk(start, goes_on, lambda at: at + 12 + file.number(at, 4))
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
    palette = bmp.byte(14 + header + 4 * tf.range(_long(256))[:, None] + [2, 1, 0])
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
    goes_on: Callable[[tf.Tensor], tf.Tensor],
    following: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    (end,) = tf.while_loop(goes_on, lambda at: [following(at)], [start])
    return end


def _long(value: int | list[int]) -> tf.Tensor:
    return tf.constant(value, tf.int64)
