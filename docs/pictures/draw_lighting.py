"""Redraw the picture of a flattened page."""

from panels import SAMPLES, side_by_side

import segment


def draw():
    plain, flat = (
        segment.segment_image(SAMPLES / "handwriting.png", 2, flatten=flatten)
        for flatten in (False, True)
    )
    panels = {
        "handwriting.png": plain.photo(),
        "-k 2": plain.render("mean"),
        "-k 2 --flatten": flat.render("mean"),
    }
    side_by_side("lighting.jpg", {caption: panel[:, :280] for caption, panel in panels.items()})
