"""Where a face's crop lies, given its box."""

import math

import msgspec

from facesieve.kernels.boxes import Region


class CropGeometry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A square whose side is `scale` times that of a square as large as the box, lowered by `drop` box heights."""

    scale: float
    drop: float

    def region(self, box: Region) -> Region:
        side = self.scale * math.sqrt(box.width * box.height)
        return Region(box.x + (box.width - side) / 2, box.y + box.height * (0.5 + self.drop) - side / 2, side, side)
