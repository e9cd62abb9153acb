"""Pictures side by side, with captions."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "sample_images"
GAP, CAPTION = 10, 30


def side_by_side(name, panels, height=300):
    pictures = [Image.fromarray(panel) for panel in panels.values()]
    sizes = [(round(picture.width * height / picture.height), height) for picture in pictures]
    sheet = Image.new(
        "RGB", (sum(width + GAP for width, _ in sizes) - GAP, height + CAPTION), "white"
    )
    left = 0
    for caption, picture, size in zip(panels, pictures, sizes, strict=True):
        sheet.paste(picture.resize(size, Image.LANCZOS), (left, 0))
        ImageDraw.Draw(sheet).text(
            (left + 2, height + 6), caption, "#333", ImageFont.load_default(15)
        )
        left += size[0] + GAP
    sheet.save(HERE / name, quality=90, subsampling=0)


def on_checks(rgb, alpha):
    checks = (np.indices(alpha.shape) // (len(alpha) // 25)).sum(axis=0) % 2
    share = alpha[..., None] / alpha.max()
    return np.uint8(rgb * share + (225 + 30 * checks[..., None]) * (1 - share))
