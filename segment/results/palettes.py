"""The result of taking a palette from a picture."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from segment.arrays import Array, seed_of
from segment.colors.notation import to_hex
from segment.colors.palettes import label_colors
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.io.pictures import png_writer
from segment.io.swatches import css_text, gpl_text
from segment.io.writing import Files, text_writer
from segment.model.classes import Classes, Merge
from segment.options import PaletteOptions, thread_count
from segment.plot.swatches import swatch_card
from segment.results.labelled import LabelledImage, SingleFrame, with_merged_ids, with_min_size
from segment.results.segmentation import Segmentation
from segment.swatches.extraction import Extraction

_PHOTO_SIDE = 1600  # In pixels: no more than this is read for the picture on the card.


class Palette(Segmentation):
    """The result of `palette`: a `Segmentation` whose colours are swatches, and not means.

    They are in `stats()["color"]`, from dark to light. `save` also writes them as palette.png,
    palette.css and palette.gpl.
    """

    @classmethod
    def of(cls, pixels: Pixels, found: Extraction, options: PaletteOptions) -> Self:
        colors, labels, has_blended_edges = found
        labelled = LabelledImage(
            pixels,
            labels,
            Classes.plain(len(colors)),
            SingleFrame(labels),
            thread_count(options.threads),
            make_colors=partial(label_colors, len(colors), seed_of(options.rng)),
            make_display=partial(Display, pixels.range),
            default_colors=colors,
            has_fixed_colors=True,
            has_blended_edges=has_blended_edges,
        )
        return cls(with_min_size(labelled, options.min_size))

    def _own_files(self) -> Files:
        legend = self.legend
        codes, names = to_hex(legend.colors), legend.shades.tolist()
        yield "palette.css", text_writer(css_text(codes, names))
        yield "palette.gpl", text_writer(gpl_text(codes, names))
        yield "palette.png", png_writer(self._card)

    def _card(self) -> Array:
        pixels = self.image.whole("a palette")
        step, plane = pixels.grid.step_for(_PHOTO_SIDE), pixels.grid.middle
        photo = self.photo(step, plane)
        if pixels.alpha is not None:
            photo = np.dstack([photo, pixels.alpha[pixels.grid.view(step, plane)]])
        return swatch_card(photo, self.legend)

    def _merged(self, merge: Merge) -> Self:
        """Return the merged palette, in which a group has the colour of its largest member."""
        legend = self.legend
        by_size = np.argsort(-legend.counts, kind="stable")
        largest = by_size[np.unique(merge.lookup[1:][by_size], return_index=True)[1]]
        merged = with_merged_ids(self._labelled, merge)
        colors = legend.colors[largest]
        return type(self)(replace(merged, default_colors=colors, has_fixed_colors=True))
