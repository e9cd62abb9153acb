"""Cutting an object out of one sRGB photo, again and again as the hints change."""

from functools import cached_property

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.cells import CoarseCut
from segment.cutout.grabcut import connected_to, foreground_probability, main_parts
from segment.cutout.hints import KEEP, Box, Hints
from segment.cutout.outline import refine_outline
from segment.cutout.plain import PlainScene
from segment.cutout.priors import Priors, priors_of
from segment.cutout.superpixels import SuperpixelGraph
from segment.cutout.weights import FittedWeights, fitted_weights

_SURROUNDINGS = 0.25  # What is looked at beyond a box, as a share of its mean side
_LEAST_SURROUNDINGS = 8  # In pixels
_MOST_POINTS = 12  # Hints on more superpixels than this are strokes.
_CONSENSUS = 12.0  # Without it a speck around a point can win, as its border is short.
_LEAST_SUPPORT = 0.05  # The mean probability that makes a keep stand for the whole subject
_LEAST_OBJECT = 0.01  # Of the photo
_REACH = 2.0  # Of a correcting point, as a multiple of its distance from the outline
_STAY_NEAR, _STAY_FAR = -2.0, 4.0  # The log-odds that the cut stays as it is, there and beyond it


class Cutter:
    """Cuts an (H, W, 3) 8-bit sRGB photo. Its superpixels are reused until the box changes."""

    def __init__(
        self, photo: Array, included: Mask | None, threads: int, semantic: bool = False
    ) -> None:
        self.photo, self.included, self.threads = photo, included, threads
        self.whole = Box.filling(photo.shape[:2])
        self._is_semantic = semantic
        self._rag: SuperpixelGraph | None = None
        self._plain = PlainScene(photo, included)

    def cut(self, hints: Hints) -> CoarseCut:
        """Return the cut from a plain backdrop if there is one, and else `coarse_cut`."""
        return self._plain.cut(hints) or self.coarse_cut(hints)

    def rag_for(self, box: Box | None) -> SuperpixelGraph:
        """Return the superpixels of the box and its surroundings, or of the whole photo.

        Around a small box the cells are smaller, and distant colours do not mislead.
        """
        crop = self.whole
        if box:
            margin = max(int(_SURROUNDINGS * np.prod(box.shape) ** 0.5), _LEAST_SURROUNDINGS)
            crop = box.widened(margin).clipped_to(self.whole)
        if self._rag is None or self._rag.crop != crop:
            self._rag = SuperpixelGraph.of(
                self.photo, self.included, crop, self.threads, self._is_semantic
            )
        return self._rag

    def coarse_cut(self, hints: Hints) -> CoarseCut:
        """Return the cut that the hints give."""
        rag = self.rag_for(hints.box)
        sides = rag.sides(hints)
        return CoarseCut(rag, refine_outline(rag, self._probability(rag, sides, hints), sides))

    def _probability(self, rag: SuperpixelGraph, sides: Array, hints: Hints) -> Floats:
        """Return each superpixel's (n,) probability of being foreground.

        Strokes inform the whole cut. With points, the box or else the first keep picks the object,
        and the others change only the areas connected to them: a point says too little to be
        trusted far away.
        """
        seen = hints.within(hints.box or rag.crop)
        cells = seen.cells(rag.crop, rag.step)
        labels, is_keep = rag.labels[cells], sides[cells] == KEEP
        if not 0 < np.count_nonzero(np.bincount(labels)) <= _MOST_POINTS:
            return foreground_probability(
                rag, priors_of(rag, sides, hints.box, self._weights), self._weights
            )
        first_sides = rag.sides(Hints(hints.box))
        if not hints.box and is_keep.any():
            first_sides[tuple(axis[is_keep.argmax()] for axis in cells)] = KEEP
        probability = self._first_cut(rag, first_sides, hints.box)
        if np.array_equal(probability[labels] > 0.5, is_keep):
            return probability
        priors = priors_of(rag, sides, hints.box, self._weights)
        for label, should_keep in dict(zip(labels, is_keep, strict=True)).items():
            if (probability[label] > 0.5) != should_keep:
                probability = self._corrected(rag, priors, probability, label)
        # A drop may have cut a part off.
        probability[(probability > 0.5) & ~main_parts(rag, priors, probability > 0.5)] = 0
        return probability

    def _corrected(
        self, rag: SuperpixelGraph, priors: Priors, before: Floats, label: int
    ) -> Floats:
        """Return the (n,) probabilities with the area around one superpixel on the other side.

        People point at the middle of an error, so a point near the outline asks for a small change.
        """
        was_kept = before > 0.5
        is_open = was_kept == was_kept[label]
        distances = np.hypot(*(rag.nodes.places - rag.nodes.places[label]).T)
        reach = _REACH * distances[~is_open].min(initial=np.inf)
        nearness = is_open * np.exp(-((distances / reach) ** 2))
        inertia = np.where(was_kept, 1, -1) * (_STAY_FAR + (_STAY_NEAR - _STAY_FAR) * nearness)
        after = foreground_probability(rag, priors._replace(inertia=inertia), self._weights)
        is_changed = is_open & ((after > 0.5) != was_kept)
        is_taken = connected_to(rag, is_changed, np.arange(len(before)) == label)
        return np.where(is_taken, after, before)

    def _first_cut(self, rag: SuperpixelGraph, sides: Array, box: Box | None) -> Floats:
        """Return the (n,) probabilities for a box, one keep or no hint.

        A keep on the main subject takes it whole, unless it is on a smaller object that stands
        apart and is not tiny.
        """
        priors = priors_of(rag, sides, box, self._weights)
        if box or not priors.is_kept.any():
            return foreground_probability(rag, priors, self._weights)
        probability = foreground_probability(rag, priors, self._weights, _CONSENSUS)
        subject = self._without_hints
        is_subject, is_chosen = subject > 0.5, probability > 0.5
        is_missed = connected_to(rag, is_subject | is_chosen, priors.is_kept) & ~is_chosen
        missed, chosen = np.stack([is_missed, is_chosen]) * rag.nodes.areas
        is_apart = probability @ missed <= _LEAST_SUPPORT * missed.sum()
        if is_apart and _LEAST_OBJECT * len(probability) < chosen.sum() < missed.sum():
            return probability
        return np.where(is_missed, subject, probability)

    @property
    def _weights(self) -> FittedWeights:
        return fitted_weights(self._is_semantic)

    @cached_property
    def _without_hints(self) -> Floats:
        rag = self.rag_for(None)
        return self._first_cut(rag, rag.sides(Hints()), None)
