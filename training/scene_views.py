"""Training pictures for the detector, and what each cell of its grids should say of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.yolo_grid import cells
from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import Image, resample
from facesieve.training.degrade import as_image, blur, jpeg, recolour

_SMALLEST = 9.0  # a face below this many pixels is neither asked for nor punished
_SIZES_OF_STRIDE = {8: (0, 44), 16: (36, 112), 32: (92, np.inf)}


@dataclass(frozen=True)
class Scene:
    image: Image
    boxes: NDArray[np.float32]  # x, y, width, height, sure


def scene_view(scene: Scene, backdrop: Scene, size: int, rng: np.random.Generator) -> Scene:
    """A square view of a scene, mostly near a face. Where the scene ends, the backdrop or a plain colour shows."""
    view = _place(backdrop, size, rng, None) if rng.random() < 0.7 else None
    if view is None:
        view = Scene(
            np.full((size, size, 3), rng.choice([0, int(rng.integers(256))]), np.uint8), np.empty((0, 5), np.float32)
        )
    elif rng.random() < 0.4:  # out of focus, where any blob would otherwise pass for a large, soft face
        view = Scene(blur(view.image, rng.uniform(1, 5)), view.boxes * np.array([1, 1, 1, 1, 0], np.float32))
    view = _place(scene, size, rng, view)
    image, boxes = view.image, view.boxes
    if rng.random() < 0.3:
        image, boxes = _rotate(image, boxes, rng.normal(0, 15))
    if rng.random() < 0.5:
        image = as_image(cv2.flip(image, 1))
        boxes[:, 0] = size - boxes[:, 0] - boxes[:, 2]
    if rng.random() < 0.8:
        (image,) = recolour([image], rng)
    if rng.random() < 0.15:
        image = blur(image, rng.uniform(0.5, 1.3))
    if rng.random() < 0.1:
        image = jpeg(image, int(rng.integers(25, 80)))
    return Scene(image, boxes)


def _place(scene: Scene, size: int, rng: np.random.Generator, under: Scene | None) -> Scene:
    height, width = scene.image.shape[:2]
    faces = scene.boxes[(scene.boxes[:, 4] > 0) & (scene.boxes[:, 3] > 12)]
    if len(faces) and rng.random() < 0.85:
        x, y, face_width, face_height, _ = (float(value) for value in faces[rng.integers(len(faces))])
        wanted = np.exp(rng.uniform(np.log(13), np.log(size * 1.1)))
        scale = min(wanted / face_height, rng.uniform(1.2, 2.5))
        reach = max(size - face_height * scale * 0.7, size * 0.15) / scale / 2
        centre = np.array([x + face_width / 2, y + face_height / 2]) + rng.uniform(-reach, reach, 2)
    else:
        scale = size / min(width, height) * 0.7 * 14 ** rng.random()
        centre = rng.uniform(0.3, 0.7, 2) * (width, height)
    scales = scale * np.array([rng.uniform(0.9, 1.1), 1])
    origin = centre - size / 2 / scales
    image = resample(scene.image, Region(*origin, *(size / scales)), size, size)
    boxes = scene.boxes.copy()
    boxes[:, :2] = (boxes[:, :2] - origin) * scales
    boxes[:, 2:4] *= scales
    if under is None:
        return Scene(image, boxes)
    (left, top), (right, bottom) = ((np.array([(0, 0), (width, height)]) - origin) * scales).clip(0, size).astype(int)
    under.image[top:bottom, left:right] = image[top:bottom, left:right]
    hidden = _share_inside(under.boxes, left, top, right, bottom)
    under.boxes[hidden > 0.3, 4] = 0
    return Scene(under.image, np.concatenate([under.boxes[hidden < 0.8], boxes]))


def _share_inside(boxes: NDArray[np.float32], left: int, top: int, right: int, bottom: int) -> NDArray[np.float32]:
    sides = np.minimum(boxes[:, :2] + boxes[:, 2:4], (right, bottom)) - np.maximum(boxes[:, :2], (left, top))
    return np.asarray(sides.clip(0).prod(1) / boxes[:, 2:4].prod(1).clip(1e-6), np.float32)


def _rotate(image: Image, boxes: NDArray[np.float32], degrees: float) -> tuple[Image, NDArray[np.float32]]:
    size = len(image)
    matrix = cv2.getRotationMatrix2D((size / 2, size / 2), degrees, 1)
    centres = (boxes[:, :2] + boxes[:, 2:4] / 2) @ matrix[:, :2].T + matrix[:, 2]
    sizes = np.sqrt(boxes[:, 2:4] ** 2 @ matrix[:, :2].T ** 2)  # the box of a turned ellipse
    turned = np.column_stack([centres - sizes / 2, sizes, boxes[:, 4]]).astype(np.float32)
    return as_image(cv2.warpAffine(image, matrix, (size, size))), turned


def cell_targets(boxes: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """For each cell: its face as centre x, centre y, width, height, then 1 (face), 0 (background) or -1 (no loss)."""
    grid = cells(size, size)
    targets = np.zeros((len(grid), 5), np.float32)
    visible = _share_inside(boxes, 0, 0, size, size)
    boxes, visible = boxes[visible > 0], visible[visible > 0]
    if not len(boxes):
        return targets
    centres, sides = boxes[:, :2] + boxes[:, 2:4] / 2, np.sqrt(boxes[:, 2:4].prod(1))
    strides = grid[:, 2:]
    across, down = np.abs(grid[:, :1] - centres[:, 0]), np.abs(grid[:, 1:2] - centres[:, 1])
    low, high = (np.array([_SIZES_OF_STRIDE[stride][end] for stride in (8, 16, 32)]) for end in (0, 1))
    level = np.log2(strides / 8).astype(int)
    near = (across <= np.clip(0.3 * boxes[:, 2], 0.6 * strides, 1.5 * strides)) & (
        down <= np.clip(0.3 * boxes[:, 3], 0.6 * strides, 1.5 * strides)
    )
    wanted = (boxes[:, 4] > 0) & (sides >= _SMALLEST) & (visible > 0.55)
    owns = near & wanted & (sides >= low[level]) & (sides < high[level])
    inside = (across <= np.maximum(boxes[:, 2], strides) / 2) & (down <= np.maximum(boxes[:, 3], strides) / 2)
    targets[(inside & ~wanted & (sides > strides / 2) & (sides < 8 * strides + high[level])).any(1), 4] = -1
    positive = owns.any(1)
    owner = np.where(owns[positive], (across + down)[positive], np.inf).argmin(1)
    targets[positive] = np.column_stack([centres[owner], boxes[owner, 2:4], np.ones(len(owner))])
    return targets
