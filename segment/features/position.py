"""The feature group of where a pixel lies."""

import math
from dataclasses import dataclass

from segment.image.grid import Grid


@dataclass(frozen=True)
class Position:
    """A coordinate's feature is index × spacing × `weight` / the image's longest side."""

    coordinates: str  # Those picked, in the order x, y, z
    weight: float

    def __len__(self) -> int:
        return len(self.coordinates)

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        sides = grid.pixels_per_side(self.coordinates)
        return (
            [-offset for offset in grid.offsets(self.coordinates)],
            [side / self.weight if self.weight else math.inf for side in sides],
        )
