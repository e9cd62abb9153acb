"""The window of a cut-out, driven by made-up mouse and key events."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseButton, MouseEvent, ResizeEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from segment import SegmentError, cut_out
from segment.cutout.superpixels import SuperpixelGraph
from segment.plot import cut_window

PHOTO = np.full((100, 200, 3), (30, 170, 70), np.uint8)
PHOTO[30:70, 20:70] = PHOTO[30:70, 130:180] = 200, 40, 60
LEFT, RIGHT = (50, 45), (50, 155)  # The middles of the two squares, as row and column


class User:
    def __init__(self, draw, size):
        self.canvas = FigureCanvasAgg(Figure(size))
        self.window = draw(self.canvas.figure)

    def on_screen(self, x, y, panel):
        panel = self.window.panels[panel]
        height, width = panel.picture.shape[:2]
        return panel.corner[0] + x * width / 200, panel.corner[1] + height - y * height / 100

    def drag(self, *places, button=MouseButton.LEFT, panel=0):
        names = "button_press", *["motion_notify"] * len(places), "button_release"
        for name, place in zip(names, [places[0], *places, places[-1]], strict=True):
            self.send(MouseEvent, f"{name}_event", *self.on_screen(*place, panel), button)

    def press(self, key):
        self.send(KeyEvent, "key_press_event", key)

    def send(self, kind, name, *details):
        self.canvas.callbacks.process(name, kind(name, self.canvas, *details))

    def sees_red(self):
        """For each square, whether the cut-out on the screen has it."""
        self.canvas.draw()
        screen = np.asarray(self.canvas.buffer_rgba())[::-1]
        places = (self.on_screen(x, y, 1) for y, x in (LEFT, RIGHT))
        return [screen[int(y), int(x), 1] == 40 for x, y in places]


@pytest.fixture
def acting(monkeypatch):
    def act(script):
        monkeypatch.setattr(cut_window, "to_window", lambda draw, size, _: script(User(draw, size)))

    return act


def test_box_paint_and_undo(acting):
    def script(user):
        user.drag((80, 80), (10, 20))
        assert np.allclose(user.window.editor.box, (10, 20, 80, 80), atol=1)
        assert user.sees_red() == [True, False]
        user.drag((140, 40), (170, 60), panel=1)
        assert user.sees_red() == [True, True]
        user.drag((25, 35), (65, 65), (25, 65), (65, 35), button=MouseButton.RIGHT)
        assert user.sees_red() == [False, True]
        user.canvas.figure.set_size_inches(5, 7)
        user.send(ResizeEvent, "resize_event")
        user.press("ctrl+z")
        assert user.sees_red() == [True, True]
        user.press("u")

    acting(script)
    assert np.array_equal(cut_out(PHOTO).show().mask, (PHOTO[..., 0] > 99) & (np.arange(200) < 99))


def test_a_stroke_does_not_look_at_the_photo_again(acting, monkeypatch):
    def script(user):
        monkeypatch.setattr(SuperpixelGraph, "of", None)
        user.drag((30, 40), (60, 60))
        user.drag((-2, 90), (250, 130), button=MouseButton.RIGHT)
        user.drag((-3, -3), (-2, -2))
        for _ in range(5):
            user.press("u")

    acting(script)
    cut = cut_out(PHOTO, (10, 20, 80, 80))
    assert cut.show() is cut


def test_the_command_saves_on_demand_and_on_closing(run, acting):
    def kept():
        selection = np.asarray(Image.open("outputs/photo-cut/selection.png"))
        return [selection[LEFT] > 0, selection[RIGHT] > 0]

    def script(user):
        assert not Path("outputs/photo-cut").exists()
        user.drag((10, 20), (80, 80))
        user.press("s")
        assert kept() == [True, False]
        user.press("b")
        user.drag((120, 20), (190, 80))

    acting(script)
    Image.fromarray(PHOTO).save("photo.png")
    finished = run("cut", "photo.png", "--show")
    assert finished.out == "kept 2,000 pixels, 10.00%\n", finished.err
    assert kept() == [False, True]


def test_a_failure_to_save_is_shown(acting):
    def refuse(cutout):
        raise SegmentError("the disk is full")

    def script(user):
        user.press("s")
        assert user.window.status.get_text() == "Not saved: the disk is full"

    acting(script)
    cut_out(PHOTO).show(on_save=refuse)
