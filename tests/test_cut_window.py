"""The window of a cut-out, driven by made-up mouse and key events."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseButton, MouseEvent, ResizeEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from segment import SegmentError, cut_out
from segment.cutout.cutter import Cutter
from segment.plot import cut_window

PHOTO = np.full((100, 200, 3), (30, 170, 70), np.uint8)
PHOTO[30:70, 20:70] = PHOTO[30:70, 130:180] = 200, 40, 60
LEFT, RIGHT = (50, 45), (50, 155)  # The middles of the two squares, as row and column


class User:
    def __init__(self, draw, size):
        self.canvas = FigureCanvasAgg(Figure(size))
        self.window = draw(self.canvas.figure)

    def on_screen(self, x, y, panel):
        view, (left, bottom) = self.window.view, self.window.panels[panel].corner
        x, y = ((x, y) - view.origin) * view.scale
        return left + x, bottom + view.size[1] - y

    def drag(self, *places, button=MouseButton.LEFT, panel=0):
        names = "button_press", *["motion_notify"] * len(places), "button_release"
        for name, place in zip(names, [places[0], *places, places[-1]], strict=True):
            self.send(MouseEvent, f"{name}_event", *self.on_screen(*place, panel), button)

    def click(self, name):
        buttons = self.window.buttons
        (box,) = [button.box for label, button in buttons.by_name.items() if name in label]
        place = buttons.axes.transData.transform((box.left + 9, box.top + 9))
        for event in "button_press_event", "button_release_event":
            self.send(MouseEvent, event, *place, MouseButton.LEFT)

    def scroll(self, place, steps):
        self.send(MouseEvent, "scroll_event", *self.on_screen(*place, 0), None, None, steps)

    def kept(self):
        return self.window.editor.pictures()[0][..., 3] >= 128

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
        monkeypatch.setattr(Cutter, "cut", None)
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


@pytest.mark.parametrize("box", [None, (70, 10, 420, 395)])
def test_a_stroke_changes_the_shown_cut_only_its_own_way(acting, coffee, box):
    def script(user):
        user.press("p")
        rng = np.random.default_rng(0)
        for button in [MouseButton.LEFT, MouseButton.RIGHT] * 4:
            before, start = user.kept(), rng.uniform(30, [560, 360])
            user.drag(start, start + rng.uniform(-25, 25, 2), button=button)
            after, is_keep = user.kept(), button == MouseButton.LEFT
            assert after[int(start[1]), int(start[0])] == is_keep
            against = before & ~after if is_keep else after & ~before
            assert not ndimage.binary_erosion(against, iterations=2).any()  # The edge may shift.
        shown.append(after)

    shown = []
    acting(script)
    assert np.array_equal(cut_out(coffee, box).show().mask, shown[0])


def test_a_short_stroke_adds_a_whole_arm(acting):
    photo = PHOTO.copy()
    photo[45:55, 70:100] = 40, 40, 200

    def script(user):
        user.drag((76, 50), (92, 50))

    acting(script)
    body, arm = (photo[..., 0] == 200) & (np.arange(200) < 99), photo[..., 2] == 200
    assert np.array_equal(cut_out(photo, (10, 20, 70, 80)).show().mask, body | arm)


def test_zooming_keeps_the_place_under_the_mouse_and_makes_the_brush_finer(acting):
    def width_of_a_dab(user):
        user.drag((100.5, 50.5))
        dab = user.window.editor.pictures()[1] > 0
        assert np.allclose(ndimage.center_of_mass(dab), (50, 100), atol=1)
        user.press("u")
        return dab.any(axis=0).sum()

    def script(user):
        user.click("Paint")
        for _ in range(3):
            user.press("]")
            user.click("Thicker")
        wide, place = width_of_a_dab(user), user.on_screen(100.5, 50.5, 0)
        user.scroll((100.5, 50.5), 4)
        assert np.allclose(user.on_screen(100.5, 50.5, 0), place, atol=6)
        assert width_of_a_dab(user) == pytest.approx(wide / 4, abs=1)
        origin = user.window.view.origin
        user.drag((110, 50), (100, 50), button=MouseButton.MIDDLE)
        assert user.window.view.origin[0] > origin[0] + 5
        user.press("f")
        assert width_of_a_dab(user) == wide
        user.press("[")
        assert width_of_a_dab(user) < wide

    acting(script)
    cut_out(PHOTO).show()


def test_a_folder_is_finished_photo_by_photo(run, acting):
    def kept(name):
        alpha = np.asarray(Image.open(f"outputs/shop-cutouts/{name}.png"))[..., 3]
        return [alpha[LEFT] > 0, alpha[RIGHT] > 0]

    def script(user):
        user.drag((30, 40), (60, 60), button=MouseButton.RIGHT)
        user.press("right")
        assert user.window.heading.get_text().startswith("3 of 4")
        assert "Skipped" in user.window.status.get_text()
        assert user.sees_red() == [True, True]
        user.click("Previous")
        assert user.sees_red() == [False, True]
        for _ in range(3):
            user.click("Next")
        assert user.window.status.get_text() == "This is the last photo."
        user.drag((140, 40), (170, 60), button=MouseButton.RIGHT)

    def next_day(user):
        assert user.sees_red() == [False, True]

    Path("shop").mkdir()
    for name in "acd":
        Image.fromarray(PHOTO).save(f"shop/{name}.png")
    Path("shop/b.png").write_text("damaged")
    for act, flags in (script, ()), (next_day, ("--resume",)):
        acting(act)
        assert "b.png" in run("cut", "shop", "--show", "--jobs", 1, *flags).error
        assert list(map(kept, "acd")) == [[False, True], [True, True], [True, False]]
        assert Path("outputs/selected.csv").read_text().count(",2000,") == 2


def test_the_window_stays_on_a_photo_that_cannot_be_saved(run, acting):
    def script(user):
        user.drag((30, 40), (60, 60), button=MouseButton.RIGHT)
        Path("outputs/a-cut").mkdir(parents=True)
        Path("outputs/a-cut/cutout.png").write_text("mine")
        user.press("right")
        assert user.window.status.get_text().startswith("Not saved")
        assert user.sees_red() == [False, True]
        Path("outputs/a-cut/cutout.png").unlink()

    for name in "ab":
        Image.fromarray(PHOTO).save(f"{name}.png")
    acting(script)
    assert "kept 2,000" in run("cut", "a.png", "b.png", "--show", "--jobs", 1).out
