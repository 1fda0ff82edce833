"""One encoded image: checking that it decodes, and re-encoding it where a model needs that.

The exported graph makes 8-bit RGB of an image in the same way, by `GROUND` and `WHITES`.
"""

import base64
import dataclasses
import io
import re
import struct
import warnings
from collections.abc import Sequence
from typing import Final

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tidegate.records.dataset import Column

GROUND: Final = 128
"""The grey behind whatever is transparent. Both black and white drawings show on it."""

WHITES: Final = (255, 1023, 4095, 16383, 65535)
"""A 16-bit file often holds a sensor's 10, 12 or 14 bits. White is the first of these levels that
no pixel of the image exceeds."""

COLUMNS: Final = (
    Column(name="height", type="number"),
    Column(name="width", type="number"),
    Column(name="format", type="category"),
)
"""The columns that describe an image in statistics, the schema and slices."""

MAX_PIXELS = 100_000_000
MAX_SIDE = 65_500
"""JPEG's own limit. Resizing a longer strip takes gigabytes, if TensorFlow decodes it at all."""

# `_open` rejects the huge images that Pillow only warns about, and damaged metadata does not
# affect the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")

Image.init()
# Pillow knows more formats, some of which it hands to other programs to render.
_FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM")
    if name in Image.OPEN
]
_LOSSY = ("jpeg", "webp", "avif")

# Any but a stuffed byte, padding or a restart, which are all part of a scan.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
# Another scan, its tables, a comment or an application's own segment.
_BETWEEN_SCANS = {_START_OF_SCAN, 0xC4, 0xCC, 0xDB, 0xDC, 0xDD, 0xFE, *range(0xE0, 0xF0)}

_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
# An image whose levels all lie this close is one colour to the eye.
_FLAT_LEVELS = 3
_THUMBNAIL = (224, 224)


class BadImageError(Exception):
    """Says what is wrong with an image, but not which image it is."""


@dataclasses.dataclass(frozen=True)
class Picture:
    """An image that has been decoded without fault. All but `content` describe the original."""

    content: bytes
    format: str
    height: int
    width: int
    grey: bool
    servable: bool
    """Whether an exported model decodes the original correctly."""
    flat: bool = False
    """Whether it is all one colour."""


def for_serving(content: bytes) -> Picture:
    """The bytes as they are, or a PNG of the same pixels if an exported model needs one."""
    return _decode(content, training=False, shrink=None)


def for_training(content: bytes, shrink: int | None = None) -> Picture:
    """An upright RGB or greyscale JPEG or PNG, its shorter side at most `shrink`."""
    return _decode(content, training=True, shrink=shrink)


def described(pictures: Sequence[Picture]) -> dict[str, pa.Array]:
    """The values of `COLUMNS`."""
    return {
        "height": pa.array([each.height for each in pictures], pa.float64()),
        "width": pa.array([each.width for each in pictures], pa.float64()),
        "format": pa.array([each.format for each in pictures], pa.string()),
    }


def shape(content: bytes) -> tuple[int, int]:
    """The height and width of a valid image, before any EXIF rotation."""
    with _open(content) as image:
        return image.height, image.width


def thumbnail(content: bytes) -> str | None:
    """A small upright JPEG, in base64. None for a bad image, which is not worth a failed run."""
    try:
        with _open(for_training(content, shrink=min(_THUMBNAIL)).content) as image:
            image.thumbnail(_THUMBNAIL)
            return base64.b64encode(_encode(image, lossy=True, shrunk=True)).decode()
    except BadImageError:
        return None


def blank() -> bytes:
    """An image for the smoke test of an export."""
    return _encode(Image.linear_gradient("L").convert("RGB"), lossy=True, shrunk=False)


def _decode(content: bytes, training: bool, shrink: int | None) -> Picture:
    try:
        with _open(content) as image:
            return _picture(image, content, training, shrink)
    except (BadImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of many unrelated types.
        raise BadImageError(f"the image is corrupt or cut short ({error})") from None


def _open(content: bytes) -> Image.Image:
    """Reads the header alone."""
    if not content:
        raise BadImageError("the image is empty")
    too_large = BadImageError(f"the image has over {MAX_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        if content[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
            raise BadImageError("HEIC is not supported; convert the image to JPEG") from None
        raise BadImageError("this is not an image, or its header is corrupt") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    if max(image.size) > MAX_SIDE:
        raise BadImageError(f"a side of the image has over {MAX_SIDE:,} pixels")
    return image


def _picture(image: Image.Image, content: bytes, training: bool, shrink: int | None) -> Picture:
    # Many cameras append further views to a JPEG, which Pillow then calls MPO.
    kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
    if kind == "png":
        _check_png(content)
    if kind != "jpeg":
        image.load()
    orientation = _orientation(image)
    width, height = image.size
    scale = min(1.0, shrink / min(image.size)) if shrink else 1.0
    size = (round(width * scale), round(height * scale))

    servable = _servable(kind, content, image)
    plain = image.mode in ("RGB", "L") and "transparency" not in image.info
    plain &= kind in ("jpeg", "png") and orientation == 1 and scale == 1
    # TensorFlow refuses damaged GIFs that Pillow reads, so Pillow's reading proves nothing.
    keep = plain if training else servable and kind != "gif"
    if kind == "jpeg":
        _check_jpeg_markers(content)
        # Decoding at an eighth of the size still reads every coefficient.
        image.draft(None, (1, 1) if keep else size)
        image.load()
    pixels = _flatten(image)
    if not keep:
        upright = _upright(pixels.resize(size, Image.Resampling.BICUBIC), orientation)
        content = _encode(upright, lossy=training and kind in _LOSSY, shrunk=scale < 1)
    if orientation >= 5:  # These turn it on its side.
        width, height = height, width
    grey = Image.getmodebase(image.mode) == "L"
    return Picture(content, kind, height, width, grey, servable, _is_flat(pixels))


def _check_jpeg_markers(content: bytes) -> None:
    """Pillow stops once it has every row, but TensorFlow reads on to the last marker."""
    at, scanning = 2, False
    while found := _JPEG_MARKER.search(content, at):
        marker, at = content[found.end() - 1], found.end()
        if marker == _END_OF_IMAGE:
            return
        if scanning and marker not in _BETWEEN_SCANS:
            raise BadImageError("the image is corrupt (a stray JPEG marker)")
        scanning |= marker == _START_OF_SCAN
        at += int.from_bytes(content[at : at + 2], "big")
    raise BadImageError("the image is cut short")


def _check_png(content: bytes) -> None:
    """Pillow's `load` skips the checksums of the pixel data, but TensorFlow checks them."""
    if _PNG_END not in content:  # `verify` stops short of the last checksum.
        raise BadImageError("the image is cut short")
    with _open(content) as image:
        image.verify()


def _orientation(image: Image.Image) -> int:
    # Pillow's own `getexif` also reads XMP, which browsers and the exported model ignore.
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError, struct.error):
        return 1
    return next((known for known in range(1, 9) if known == orientation), 1)


def _upright(pixels: Image.Image, orientation: int) -> Image.Image:
    pixels.info.clear()
    pixels.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(pixels)


def _servable(kind: str, content: bytes, image: Image.Image) -> bool:
    if kind != "bmp":
        # TensorFlow paints what is transparent in a GIF black.
        return kind in ("jpeg", "png") or (kind == "gif" and not image.has_transparency_data)
    start, header, bits, compression = struct.unpack_from("<II10xHI", content.ljust(34), 10)
    padded_row = (image.width * bits + 31) // 32 * 4
    surplus = len(content) - start - padded_row * image.height
    return bool(0 <= surplus < 4 and header >= 40 and bits != 16 and not compression)


def _flatten(image: Image.Image) -> Image.Image:
    """Eight-bit RGB or grey, as the exported model would decode it."""
    if image.mode.startswith(("I", "F")):
        return _eight_bits(np.asarray(image, np.float32), is_float=image.mode == "F")
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, (GROUND, GROUND, GROUND))
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _eight_bits(levels: npt.NDArray[np.float32], is_float: bool) -> Image.Image:
    """Pillow's own conversion clips at 255 instead of scaling."""
    levels = np.nan_to_num(levels, posinf=0, neginf=0)
    low, high = float(levels.min()), float(levels.max())
    whites = (1, *WHITES) if is_float else WHITES
    if low >= 0 and high <= whites[-1] and not (is_float and high < 1 / 16):
        low, high = 0, next(white for white in whites if high <= white)
    # Any other image holds measurements in units of its own, and is stretched from black to white.
    return Image.fromarray(np.rint((levels - low) * (255 / (high - low or 1))).astype(np.uint8))


def _is_flat(pixels: Image.Image) -> bool:
    # A JPEG is decoded at an eighth of its size, which may leave a single pixel.
    ranges = np.ptp(np.reshape(pixels.getextrema(), (-1, 2)), axis=1)
    return bool(min(pixels.size) > 1 and ranges.max() <= _FLAT_LEVELS)


def _encode(image: Image.Image, lossy: bool, shrunk: bool) -> bytes:
    encoded = io.BytesIO()
    if lossy:
        image.save(encoded, "JPEG", quality=90 if shrunk else 95, subsampling=2 if shrunk else 0)
    else:
        image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
