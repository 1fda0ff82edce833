"""From encoded bytes to what a network sees. Training, validation and the export share it."""

import dataclasses
import functools

import tensorflow as tf

from tidegate.modules import image_headers
from tidegate.modules.weights import Colour, Interpolation

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}
# The factors by which libjpeg can shrink a photo while decoding it, at a fraction of the cost.
_JPEG_RATIOS = (1, 2, 4, 8)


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
        return self._resample(image, resized / shape, tf.round((resized - self.size) / 2))

    def random_crop(self, stored: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """A square on the scale of `centre`, placed by two numbers from 0 up to 1."""
        window = tf.cond(
            tf.io.is_jpeg(stored),
            lambda: self._jpeg_window(stored, position),
            lambda: self._cut_window(decode_stored(stored), position),
        )
        side = tf.shape(window)[0]
        square = tf.cond(tf.equal(side, self.size), lambda: window, lambda: self._fit(window, side))
        return tf.ensure_shape(square, [self.size, self.size, 3])

    def standardise(self, images: tf.Tensor) -> tf.Tensor:
        """From a uint8 batch to float32. This part runs on the device."""
        pixels = tf.cast(images, tf.float32)
        if self.mean is None or self.deviation is None:
            return tf.image.per_image_standardization(pixels)
        return (pixels / 255 - self.mean) / self.deviation

    def _window(self, shape: tf.Tensor, position: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The corner and the side of the crop, in pixels of an image of this shape."""
        side = tf.maximum(tf.reduce_min(shape) * self.size // self.shorter_side, 1)
        return tf.cast(position * tf.cast(shape - side + 1, tf.float32), tf.int32), side

    def _cut_window(self, image: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        corner, side = self._window(tf.shape(image)[:2], position)
        return tf.slice(image, [corner[0], corner[1], 0], [side, side, 3])

    def _jpeg_window(self, jpeg: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """Decodes the crop alone, and no larger than it need be."""
        shape = tf.io.extract_jpeg_shape(jpeg)[:2]

        def decode_at(ratio: int) -> tf.Tensor:
            corner, side = self._window(shape // ratio, position)
            window = tf.concat([corner, [side, side]], axis=0)
            return tf.io.decode_and_crop_jpeg(jpeg, window, channels=3, ratio=ratio)

        affordable = tf.reduce_min(shape) >= [self.shorter_side * n for n in _JPEG_RATIOS[1:]]
        return tf.switch_case(
            tf.reduce_sum(tf.cast(affordable, tf.int32)),
            [functools.partial(decode_at, ratio) for ratio in _JPEG_RATIOS],
        )

    def _fit(self, window: tf.Tensor, side: tf.Tensor) -> tf.Tensor:
        def smoothly() -> tf.Tensor:
            return self._resample(window, tf.fill([2], self.size / side), tf.zeros([2]))

        def quickly() -> tf.Tensor:
            # tf.image.resize would first copy the whole window to float32.
            resized = tf.raw_ops.ResizeBilinear(
                images=tf.expand_dims(window, 0),
                size=[self.size, self.size],
                half_pixel_centers=True,
            )
            return tf.cast(tf.squeeze(resized, 0), tf.uint8)

        if self.interpolation != "bilinear":
            return smoothly()
        # Short of halving, plain bilinear still reads every pixel, so it needs no antialiasing.
        return tf.cond(side < 2 * self.size, quickly, smoothly)

    def _resample(self, image: tf.Tensor, scale: tf.Tensor, corner: tf.Tensor) -> tf.Tensor:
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
    file = image_headers.Bytes(encoded)
    is_jpeg, is_png = file.has(0, b"\xff\xd8"), file.has(0, b"\x89PNG")
    orientation = tf.case(
        [
            (is_jpeg, lambda: image_headers.jpeg_orientation(file)),
            (is_png, lambda: image_headers.png_orientation(file)),
        ],
        default=lambda: tf.constant(image_headers.UPRIGHT),
    )
    image = tf.cond(
        file.has(0, b"BM") & image_headers.has_palette(file),
        lambda: image_headers.palette_bmp(file),
        lambda: decode_stored(encoded),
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


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*orientations: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, orientations))

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(image, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])
