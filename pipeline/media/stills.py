"""Still pictures, read with Pillow: it assembles tiled HEIC and AVIF, which FFmpeg's libraries leave in pieces."""

from pathlib import Path

import numpy as np
import pi_heif
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from facesieve.engines.picture import RgbPicture
from facesieve.pipeline import limits
from facesieve.pipeline.verdict import ErrorCode, JobError

pi_heif.register_heif_opener(decode_threads=1, thumbnails=False)
Image.MAX_IMAGE_PIXELS = None  # `read_still` applies our own limit, before any pixel is decoded

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "BMP", "TIFF")
_CAN_MOVE = ("PNG", "WEBP", "GIF", "AVIF")  # in the other formats, further frames are previews, depth maps or pages
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)


def is_still(path: Path) -> bool:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return image.format not in _CAN_MOVE or not getattr(image, "is_animated", False)
    except (UnidentifiedImageError, *_DAMAGE):
        return False


def read_still(path: Path) -> tuple[RgbPicture, bool]:
    """The upright picture, and whether all of it could be read."""
    with Image.open(path, formats=_FORMATS) as image:
        limits.check(image.width * image.height, limits.STILL_PIXELS, "pixels in a picture")
        try:
            image.load()
        except _DAMAGE as error:
            return _read_part(path, error), False
        return _upright_rgb(image), True


def _read_part(path: Path, damage: Exception) -> RgbPicture:
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return _upright_rgb(image)
    except _DAMAGE:
        raise JobError(ErrorCode.UNREADABLE, f"the picture is damaged: {damage}") from damage
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def _upright_rgb(image: Image.Image) -> RgbPicture:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return RgbPicture(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))
