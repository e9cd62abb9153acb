import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from segment import segment_image
from segment.view.viewer import Viewer


@pytest.fixture
def shown(photo):
    result = segment_image(photo, 4, max_iter=3)
    return result, Viewer(
        result.figure_content(r"$\broken{$.jpg"), FigureCanvasAgg(Figure()).figure
    )


def press(viewer, *keys):
    for key in keys:
        canvas = viewer.figure.canvas
        canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, key))
    return viewer.number


def test_keys_and_the_slider_step_through_the_frames(shown):
    result, viewer = shown
    assert [press(viewer, key) for key in ("right", "left", "home", "left", "end")] == [
        3,
        2,
        0,
        0,
        3,
    ]
    viewer.slider.set_val(1)
    picture = viewer.figure.axes[1].images[0].get_array()[..., :3]
    assert np.array_equal(picture, result.palette[list(result.frames())[1]])


def test_play_runs_from_the_start_and_stops_at_the_end(shown):
    _, viewer = shown
    assert (press(viewer, " "), viewer.button.label.get_text()) == (0, "Pause")
    for _ in range(3):
        viewer._advance()
    assert (viewer.number, viewer.is_playing) == (3, False)


def test_a_file_name_is_drawn_as_text(shown):
    _, viewer = shown
    viewer.figure.canvas.draw()
    assert viewer.figure.axes[0].get_title() == r"$\broken{$.jpg"


def test_a_stack_has_a_slider_for_each_of_time_and_slice():
    series = np.random.default_rng(0).integers(0, 256, (3, 5, 20, 30), np.uint8)
    result = segment_image(series, 3, channel_axis=None, max_iter=2)
    viewer = Viewer(result.figure_content(), FigureCanvasAgg(Figure()).figure)
    assert viewer.plane == (1, 2)
    press(viewer, "up", "up", "up", "down", "home")
    viewer.plane_sliders[0].set_val(0)
    photo, labels = (axes.images[0].get_array()[..., :3] for axes in viewer.figure.axes[:2])
    assert np.array_equal(photo[..., 0], series[0, 3])
    assert np.array_equal(labels, result.palette[next(result.frames())[0, 3]])
