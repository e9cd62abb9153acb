"""Generated product photos: objects with holes and thin or pale parts, on plain backdrops."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from benchmarks.cutout_objects import Case, measured_cases
from benchmarks.harness import row, table
from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft, rgba_of
from segment.cutout.hints import Hints

_OVERSAMPLING = 2
_UNITS = 100  # Objects are drawn in a square of this side.


class Sketch:
    """An object, drawn part by part. A part in the colour None is cut away."""

    def __init__(self, side: int) -> None:
        self._image = Image.new("RGBA", (side * _OVERSAMPLING,) * 2)
        self._pen, self._zoom = ImageDraw.Draw(self._image), side * _OVERSAMPLING / _UNITS

    def oval(self, color, *box):
        self._pen.ellipse(self._scaled(box), self._ink(color))

    def block(self, color, *box, radius=2):
        self._pen.rounded_rectangle(self._scaled(box), radius * self._zoom, self._ink(color))

    def line(self, color, width, *points):
        self._pen.line(self._scaled(points), self._ink(color), round(width * self._zoom), "curve")

    def text(self, color, words, *place):
        font = ImageFont.load_default(6 * self._zoom)
        self._pen.text(self._scaled(place), words, self._ink(color), font, "mm")

    def layer(self, angle: float) -> np.ndarray:
        turned = self._image.convert("RGBa").rotate(angle, Image.Resampling.BILINEAR)
        return np.asarray(turned.reduce(_OVERSAMPLING), float)

    def _scaled(self, numbers):
        return [number * self._zoom for number in numbers]

    def _ink(self, color):
        return (0, 0, 0, 0) if color is None else (*np.clip(color, 0, 255).astype(int), 255)


def _mug(sketch, color, pale):
    sketch.oval(color, 55, 30, 92, 72)
    sketch.oval(None, 62, 37, 85, 65)
    sketch.block(color, 14, 20, 66, 82, radius=6)
    sketch.oval(0.8 * color, 16, 21, 64, 30)


def _pale_mug(sketch, color, pale):
    _mug(sketch, pale, pale)


def _sunglasses(sketch, color, pale):
    for left, end in (10, 30), (54, 92):
        sketch.oval(color, left, 48, left + 36, 76)
        sketch.oval(0.3 * color, left + 2, 50, left + 34, 74)
        sketch.line(color, 0.7, left + 2 + 32 * (left > 50), 58, end, 22, end - 8, 26)
    sketch.line(color, 1.5, 44, 58, 50, 55, 56, 58)


def _jar(sketch, color, pale):
    sketch.block(0.9 * pale, 24, 22, 76, 90, radius=8)
    sketch.block(pale, 25, 23, 75, 89, radius=7)
    sketch.block(color, 28, 12, 72, 24)


def _chair(sketch, color, pale):
    for x in 28, 42, 57, 72:
        sketch.line(color, 1.5, x, 12, x, 55)
    for x in 28, 72:
        sketch.line(color, 2.5, x, 55, x, 90)
    sketch.block(color, 25, 10, 75, 17)
    sketch.block(0.8 * color, 24, 52, 76, 60)


def _bottle(sketch, color, pale):
    sketch.block(color, 44, 8, 56, 40)
    sketch.block(color, 32, 30, 68, 92, radius=8)
    sketch.block((250, 250, 250), 36, 48, 64, 78)
    sketch.text((20, 20, 20), "Olive\noil", 50, 63)


def _wheel(sketch, color, pale):
    sketch.oval(color, 10, 10, 90, 90)
    sketch.oval(None, 15, 15, 85, 85)
    for angle in np.arange(8) * np.pi / 8:
        x, y = 37 * np.cos(angle), 37 * np.sin(angle)
        sketch.line(0.6 * pale, 0.6, 50 - x, 50 - y, 50 + x, 50 + y)


def _earrings(sketch, color, pale):
    for x in 28, 72:
        sketch.oval(color, x - 14, 45, x + 14, 80)
        sketch.oval(None, x - 10, 49, x + 10, 76)
        sketch.line(0.7 * pale, 0.8, x, 46, x, 25, x - 6, 20, x - 9, 28)


def _shoe(sketch, color, pale):
    sketch.block(color, 12, 32, 45, 66, radius=6)
    sketch.oval(color, 20, 46, 90, 72)
    sketch.block(pale, 10, 62, 91, 73, radius=4)
    sketch.line(pale, 2, 30, 60, 42, 44)


def _grater(sketch, color, pale):
    sketch.block(0.7 * pale, 25, 12, 75, 88)
    for x, y in np.ndindex(4, 6):
        sketch.oval(None, 31 + 11 * x, 19 + 11 * y, 36 + 11 * x, 24 + 11 * y)


def _scissors(sketch, color, pale):
    for x in 35, 65:
        sketch.line(0.75 * pale, 4, x, 66, 100 - x, 10)
        sketch.oval(color, x - 12, 62, x + 12, 90)
        sketch.oval(None, x - 8, 66, x + 8, 86)


def _bag(sketch, color, pale):
    sketch.oval(0.5 * color, 30, 10, 70, 75)
    sketch.oval(None, 32, 12, 68, 73)
    sketch.block(color, 16, 42, 84, 88, radius=7)
    sketch.block(pale, 42, 52, 58, 62)


# The method's constants were chosen on the first group, and the second only measures it.
TRIED = {"mug": _mug, "pale mug": _pale_mug, "sunglasses": _sunglasses, "jar": _jar}
TRIED |= {"chair": _chair, "bottle": _bottle, "wheel": _wheel}
HELD_OUT = {
    "scissors": _scissors,
    "bag": _bag,
    "earrings": _earrings,
    "shoe": _shoe,
    "grater": _grater,
}


def _backdrop(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return white, overexposed white, grey or a colour, with a gradient and a vignette."""
    colors = [248] * 3, [268] * 3, [rng.uniform(150, 230)] * 3, rng.uniform(70, 240, 3)
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5
    slopes, vignette = rng.uniform(-0.12, 0.12, 2), rng.choice([0, 0.15, 0.5])
    light = (1 + slopes[0] * y + slopes[1] * x) / (1 + vignette * (x**2 + y**2))
    return light[..., None] * colors[rng.integers(4)]


def _photographed(rng, backdrop: np.ndarray, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a photo and its truth: a premultiplied RGBA layer with its shadow, noise and JPEG."""
    gaps = np.subtract(backdrop.shape[:2], layer.shape[:2])
    before = (gaps * rng.uniform(0.3, 0.7, 2)).astype(int)
    layer = np.pad(layer, [*zip(before, gaps - before, strict=True), (0, 0)])
    cover, side = layer[..., 3] / 255, len(layer)
    shadow = ndimage.shift(cover, side * rng.uniform([0.01, -0.04], 0.04), order=0)
    shadow = ndimage.gaussian_filter(shadow, side * rng.uniform(0.012, 0.035))
    lit = backdrop * (1 - rng.choice([0, 0.2, 0.45]) * shadow[..., None] * [1, 0.98, 0.94])
    photo = lit * (1 - cover[..., None]) + layer[..., :3]
    photo = ndimage.gaussian_filter(photo, rng.uniform(0.3, 0.9), axes=(0, 1))
    photo += rng.normal(0, rng.choice([0.5, 1.5, 3]), photo.shape)
    file = io.BytesIO()
    Image.fromarray(photo.clip(0, 255).round().astype(np.uint8)).save(
        file, "JPEG", quality=int(rng.choice([75, 85, 95]))
    )
    return np.asarray(Image.open(file)), (cover > 0.5) * np.uint8(255)


def product(kind: str, seed: int, height: int = 480) -> Case:
    """Return a photo of one of the drawn objects. The seed picks all that varies."""
    rng = np.random.default_rng([seed, *kind.encode()])
    backdrop = _backdrop(rng, (height, height * 4 // 3))
    color = rng.uniform(20, 200, 3) if rng.random() < 0.7 else np.full(3, rng.uniform(20, 150))
    pale = backdrop[height // 2, height * 2 // 3].clip(0, 255) - rng.uniform(8, 22)
    sketch = Sketch(int(height * rng.uniform(0.65, 0.95)))
    (TRIED | HELD_OUT)[kind](sketch, color, pale)
    layer = sketch.layer(rng.uniform(-15, 15))
    layer[..., :3] *= 1 - 0.1 * np.linspace(-0.7, 1, len(layer))[:, None] ** 2  # Shading
    return Case(f"{kind}-{seed}", *_photographed(rng, backdrop, layer), {"none": {}})


def composites(data: Path) -> Iterator[Case]:
    """Yield the GrabCut and Berkeley objects, each moved onto a plain backdrop."""
    for seed, case in enumerate(measured_cases(data)):
        rng, cover = np.random.default_rng(seed), (case.truth == 255)[..., None]
        (place,) = ndimage.find_objects(cover[..., 0] * 1)
        layer = (np.insert(case.photo, 3, 255, axis=2) * cover)[place]
        backdrop = _backdrop(rng, tuple(int(1.3 * side) + 60 for side in layer.shape[:2]))
        yield Case(case.name, *_photographed(rng, backdrop, layer.astype(float)), {"none": {}})


def _iou(case: Case, general: bool = False) -> float:
    cutter = Cutter(case.photo, None, 1)
    cut = (cutter.coarse_cut if general else cutter.cut)(Hints())
    return case.iou(rgba_of(cutter, Draft(Hints(), cut))[..., 3] >= 128)


def quality(data: Path) -> None:
    table(
        "Cut-outs from a plain backdrop, with no hint",
        "Objects",
        "Photos",
        "IoU",
        "Over 0.9",
        "General method",
    )
    groups = {
        ", ".join(kinds).capitalize(): (product(kind, 100 + n) for kind in kinds for n in range(10))
        for kinds in (TRIED, HELD_OUT)
    }
    for name, cases in (groups | {"GrabCut and Berkeley objects": composites(data)}).items():
        ious, general = np.transpose([(_iou(case), _iou(case, general=True)) for case in cases])
        row(
            name,
            len(ious),
            f"{ious.mean():.3f}",
            np.count_nonzero(ious > 0.9),
            f"{general.mean():.3f}",
        )
