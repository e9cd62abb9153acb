"""Redraw the pictures of docs/lesson.md, and the window in docs/pictures.md."""

import re
import shlex
import shutil
from tempfile import TemporaryDirectory
from unittest.mock import patch

from panels import HERE, SAMPLES, side_by_side

import segment
from segment.cli.main import main
from segment.plot.canvas import off_screen
from segment.plot.viewer import Viewer, window_size

PORTRAIT, CUP = SAMPLES / "astronaut.png", SAMPLES / "coffee.png"


def draw_iterations():
    """Animate the lesson's first command."""
    lesson = (HERE.parent / "lesson.md").read_text("utf-8")
    flags = shlex.split(re.search(r"\$ segment \S+ (.*) --show", lesson)[1])
    with TemporaryDirectory() as folder:
        main([str(PORTRAIT), *flags, "--figure", "--gif", "--fps", "1.25", "-o", folder])
        shutil.copy(f"{folder}/astronaut/figure.gif", HERE / "iterations.gif")


def draw_minima():
    panels = {}
    for seed in 0, 6:
        result = segment.segment_image(PORTRAIT, 4, init="random", n_init=1, rng=seed)
        panels[f"--seed {seed}: inertia {result.inertia:,.0f}"] = result.render("mean")
    side_by_side("minima.jpg", panels)


def draw_features():
    panels = {
        f"--features {letters}": segment.segment_image(CUP, 8, features=letters, position_weight=2)
        for letters in ("xy", "rgbxy", "rgb")
    }
    side_by_side("features.jpg", {name: each.render("mean") for name, each in panels.items()}, 260)


def draw_window():
    def photograph(content, view, fps, refitter):
        with off_screen(window_size(content, refitter)) as figure:
            viewer = Viewer(content, figure, view, fps, refitter)
            points = (40, 40), (150, 290), (60, 260), (250, 130), (330, 290), (120, 520)
            viewer.refit(refitter.settings._replace(n_clusters=len(points), points=points))
            viewer.sliders[""].set_val(7)
            figure.savefig(HERE / "window.jpg", pil_kwargs={"quality": 88, "subsampling": 0})

    with patch("segment.plot.viewer.show", photograph):
        segment.segment_image(CUP, position_weight=0.75).show(CUP.name, view="mean")


def draw():
    draw_iterations()
    draw_minima()
    draw_features()
    draw_window()


if __name__ == "__main__":
    draw()
