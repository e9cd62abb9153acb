"""Redraw the manual's pictures from the sample images. It needs the test extra."""

import shutil
from tempfile import TemporaryDirectory

import draw_cutouts
import draw_lesson
import draw_lighting
import draw_marks
import draw_measuring
import draw_noise_and_texture
import draw_palettes
import draw_semantic
import numpy as np
from panels import HERE, SAMPLES, on_checks, side_by_side
from sklearn.datasets import load_breast_cancer

import segment
from segment.cli.main import main
from segment.image.rgb import as_rgb


def draw_overview():
    portrait = SAMPLES / "astronaut.png"
    cup = segment.cut_out(SAMPLES / "coffee.png", draw_cutouts.BOX, keep=draw_cutouts.KEEP)
    page = segment.segment_image(SAMPLES / "handwriting.png", 2, flatten=True)
    panels = {
        "segment -k 6": segment.segment_image(portrait, 6).render("mean"),
        "segment regions": segment.segment_regions(portrait).render("overlay"),
        "segment cut": on_checks(cup.rgba[..., :3], cup.alpha)[:, 60:500],
        "--objects": draw_measuring.counted_coins(),
        "--flatten": np.vstack([page.photo(), as_rgb(~page.select(1)[..., None] * np.uint8(255))])[
            :, :344
        ],
    }
    side_by_side("overview.jpg", panels, 340)


def draw_images():
    overlays = {
        "segment regions": segment.segment_regions(SAMPLES / "coffee.png"),
        "segment regions --superpixels 40": segment.superpixels(SAMPLES / "ihc.png", 40),
        "segment -k 4": segment.segment_image(SAMPLES / "retina.jpg", 4),
    }
    panels = {caption: result.render("overlay") for caption, result in overlays.items()}
    side_by_side("overlays.jpg", panels, 400)

    result = segment.segment_image(SAMPLES / "ihc.png", find="brown")
    side_by_side(
        "stain.jpg",
        {
            "ihc.png": result.photo(),
            "cutout.png": on_checks(result.photo(), result.select("brown")),
        },
    )

    result = segment.segment_image(SAMPLES / "retina.jpg", 2)
    kept = result.select((0, 0), invert=True, largest=True, fill_holes=True)
    side_by_side(
        "cutout.jpg", {"retina.jpg": result.photo(), "cutout.png": on_checks(result.photo(), kept)}
    )

    inks = "#1d1a31,#d1495b,#edae49,#00798c,#fdf6e3"
    result = segment.segment_image(
        SAMPLES / "astronaut.png", colors=inks, max_iter=0, color_space="lab", min_size=20
    )
    side_by_side("poster.jpg", {"astronaut.png": result.photo(), "mean.png": result.render("mean")})


def draw_study():
    table = load_breast_cancer(as_frame=True).frame
    table["target"] = table["target"].map({0: "M", 1: "B"})
    flags = "-k 2 --classes target --standardize --init stratified --n-init 1000 --tol 0 --figure"
    with TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/wdbc.csv", index=False)
        main(["table", f"{folder}/wdbc.csv", *flags.split(), "-o", folder])
        shutil.copy(f"{folder}/wdbc/figure.png", HERE / "study.png")


if __name__ == "__main__":
    draw_overview()
    draw_images()
    draw_lesson.draw()
    draw_palettes.draw()
    draw_study()
    for page in (
        draw_cutouts,
        draw_lighting,
        draw_marks,
        draw_measuring,
        draw_noise_and_texture,
        draw_semantic,
    ):
        page.draw()
