"""Cutting one photo again and again, as its hints change."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.grabcut import joined_to, votes_for
from segment.cutout.hints import DROP, KEEP, Box, Hints
from segment.cutout.outline import outlined
from segment.cutout.priors import evidence_of
from segment.cutout.scene import Scene
from segment.errors import InputError
from segment.image.pixels import Pixels
from segment.image.rgb import Display

_SURROUNDINGS = 0.25  # What is looked at beyond a box, as a share of its mean side
_LEAST_SURROUNDINGS = 8  # In pixels
_N_LANDMARKS = 4096
_MOST_POINTS = 12  # Hints on more superpixels than this are strokes.
_CONSENSUS = 12.0  # By merit alone a speck around a point can win, as its border is short.
_LEAST_SUPPORT = 0.05  # The share of the votes that makes a keep stand for the whole subject
_LEAST_OBJECT = 0.01  # Of the photo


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
        sides = _sides(scene, hints)
        return Draft(scene, outlined(scene, self._steered_votes(scene, sides, hints), sides))

    def _steered_votes(self, scene: Scene, sides: Array, hints: Hints) -> Floats:
        """The box, or else the first keep, picks the object. Other points mend only where they are.

        A point says too little to be trusted far away, where it could only tip a close vote.
        """
        seen = hints.within(hints.box or scene.crop)
        cells = seen.cells(scene.crop, scene.step)
        owners, is_keep = scene.owners[cells], sides[cells] == KEEP
        if not 0 < np.count_nonzero(np.bincount(owners)) <= _MOST_POINTS:
            return votes_for(scene, evidence_of(scene, sides, hints.box))
        first_sides = _sides(scene, Hints(hints.box))
        if not hints.box and is_keep.any():
            first_sides[tuple(axis[is_keep.argmax()] for axis in cells)] = KEEP
        before = self._pointed_votes(scene, first_sides, hints.box)
        is_wrong = _among(scene, owners[(before[owners] > 0.5) != is_keep])
        if not is_wrong.any():
            return before
        after = self._pointed_votes(scene, sides, hints.box)
        gained, lost = (after > 0.5) & (before <= 0.5), (after <= 0.5) & (before > 0.5)
        is_mended = joined_to(scene, gained, is_wrong) | joined_to(scene, lost, is_wrong)
        votes = np.where(is_mended, after, before)
        if not hints.box and is_keep.any():  # A drop may have cut a part off.
            is_held = joined_to(scene, votes > 0.5, _among(scene, owners[is_keep]))
            votes[(votes > 0.5) & ~is_held] = 0
        return votes

    def _pointed_votes(self, scene: Scene, sides: Array, box: Box | None) -> Floats:
        """A keep on the main subject takes all of it.

        The exception is a smaller object that stands apart, and is no speck.
        """
        evidence = evidence_of(scene, sides, box)
        if box or not evidence.is_kept.any():
            return votes_for(scene, evidence)
        votes = votes_for(scene, evidence, _CONSENSUS)
        subject = self._unaided_votes
        if (subject[evidence.is_dropped] > 0.5).any():  # The drops trim it first.
            subject = self._pointed_votes(scene, sides * (sides == DROP), None)
        is_subject, is_chosen = subject > 0.5, votes > 0.5
        is_missed = joined_to(scene, is_subject | is_chosen, evidence.is_kept) & ~is_chosen
        missed, chosen = np.stack([is_missed, is_chosen]) * scene.nodes.areas
        is_apart = votes @ missed <= _LEAST_SUPPORT * missed.sum()
        if is_apart and _LEAST_OBJECT * len(votes) < chosen.sum() < missed.sum():
            return votes
        return np.where(is_missed, subject, votes)

    @cached_property
    def _unaided_votes(self) -> Floats:
        scene = self.scene_for(None)
        return self._pointed_votes(scene, _sides(scene, Hints()), None)


def _sides(scene: Scene, hints: Hints) -> Array:
    sides = hints.drawn(scene.crop, scene.step)
    if scene.included is not None:
        sides[~scene.included] = DROP
    return sides


def _among(scene: Scene, owners: Array) -> Mask:
    return np.bincount(owners, minlength=len(scene.nodes.areas)) > 0


def _photo_of(pixels: Pixels) -> Array:
    landmarks = pixels.rows[:0]
    if pixels.n_channels > 3:  # These are mixed into three colours that tell the most apart.
        included = pixels.without_hot().included
        rows = np.arange(pixels.grid.size) if included is None else np.flatnonzero(included)
        landmarks = pixels.rows[rows[:: len(rows) // _N_LANDMARKS | 1]]
    return Display.of(pixels.range, landmarks).show(pixels.values)
