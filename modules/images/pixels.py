"""From encoded bytes to what a network sees. Training, validation and the export share it."""

import dataclasses

import tensorflow as tf

from tidegate.columns.image.pictures import GROUND, WHITES
from tidegate.modules.images import headers
from tidegate.modules.images.weights import Colour, Interpolation

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


@dataclasses.dataclass(frozen=True)
class View:
    """The square of an image that a network sees, and the units that it sees it in."""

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
    file = headers.Bytes(encoded)
    is_jpeg, is_png = file.has(0, b"\xff\xd8"), file.has(0, b"\x89PNG")
    orientation = tf.case(
        [
            (is_jpeg, lambda: headers.jpeg_orientation(file)),
            (is_png, lambda: headers.png_orientation(file)),
        ],
        default=lambda: tf.constant(headers.UPRIGHT),
    )
    image = tf.case(
        [
            (file.has(0, b"BM") & headers.has_palette(file), lambda: headers.palette_bmp(file)),
            (is_png & headers.is_deep_grey(file), lambda: _eight_bits(encoded)),
            (is_png & headers.may_be_transparent(file), lambda: _on_ground(encoded)),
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


def _eight_bits(png: tf.Tensor) -> tf.Tensor:
    levels = tf.cast(tf.io.decode_png(png, channels=1, dtype=tf.uint16), tf.float32)
    whites = tf.constant(WHITES, tf.float32)
    white = tf.reduce_min(tf.where(whites >= tf.reduce_max(levels), whites, whites[-1]))
    return tf.image.grayscale_to_rgb(tf.cast(tf.round(levels * (255 / white)), tf.uint8))


def _on_ground(png: tf.Tensor) -> tf.Tensor:
    colours, alpha = tf.split(tf.cast(tf.io.decode_png(png, channels=4), tf.float32), [3, 1], 2)
    return tf.cast(tf.round(GROUND + (colours - GROUND) * (alpha / 255)), tf.uint8)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*orientations: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, orientations))

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(image, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])
