"""One encoded image: proving it sound, and re-encoding it where a model needs that."""

import base64
import dataclasses
import io
import re
import struct
import warnings

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 100_000_000

# `_open` has a refusal of its own for what Pillow would only warn about, and damaged
# metadata does the pixels no harm.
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
    """Whether an exported model reads the original rightly."""


def for_serving(content: bytes) -> Picture:
    """The bytes as they are, or a PNG of the same pixels if an exported model needs one."""
    return _decode(content, training=False, shrink=None)


def for_training(content: bytes, shrink: int | None = None) -> Picture:
    """An upright RGB or greyscale JPEG or PNG, its shorter side at most `shrink`."""
    return _decode(content, training=True, shrink=shrink)


def shape(content: bytes) -> tuple[int, int]:
    """The rows and columns of a sound image, before any turn that its EXIF asks for."""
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
    """An image to try an export with."""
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

    servable = _servable(kind, content, image.size)
    plain = image.mode in ("RGB", "L") and "transparency" not in image.info
    plain &= kind in ("jpeg", "png") and orientation == 1 and scale == 1
    # TensorFlow refuses damaged GIFs that Pillow reads, so Pillow's reading proves nothing.
    keep = plain if training else servable and kind != "gif"
    if kind == "jpeg":
        _check_jpeg_markers(content)
        # Decoding at an eighth of the size still reads every coefficient.
        image.draft(None, (1, 1) if keep else size)
        image.load()
    if not keep:
        pixels = _flatten(image).resize(size, Image.Resampling.BICUBIC)
        upright = _upright(pixels, orientation)
        content = _encode(upright, lossy=training and kind in _LOSSY, shrunk=scale < 1)
    if orientation >= 5:  # These turn it on its side.
        width, height = height, width
    grey = Image.getmodebase(image.mode) == "L"
    return Picture(content, kind, height, width, grey, servable)


def _check_jpeg_markers(content: bytes) -> None:
    """Pillow is content once it has every row, but TensorFlow reads on to the last marker."""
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
    """Loading passes over the checksums of the pixel data, but TensorFlow does not."""
    if _PNG_END not in content:  # `verify` stops short of the last checksum.
        raise BadImageError("the image is cut short")
    with _open(content) as image:
        image.verify()


def _orientation(image: Image.Image) -> int:
    # Pillow's own `getexif` also believes XMP, which browsers and the exported model do not.
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError, struct.error):
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _upright(pixels: Image.Image, orientation: int) -> Image.Image:
    pixels.info.clear()
    pixels.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(pixels)


def _servable(kind: str, content: bytes, size: tuple[int, int]) -> bool:
    if kind != "bmp":
        return kind in ("jpeg", "png", "gif")
    start, header, bits, compression = struct.unpack_from("<II10xHI", content.ljust(34), 10)
    padded_row = (size[0] * bits + 31) // 32 * 4
    surplus = len(content) - start - padded_row * size[1]
    return bool(0 <= surplus < 4 and header >= 40 and bits != 16 and not compression)


def _flatten(image: Image.Image) -> Image.Image:
    """Eight-bit RGB or grey, as the exported model would decode it: alpha is dropped."""
    if image.mode.startswith("I"):
        # Pillow's own conversion would clip sixteen bits to eight instead of scaling them.
        return image.convert("I").point(lambda level: level / 256).convert("L")
    if image.format == "GIF" and "transparency" in image.info:
        # What is transparent in a GIF has no colour, and stays black.
        rgba = image.convert("RGBA")
        return Image.composite(rgba.convert("RGB"), Image.new("RGB", image.size), rgba)
    return image.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB")


def _encode(image: Image.Image, lossy: bool, shrunk: bool) -> bytes:
    encoded = io.BytesIO()
    if lossy:
        image.save(encoded, "JPEG", quality=90 if shrunk else 95, subsampling=2 if shrunk else 0)
    else:
        image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
