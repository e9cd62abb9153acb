"""Pictures of a labelled image: overlays, previews, the sheet of candidates and the figure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from segment.arrays import Array, Mask
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.rgb import as_rgb
from segment.plot import render
from segment.plot.content import FeaturePlot, FigureContent, Plane
from segment.results.labelled import LabelledImage

# Images are subsampled to at most these sides, in pixels.
_FIGURE_SIDE, _CANDIDATE_SIDE, _PREVIEW_SIDE = 1000, 420, 1500
_MIN_DEPTH = 1 / 15  # Of a stack's width. Sections across a thinner one would be mere lines.
SELECTION_PALETTE = np.array([(0, 0, 0), (255, 0, 255)], np.uint8)  # Few scenes have magenta.


def numbered_overlay(
    labelled: LabelledImage,
    labels: Array,
    palette: Array,
    plane: Plane = (),
    is_steady: bool = False,
) -> Array:
    """Return the image as (..., H, W, 3) uint8, with `labels` outlined and numbered over it.

    With `is_steady`, neighbours keep their colours even if those are alike.
    """
    photo, threads = _backdrop(labelled, plane), labelled.threads
    return render.overlay(
        photo, labels[plane], palette, threads, numbered=True, is_steady=is_steady
    )


def selection_overlay(labelled: LabelledImage, mask: Mask, plane: Plane) -> Array:
    """Return one plane of the image as (H, W, 3) uint8, with the mask outlined in magenta."""
    labels = mask[plane].view(np.uint8)
    return render.overlay(_backdrop(labelled, plane), labels, SELECTION_PALETTE, labelled.threads)


def _backdrop(labelled: LabelledImage, plane: Plane) -> Array:
    """Return the RGB picture to draw an overlay on: the image, in grey if it has many bands."""
    photo = labelled.photo(1, plane)
    if labelled.display.projection is None:
        return photo
    # False colours would drown the tints.
    return as_rgb(photo.mean(axis=-1, keepdims=True, dtype=np.float32).astype(np.uint8))


def figure_content(
    labelled: LabelledImage, title: str, features: FeaturePlot | None, pixels: Pixels | None = None
) -> FigureContent:
    """Return what the figure and the window show. The pictures may be of other `pixels`."""
    pixels = pixels or labelled.image.whole("a figure")
    shown = labelled if pixels is labelled.image else replace(labelled, image=pixels)
    step = pixels.grid.step_for(_FIGURE_SIDE)
    return FigureContent(
        title=title,
        grid=pixels.grid,
        step=step,
        is_upside_down=pixels.geometry.is_y_up,
        photo=partial(shown.photo, step),
        frames=partial(shown.frame_maker, step),
        palette=labelled.palette,
        legend=labelled.legend,
        classes=labelled.classes,
        curve=labelled.history.curve if labelled.n_frames > 1 else None,
        features=features,
    )


def preview(labelled: LabelledImage, steps: Sequence[int] = ()) -> Array:
    """Return an (H, W, 3) uint8 sheet of the image, its labels and their legend.

    If the image was subsampled at `steps`, captions count in the whole.
    """
    from segment.plot.sheet import with_legend

    sheet = side_by_side(labelled, labelled.labels, labelled.palette, "labels", steps)
    return with_legend(sheet, labelled.legend, labelled.palette)


def side_by_side(
    labelled: LabelledImage, labels: Array, palette: Array, name: str, steps: Sequence[int] = ()
) -> Array:
    """Return an RGB sheet of the image beside `labels`, or of a stack's sections above theirs."""
    from segment.plot.sheet import Thumbnail, contact_sheet

    pixels = labelled.image.whole("a preview")
    photos, maps, grid = [], [], pixels.grid
    for caption, index in _sections(grid, steps or (1,) * len(grid.axes)):
        kept = [axis for axis, part in enumerate(index) if isinstance(part, slice)]
        spacing = grid.spacing[kept[0]], grid.spacing[kept[1]]
        rows = _upright_rows(pixels, grid.axes[kept[0]])
        photo = labelled.display.photo(pixels, index)[rows]
        photos.append(Thumbnail(caption, photo, spacing=spacing))
        maps.append(Thumbnail(name, render.fill(labels[index][rows], palette), spacing=spacing))
    return contact_sheet(photos + maps, len(photos) if grid.is_stack else 2)


def candidates_sheet(labelled: LabelledImage) -> Array:
    """Return an RGB sheet of the image, and of each candidate that the result was chosen from."""
    from segment.plot.sheet import Thumbnail, contact_sheet, with_scores

    pixels = labelled.image.whole("a preview")
    step, plane = pixels.grid.step_for(_CANDIDATE_SIDE), pixels.grid.middle
    photo, view = labelled.photo(step, plane), pixels.grid.view(step, plane)
    spacing, rows = (pixels.grid.spacing[-2], pixels.grid.spacing[-1]), _upright_rows(pixels)
    thumbnails = [Thumbnail("original", photo[rows], spacing=spacing)]
    candidates = labelled.history.candidates
    for each in candidates:
        picture = each.picture(pixels, view).reshape(photo.shape)[rows]
        centers = each.centers(pixels) if each.centers else None
        thumbnails.append(
            Thumbnail(each.caption, picture, each.is_chosen, spacing, each.curve, centers)
        )
    sheet = contact_sheet(thumbnails)
    for chosen in candidates:
        if chosen.is_chosen and chosen.score:
            scores = dict(each.score for each in candidates if each.score)
            return with_scores(sheet, scores, chosen.score[0])
    return sheet


def _upright_rows(pixels: Pixels, axis: str = "y") -> slice:
    """Return the order in which to show rows along `axis`. In a scan, z runs upwards."""
    is_up = pixels.geometry.nifti if axis == "z" else pixels.geometry.is_y_up
    return slice(None, None, -1 if is_up else 1)


def _sections(grid: Grid, steps: Sequence[int]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield the caption and index of each 2-D section that a preview shows.

    A volume has three orthogonal sections through its middle. A time series or a thin stack has its
    first, middle and last plane.
    """
    if not grid.is_stack:
        yield "image", (slice(None, None, grid.step_for(_PREVIEW_SIDE)),) * 2
        return
    whole = slice(None)
    time = grid.middle[:-1]
    when = "".join(f", t = {t * steps[0]}" for t in time)
    depth, *sides = np.multiply(grid.shape[-3:], grid.spacing[-3:])
    if "z" not in grid.axes or depth < _MIN_DEPTH * max(sides):
        for place in dict.fromkeys(np.linspace(0, grid.shape[-3] - 1, 3).round().astype(int)):
            yield f"{grid.axes[-3]} = {place * steps[-3]}{when}", (*time, place, whole, whole)
        return
    for axis, length in enumerate(grid.shape[-3:]):
        index = *time, *[whole] * axis, length // 2, *[whole] * (2 - axis)
        yield f"{'zyx'[axis]} = {length // 2 * steps[axis - 3]}{when}", index
