"""`segment.palette` against Pillow's median cut, colorthief and Material's quantiser."""

import io
from functools import partial
from pathlib import Path

import numpy as np
from colorthief import ColorThief
from materialyoucolor.quantize import QuantizeCelebi
from materialyoucolor.score.score import Score, ScoreOptions
from PIL import Image

import segment
from benchmarks.artwork import KINDS, artwork, as_jpeg, differences, with_accent
from benchmarks.harness import duration, load, photos_in, row, seconds, table, times, warm_seconds

INK_MISSED, ACCENT_MISSED = 5, 10  # The CIEDE2000 difference to the nearest swatch
N_DRAWINGS, FIRST_SEED, QUALITIES, N_SWATCHES = 20, 5000, (None, 90, 60), 6
MATERIAL_SIDE = 128  # A theme picker shrinks a picture to this, and takes 128 colours.


def _ours(image, count):
    return segment.palette(image, count).legend.colors


def _pillow(image, count):
    return np.reshape(image.quantize(count, Image.Quantize.MEDIANCUT).getpalette(), (-1, 3))[:count]


def _colorthief(image, count):
    """It leaves out white, so that is added."""
    file = io.BytesIO()
    image.crop((0, 0, 1, 1)).save(file, "PNG")
    thief = ColorThief(file)
    thief.image = image  # So that, like the others, it does not have to decode
    return [*thief.get_palette(count), (255, 255, 255)]


def _unpacked(argb):
    return np.array(list(argb))[:, None] >> [16, 8, 0] & 255


def _material(image, count):
    return _unpacked(QuantizeCelebi(np.asarray(image).reshape(-1, 3).tolist(), count))


def _material_theme(image, count):
    pixels = np.asarray(image.resize((MATERIAL_SIDE,) * 2)).reshape(-1, 3).tolist()
    return _unpacked(Score.score(QuantizeCelebi(pixels, 128), ScoreOptions(count, filter=False)))


METHODS = {
    "`segment.palette`": _ours,
    "Pillow's median cut": _pillow,
    "colorthief": _colorthief,
    "Material's quantiser": _material,
    "Material, shrunk and scored": _material_theme,
}


def _missed(method, cases, limit):
    """The share of the true colours that no swatch is near."""
    gaps = [differences(truth, method(image, count)).min(axis=1) for image, truth, count in cases]
    return f"{np.mean(np.concatenate(gaps) > limit):.1%}"


def quality(bsds: Path) -> None:
    drawings = [
        [artwork(FIRST_SEED + N_DRAWINGS * number + seed, kind)[:2] for seed in range(N_DRAWINGS)]
        for number, kind in enumerate(KINDS)
    ]

    def saved(drawings, quality):
        return [(as_jpeg(it, quality) if quality else it, inks, len(inks)) for it, inks in drawings]

    everything = [drawing for kind in drawings for drawing in kind]
    sets = [saved(everything, quality) for quality in QUALITIES]
    photos = enumerate(photos_in(bsds / "images/val"), FIRST_SEED)
    planted = (with_accent(load(path), seed) for seed, path in photos)
    accents = [(image, [accent], N_SWATCHES) for image, accent in planted]
    formats = [f"JPEG {quality}" if quality else "PNG" for quality in QUALITIES]
    table("Missed", "Method", *(f"Inks, {name}" for name in formats), "Accents")
    for name, method in METHODS.items():
        inks = (_missed(method, cases, INK_MISSED) for cases in sets)
        row(name, *inks, _missed(method, accents, ACCENT_MISSED))

    table("The true number of inks, with no k", "Artwork", *formats)
    for kind, own in zip(KINDS, drawings, strict=True):
        cases = (saved(own, quality) for quality in QUALITIES)
        row(kind, *(sum(len(_ours(it, None)) == n for it, _, n in some) for some in cases))


def speed(photos: Path) -> None:
    images = {
        "Photo": Image.fromarray(load(photos_in(photos)[0], 12)),
        "Artwork": artwork(FIRST_SEED, "chart", width=4000, oversampling=2).image,
    }
    table(
        "A palette of 12 MP",
        "Method",
        *(f"{name}{end}" for name in images for end in ("", ": lead")),
    )
    ours = [warm_seconds(partial(_ours, image, N_SWATCHES)) for image in images.values()]
    for name, method in METHODS.items():
        own = (seconds(partial(method, image, N_SWATCHES)) for image in images.values())
        pairs = zip(ours if method is _ours else own, ours, strict=True)
        row(name, *(cell for time, our in pairs for cell in (duration(time), times(time / our))))
