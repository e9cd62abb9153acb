"""Redraw the manual's pictures from the sample images. It needs the sklearn extra."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_breast_cancer

import segment
from segment.cli.main import main

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "sample_images"
GAP, CAPTION = 10, 30
SEED = 2161  # For its label colours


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


def on_checks(result, mask):
    checks = (np.indices(mask.shape) // (len(mask) // 25)).sum(axis=0) % 2
    return np.where(mask[..., None], result.photo(), np.uint8(225 + 30 * checks)[..., None])


def cut_out(name):
    result = segment.segment_image(SAMPLES / name, 2)
    return result.photo(), on_checks(
        result, result.select((0, 0), invert=True, largest=True, fill_holes=True)
    )


def draw_images():
    result = segment.segment_image(SAMPLES / "astronaut.png", 6, rng=SEED)
    overview = {
        "photo": result.photo(),
        "segment -k 6: mean.png": result.render("mean"),
        "segment -k 6: labels.png": result.render(),
        "segment regions: overlay.png": segment.segment_regions(SAMPLES / "astronaut.png").render(
            "overlay"
        ),
    }
    side_by_side("overview.jpg", overview, 360)

    overlays = {
        "segment regions": segment.segment_regions(SAMPLES / "coffee.png"),
        "segment regions --superpixels 40": segment.superpixels(SAMPLES / "ihc.png", 40),
        "segment -k 4": segment.segment_image(SAMPLES / "retina.jpg", 4),
    }
    panels = {caption: result.render("overlay") for caption, result in overlays.items()}
    side_by_side("overlays.jpg", panels, 400)

    result = segment.segment_image(SAMPLES / "ihc.png", 2, color_space="lab", features="ab")
    side_by_side(
        "stain.jpg",
        {"ihc.png": result.photo(), "cutout.png": on_checks(result, result.select("brown"))},
    )

    captions = "retina.jpg", "cutout.png", "coffee.png", "cutout.png, with part of the table"
    side_by_side(
        "cutout.jpg",
        dict(zip(captions, cut_out("retina.jpg") + cut_out("coffee.png"), strict=True)),
    )

    inks = "#1d1a31,#d1495b,#edae49,#00798c,#fdf6e3"
    result = segment.segment_image(
        SAMPLES / "astronaut.png", colors=inks, max_iter=0, color_space="lab", min_size=20
    )
    side_by_side("poster.jpg", {"astronaut.png": result.photo(), "mean.png": result.render("mean")})


def draw_iterations():
    """From a poor start, so that the centres have far to go."""
    flags = f"-k 6 --init first --tol 0.001 --seed {SEED} --figure --gif"
    with TemporaryDirectory() as folder:
        main([str(SAMPLES / "astronaut.png"), *flags.split(), "-o", folder])
        shutil.copy(f"{folder}/astronaut/figure.gif", HERE / "iterations.gif")


def draw_study():
    table = load_breast_cancer(as_frame=True).frame
    table["target"] = table["target"].map({0: "M", 1: "B"})
    flags = "-k 2 --classes target --standardize --init stratified --n-init 1000 --tol 0 --figure"
    with TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/wdbc.csv", index=False)
        main(["table", f"{folder}/wdbc.csv", *flags.split(), "-o", folder])
        shutil.copy(f"{folder}/wdbc/figure.png", HERE / "study.png")


if __name__ == "__main__":
    draw_images()
    draw_iterations()
    draw_study()
