"""Generated artwork whose inks are known, and photos with a planted accent."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.color import deltaE_ciede2000, hsv2rgb, rgb2lab

_OVERSAMPLING = 4


class Artwork(NamedTuple):
    image: Image.Image
    inks: np.ndarray  # (n, 3)
    ids: np.ndarray  # The row of `inks` at each pixel of the oversampled drawing


def differences(these, those):
    """The (n, m) CIEDE2000 differences between two lists of 8-bit colours."""
    these, those = (rgb2lab(np.asarray(colors, float) / 255) for colors in (these, those))
    return deltaE_ciede2000(*np.broadcast_arrays(these[:, None], those[None]))


def _inks(rng, count, gap):
    """Colours as designers pick them: often white, black, a grey or a tint among them."""
    inks = [np.full(3, 255)] if rng.random() < 0.6 else []
    while len(inks) < count:
        kind, ink = rng.random(), rng.integers(0, 256, 3)
        if kind < 0.2:
            ink = np.full(3, rng.choice([0, 20, 60, 128, 200]))
        elif kind < 0.35 and len(inks) > 1:
            ink = (inks[0] + inks[-1]) // 2
        if not inks or differences([ink], inks).min() > gap:
            inks.append(ink)
    return np.array(inks)


def _text(pen, place, size, ink):
    pen.text(tuple(place), "Harbour lights & Co", ink, ImageFont.load_default(size))


def _logo(pen, rng, size, count):
    for ink in range(1, count):
        x, y = rng.uniform(0.15, 0.85, 2) * size
        radius = min(size) * rng.uniform(0.25, 0.35) * 0.75**ink
        if ink % 3 == 2:
            _text(pen, (size[0] * 0.05, y * 0.8), size[0] / 9, ink)
        elif rng.random() < 0.5:
            pen.circle((x, y), radius, ink)
        else:
            pen.regular_polygon((x, y, radius), int(rng.integers(3, 7)), rng.uniform(0, 90), ink)


def _strokes(pen, rng, size, count):
    """Each ink is only a line or small text, two or three pixels wide."""
    for ink in range(1, count):
        x = np.linspace(0, size[0], 60)
        y = size[1] * (ink / count + 0.1 * np.sin(x / size[0] * rng.uniform(3, 12)))
        if ink % 2:
            width = round(_OVERSAMPLING * rng.uniform(2, 3))
            pen.line(np.column_stack([x, y]).ravel().tolist(), ink, width, "curve")
        else:
            _text(pen, (x[3], y[0]), 26 * _OVERSAMPLING, ink)


def _cartoon(pen, rng, size, count):
    """Overlapping shapes, with the last ink as their outline."""
    for ink in [*range(1, count - 1)] * 2:
        place, radius = rng.uniform(0.1, 0.9, 2) * size, min(size) * rng.uniform(0.08, 0.2)
        pen.circle(tuple(place), radius, ink, count - 1, int(rng.integers(6, 16)))


def _chart(pen, rng, size, count):
    """A pie and bars, with small labels in the last ink."""
    angles = np.sort(rng.uniform(0, 360, count - 2)).tolist()
    for ink, start in enumerate(angles, 1):
        box = np.array([0.05, 0.05, 0.55, 0.55]) * min(size)
        pen.pieslice(box.tolist(), start, angles[ink % len(angles)], ink)
        left, top = size[0] * (0.5 + 0.5 * ink / count), size[1] * rng.uniform(0.1, 0.7)
        pen.rectangle((left, top, left + size[0] * 0.3 / count, size[1] * 0.8), ink)
    _text(pen, (size[0] * 0.05, size[1] * 0.85), max(size[1] / 16, 18 * _OVERSAMPLING), count - 1)


def _card(pen, rng, size, count):
    """A disc of each ink, beside fine print in the same ink."""
    for ink in range(1, count):
        y = size[1] * ink / count
        pen.circle((size[0] * 0.15, y), size[1] * 0.4 / count, ink)
        _text(pen, (size[0] * 0.35, y), rng.uniform(10, 18) * _OVERSAMPLING, ink)


KINDS = {"logo": _logo, "card": _card, "strokes": _strokes, "cartoon": _cartoon, "chart": _chart}


def artwork(seed, kind="logo", quality=None, gap=12, width=None, oversampling=_OVERSAMPLING):
    """A drawing with 2 to 8 inks at least `gap` apart, anti-aliased and perhaps saved as JPEG."""
    rng = np.random.default_rng(seed)
    width = width or int(rng.choice([200, 320, 500, 800]))
    size = np.array([width, width * 3 // 4])
    count = int(rng.integers(2, 7) if kind in ("logo", "strokes") else rng.integers(4, 9))
    inks, drawing = _inks(rng, count, gap), Image.new("L", tuple(size * oversampling))
    pen = ImageDraw.Draw(drawing)
    pen.fontmode = "1"
    KINDS[kind](pen, rng, size * oversampling, count)
    ids = np.asarray(drawing)
    shown = np.flatnonzero(np.array(drawing.histogram()) > 0)
    drawing.putpalette(inks.astype(np.uint8).tobytes())
    smoothing = rng.choice([Image.BOX, Image.LANCZOS, Image.BICUBIC])
    image = drawing.convert("RGB").resize(tuple(size), smoothing)
    ids = np.searchsorted(shown, np.arange(count)).astype(np.uint8)[ids]
    return Artwork(as_jpeg(image, quality) if quality else image, inks[shown], ids)


def as_jpeg(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def with_accent(photo, seed):
    """The photo with a shaded disc over 0.1% to 1% of it, in a vivid colour that it lacks."""
    rng, (height, width) = np.random.default_rng(seed), photo.shape[:2]
    some = photo.reshape(-1, 3)[rng.integers(height * width, size=1000)]
    vivid = 255 * hsv2rgb(rng.uniform((0, 0.7, 0.7), 1, (8, 3)))
    is_new = np.quantile(differences(vivid, some), 0.002, axis=1)
    accent = vivid[np.argmax(np.minimum(is_new, 20))]
    radius = np.sqrt(10 ** rng.uniform(-3, -2) * height * width / np.pi)
    y, x = np.ogrid[:height, :width]
    y, x = y - rng.uniform(0.2, 0.8) * height, x - rng.uniform(0.2, 0.8) * width
    cover = np.clip(radius + 0.5 - np.hypot(y, x), 0, 1)[..., None]
    paint = accent * (1 + 0.12 * y / radius)[..., None] + rng.normal(0, 3, photo.shape)
    mixed = (photo * (1 - cover) + paint * cover).clip(0, 255).astype(np.uint8)
    return as_jpeg(Image.fromarray(mixed), 90), accent
