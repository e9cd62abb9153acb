"""How soon the window answers a change, on photos of 12 megapixels.

With a display, the time runs until the real window has been repainted. Without one, it runs until
the pixels are ready in an off-screen canvas.
"""

import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest.mock import patch

from matplotlib import get_backend, pyplot

import segment
from benchmarks.harness import duration, load, photos_in, row, table
from segment.plot.viewer import Viewer

MEGAPIXELS = 12


def changes(folder: Path) -> None:
    walls, cpus = defaultdict(list), defaultdict(list)

    def in_place_of_the_event_loop() -> None:
        figure = pyplot.gcf()
        if figure.canvas.required_interactive_framework:
            figure.show()
        figure.canvas.draw()
        for is_warm in False, True:  # The first round may compile.
            for name, change in _changes(figure.controls):
                wall, cpu = time.perf_counter(), time.process_time()
                change()
                figure.canvas.flush_events()
                if is_warm:
                    walls[name].append(time.perf_counter() - wall)
                    cpus[name].append(time.process_time() - cpu)
        pyplot.close(figure)

    for path in photos_in(folder):
        result = segment.segment_image(load(path, MEGAPIXELS))
        with (
            patch("segment.plot.canvas.has_display", lambda: True),
            patch.object(pyplot, "show", in_place_of_the_event_loop),
        ):
            result.show()
    title = f"The window at {MEGAPIXELS} MP, with the backend {get_backend()}"
    table(title, "Change", "Median", "Slowest", "Median CPU time")
    for name, times in walls.items():
        row(name, duration(median(times)), duration(max(times)), duration(median(cpus[name])))


def _changes(viewer: Viewer):
    """Yield the name and the action of each change. They end at the settings that they began at."""
    slider, buttons = viewer.panel.sliders["n_clusters"], viewer.panel.buttons.by_name
    for name, letters in ("k, by colour", "xyrr"), ("k, with position", "ggxy"):
        for k in 2, 5, 12, 16, 8:
            yield name, lambda k=k: slider.set_val(k - 1)
        for letter in letters:
            yield "A feature", buttons[letter].press
