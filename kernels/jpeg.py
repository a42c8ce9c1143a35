"""RGB or grey pictures as JPEG."""

import cv2

from facesieve.kernels.resample import Image


def to_jpeg(image: Image, quality: int) -> bytes:
    stored = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
