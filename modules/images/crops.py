"""Random crops for training, on the scale of `View.centre`.

Each op costs a few microseconds, and placing a crop takes dozens. So crops are planned many at
a time, from the shapes that ExampleGen stored, and only the cutting is done image by image.
"""

import functools
from typing import NamedTuple

import tensorflow as tf

from tidegate.modules.images.pixels import View

# The factors by which libjpeg can shrink a photo while decoding it, at a fraction of the cost.
_JPEG_RATIOS = (1, 2, 4, 8)
_JPEG_START = b"\xff\xd8\xff"


class Crop(NamedTuple):
    decoder: tf.Tensor
    """An index into `_JPEG_RATIOS`, or past its end for any other format."""
    window: tf.Tensor
    """Top, left, height and width, in pixels of the image as that decoder gives it."""
    fit: tf.Tensor
    """0 if the window has the size that is wanted, 1 to resize it quickly, 2 smoothly."""


def plan(view: View, stored: tf.Tensor, shapes: tf.Tensor, positions: tf.Tensor) -> Crop:
    """For a batch of encoded images. Each crop is placed by two numbers from 0 up to 1."""
    shapes = tf.cast(shapes, tf.int32)
    is_jpeg = tf.equal(tf.strings.substr(stored, 0, len(_JPEG_START)), _JPEG_START)
    shorter = tf.reduce_min(shapes, axis=1, keepdims=True)
    affordable = shorter >= [view.shorter_side * ratio for ratio in _JPEG_RATIOS[1:]]
    decoder = tf.where(is_jpeg, tf.reduce_sum(tf.cast(affordable, tf.int32), 1), len(_JPEG_RATIOS))
    ratio = tf.gather([*_JPEG_RATIOS, 1], decoder)[:, tf.newaxis]

    side = tf.maximum(shorter // ratio * view.size // view.shorter_side, 1)
    corner = tf.cast(positions * tf.cast(shapes // ratio - side + 1, tf.float32), tf.int32)
    # Short of halving, plain bilinear still reads every pixel, so it needs no antialiasing.
    is_quick = (side < 2 * view.size) & (view.interpolation == "bilinear")
    fit = tf.where(tf.equal(side, view.size), 0, tf.where(is_quick, 1, 2))
    return Crop(decoder, tf.concat([corner, side, side], axis=1), fit[:, 0])


def cut(view: View, stored: tf.Tensor, crop: Crop) -> tf.Tensor:
    """One image's crop as uint8. Of a JPEG it decodes the crop alone."""

    def jpeg(ratio: int) -> tf.Tensor:
        return tf.io.decode_and_crop_jpeg(stored, crop.window, channels=3, ratio=ratio)

    def other() -> tf.Tensor:
        top, left, side, _ = tf.unstack(crop.window, 4)
        image = tf.io.decode_image(stored, channels=3, expand_animations=False)
        return tf.slice(image, [top, left, 0], [side, side, 3])

    decoders = [*(functools.partial(jpeg, ratio) for ratio in _JPEG_RATIOS), other]
    window = tf.ensure_shape(tf.switch_case(crop.decoder, decoders), [None, None, 3])

    def quickly() -> tf.Tensor:
        # From float32 the kernel is vectorised, which more than pays for the copy.
        resized = tf.image.resize(tf.cast(window, tf.float32), [view.size, view.size])
        return tf.cast(resized, tf.uint8)

    def smoothly() -> tf.Tensor:
        return view.resample(window, view.size / crop.window[2:], tf.zeros([2]))

    square = tf.switch_case(crop.fit, [lambda: window, quickly, smoothly])
    return tf.ensure_shape(square, [view.size, view.size, 3])
