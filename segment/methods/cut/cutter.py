"""Cutting one photo again and again, as its hints change."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.data.pixels import Pixels
from segment.errors import InputError
from segment.methods.cut.box import Box
from segment.methods.cut.hints import DROP, Hints
from segment.methods.cut.outline import outlined
from segment.methods.cut.priors import evidence_of
from segment.methods.cut.scene import Scene
from segment.methods.cut.voting import votes_for
from segment.view.display import Display

_SURROUNDINGS = 0.25  # What is looked at beyond a box, as a share of its mean side
_LEAST_SURROUNDINGS = 8  # In pixels
_N_LANDMARKS = 4096


class Draft(NamedTuple):
    """A cut in a scene's cells, before its edge is drawn at full size."""

    scene: Scene
    is_kept: Mask


class Cutter:
    """It keeps its scene, so only a new box makes it look at the photo again."""

    def __init__(self, pixels: Pixels, threads: int) -> None:
        if pixels.grid.is_stack:
            raise InputError(
                f"a cut-out is made from one picture, and this is a stack of {pixels.grid}; "
                "pass one slice, or cluster the stack and select from that"
            )
        self.pixels, self.threads = pixels, threads
        self.whole = Box.filling(pixels.grid.shape)
        self.photo = _photo_of(pixels)
        self._scene: Scene | None = None

    def scene_for(self, box: Box | None) -> Scene:
        """Around a small box the cells are smaller, and far colours do not mislead."""
        crop = self.whole
        if box:
            margin = max(int(_SURROUNDINGS * np.prod(box.shape) ** 0.5), _LEAST_SURROUNDINGS)
            crop = box.widened(margin).clipped_to(self.whole)
        if self._scene is None or self._scene.crop != crop:
            self._scene = Scene.of(self.photo, self.pixels.included, crop, self.threads)
        return self._scene

    def draft(self, hints: Hints) -> Draft:
        scene = self.scene_for(hints.box)
        sides = hints.drawn(scene.crop, scene.step)
        if scene.included is not None:
            sides[~scene.included] = DROP
        votes = votes_for(scene, evidence_of(scene, sides, hints.box))
        return Draft(scene, outlined(scene, votes, sides))


def _photo_of(pixels: Pixels) -> Array:
    landmarks = pixels.rows[:0]
    if pixels.n_channels > 3:  # These are mixed into three colours that tell the most apart.
        included = pixels.without_hot().included
        rows = np.arange(pixels.grid.size) if included is None else np.flatnonzero(included)
        landmarks = pixels.rows[rows[:: len(rows) // _N_LANDMARKS | 1]]
    return Display.of(pixels.range, landmarks).show(pixels.values)
