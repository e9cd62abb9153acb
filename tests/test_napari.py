"""The plug-in, driven in a real napari. This skips without the `napari` extra or a screen."""

import os
import sys
import threading
import time
from importlib.util import find_spec

import numpy as np
import pytest

import segment
from segment.notices import listener
from segment.options import FIND_WORDS, STRATEGIES

if not find_spec("napari") or (sys.platform == "linux" and not os.environ.get("DISPLAY")):
    pytest.skip("needs the napari extra and a screen", allow_module_level=True)

os.environ["NAPARI_CONFIG"] = ""  # The user's settings are neither read nor written.

import dask.array as da
import napari
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from segment.napari_plugin import layers
from segment.napari_plugin.layers import possible_axes


@pytest.fixture(scope="module")
def window():
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window):
    yield window
    window.layers.clear()


def opened(viewer, name):
    """A panel, found as the Plugins menu finds it."""
    dock, panel = viewer.window.add_plugin_dock_widget("kmeans-segment", name)
    QApplication.processEvents()
    yield panel
    viewer.window.remove_dock_widget(dock)


@pytest.fixture
def panel(viewer):
    yield from opened(viewer, "Cluster")


@pytest.fixture
def cutter(viewer):
    yield from opened(viewer, "Cut out")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.005)


def finished(panel):
    wait_until(lambda: panel.job is None)
    return panel.status.text()


def click(button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def press(panel):
    click(panel.button)
    return finished(panel)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_a_photo_becomes_a_layer_that_lies_over_it_in_our_colours(viewer, panel, photo):
    image = viewer.add_image(photo, scale=(2, 2), translate=(30, -7), rotate=20, units="um")
    panel.k.setValue(4)
    assert press(panel).startswith("4 clusters in ")
    expected, layer = segment.segment_image(photo, 4), viewer.layers["photo clusters"]
    assert np.array_equal(layer.data, expected.labels)
    assert np.allclose(layer.data_to_world((5, 9)), image.data_to_world((5, 9)))
    assert layer.units == image.units

    layer.opacity = 1
    canvas = viewer.screenshot(flash=False)[..., :3].reshape(-1, 3).astype(int)
    for color in expected.palette[1:]:
        assert (np.abs(canvas - color).max(axis=1) <= 1).sum() > 500


@pytest.mark.parametrize(
    ("field", "value", "keywords"),
    [
        ("k", 1, {"n_clusters": "auto"}),
        ("position", 0.5, {"position_weight": 0.5}),
        ("smooth", 1, {"smooth": 1}),
        ("texture", True, {"texture": True}),
        ("flatten", True, {"flatten": True}),
        ("min_size", 30, {"min_size": 30}),
    ],
)
@pytest.mark.filterwarnings("ignore::segment.SegmentWarning")
def test_each_option_reaches_the_library(viewer, panel, photo, field, value, keywords):
    viewer.add_image(photo)
    widget = getattr(panel, field)
    (widget.setChecked if value is True else widget.setValue)(value)
    assert ("; chose k=" in press(panel)) == (field == "k")
    assert np.array_equal(panel.output.data, segment.segment_image(photo, **keywords).labels)


def test_a_word_is_found_in_place_of_k(viewer, panel, photo):
    viewer.add_image(photo)
    assert [panel.word.itemText(n) for n in range(1, panel.word.count())] == list(FIND_WORDS)
    panel.word.setCurrentText("red")
    press(panel)
    assert not panel.k.isEnabled()
    assert np.array_equal(panel.output.data, segment.segment_image(photo, find="red").labels)


def test_a_volume_three_voxels_wide_is_no_photo_and_its_scale_counts(viewer, panel):
    volume = noise(12, 20, 3)
    viewer.add_image(volume, rgb=False, scale=(5, 1, -1))
    panel.position.setValue(1)
    press(panel)
    keywords = {"channel_axis": None, "position_weight": 1, "spacing": (5, 1, 1)}
    assert np.array_equal(panel.output.data, segment.segment_image(volume, **keywords).labels)
    assert list(panel.output.scale) == [5, 1, -1]


def test_time_points_are_nobodys_neighbours(viewer, panel):
    series = np.zeros((6, 20, 20), np.uint8)
    series[:, :, 10:] = series[:, 3, 3] = 200  # A speck at each time, or a rod in a volume
    viewer.add_image(series)
    panel.k.setValue(2)
    panel.min_size.setValue(4)
    for axes, speck in ("zyx", 2), ("tyx", 1):
        panel.axes.setCurrentText(axes)
        press(panel)
        assert panel.output.data[:, 3, 3].tolist() == [speck] * 6


def test_named_axes_may_come_in_any_order(viewer, panel):
    stack = noise(5, 2, 14, 11)
    viewer.add_image(stack, axis_labels=("Z", "channel", "x", "y"))
    press(panel)
    expected = segment.segment_image(stack.transpose(0, 3, 2, 1), channel_axis=-1).labels
    for channel in range(2):
        assert np.array_equal(panel.output.data[:, channel], expected.transpose(0, 2, 1))
    assert not panel.output.editable


def test_the_axes_on_offer():
    assert possible_axes(["-3", "-2", "-1"], False) == ["zyx", "tyx", "cyx", "yxc"]
    assert possible_axes(["-4", "-3", "-2", "-1"], True) == ["tzyx", "ztyx"]
    assert possible_axes(["Time", "-2", "-1"], False) == ["tyx"]
    assert possible_axes(["c", "y", "x"], True) == possible_axes(list("abdefg"), False) == []


def test_transparent_pixels_are_left_out(viewer, panel, photo):
    rgba = np.insert(photo, 3, 255, axis=2)
    rgba[:10, :, 3] = 0
    viewer.add_image(rgba)
    press(panel)
    assert np.array_equal(panel.output.data == 0, rgba[..., 3] == 0)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_lazy_pyramid(viewer, panel, photo, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(layers, "MAX_BYTES_READ", photo.size // 2)
    lazy = da.from_array(photo, (50, 50, 3))
    viewer.add_image([lazy, lazy[::2, ::2]], multiscale=True)
    press(panel)
    layer, expected = panel.output, segment.segment_image(photo).labels
    assert layer.multiscale == is_large != panel.iteration.isEnabled()
    if is_large:
        assert isinstance(layer.data[0], da.Array)
        assert np.array_equal(layer.data[1], expected[::2, ::2])
    assert np.array_equal(np.asarray(layer.data[0] if is_large else layer.data), expected)


def test_the_slider_shows_each_iteration_and_ends_on_the_result(viewer, panel, photo):
    viewer.add_image(photo)
    panel.min_size.setValue(20)
    press(panel)
    expected = segment.segment_image(photo, min_size=20)
    frames = list(expected.frames())
    last = len(frames) - 1
    for number, labels in (0, frames[0]), (2, frames[2]), (last, expected.labels):
        panel.iteration.setValue(1)  # Overtaken, as in a drag
        panel.iteration.setValue(number)
        assert finished(panel) == f"iteration {number} of {last}"
        assert np.array_equal(panel.output.data, labels)
        assert panel.output.editable == (number == last)
    viewer.layers.remove("photo clusters")
    assert not panel.iteration.isEnabled()


def test_the_start_and_the_colour_space_reach_the_fit(viewer, panel, photo):
    viewer.add_image(photo)
    starts = [panel.init.itemText(index) for index in range(panel.init.count())]
    assert starts == [*STRATEGIES, "all"]
    panel.init.setCurrentText("max-min")
    panel.color_space.setCurrentText("Lab")
    press(panel)
    expected = segment.segment_image(photo, init="max-min", color_space="lab")
    assert np.array_equal(panel.output.data, expected.labels)


def test_mean_colours_switch_at_once_and_last_through_a_run(viewer, panel, photo):
    def shown():
        return np.rint(255 * panel.output.colormap.map(panel.output.data)[..., :3])

    viewer.add_image(photo)
    press(panel)
    panel.in_means.click()
    assert np.array_equal(shown(), segment.segment_image(photo).render("mean"))
    panel.k.setValue(3)
    press(panel)
    expected = segment.segment_image(photo, 3)
    assert (np.array_equal(shown(), expected.render("mean")), panel.output.opacity) == (True, 1)
    panel.in_means.click()
    assert np.array_equal(shown(), expected.render())


def test_a_run_replaces_the_last_result_unless_the_user_has_made_it_theirs(viewer, panel, photo):
    viewer.add_image(photo)
    press(panel)
    press(panel)
    viewer.layers["photo clusters"].name = "mine"
    press(panel)
    viewer.layers["photo clusters"].paint((5, 5), 9)
    press(panel)
    names = [layer.name for layer in viewer.layers]
    assert names == ["photo", "mine", "photo clusters (earlier)", "photo clusters"]


def test_marks_give_the_classes_their_ids_and_colours(viewer, panel, photo):
    viewer.add_image(photo, scale=(3, 3), translate=(10, 20))
    viewer._new_labels()  # napari's own button
    marks = viewer.layers[-1]
    panel.marks.setCurrentText(marks.name)
    assert press(panel).startswith("error: nothing is painted in ")
    marks.paint((35, 70), 1)
    marks.paint((90, 10), 3)
    assert press(panel).startswith("fitted to the marks in ")
    assert np.array_equal(panel.output.data, segment.segment_image(photo, marks=marks.data).labels)
    assert np.allclose(panel.output.get_color(3), marks.get_color(3))
    assert viewer.layers.selection.active is marks is viewer.layers[-1]
    assert not panel.k.isEnabled()


def test_a_cut_out_takes_a_rectangle_and_strokes(viewer, cutter, photo):
    placement = {"scale": (2, 2), "translate": (100, 50)}
    viewer.add_image(photo, **placement)
    viewer.add_shapes([[[0, 83], [289, 291]]], name="box")  # It starts above the photo.
    strokes = viewer.add_labels(np.zeros(photo.shape[:2], int), name="strokes", **placement)
    strokes.data[35, 60:80], strokes.data[90, 20:25] = 1, 2
    cutter.box.setCurrentText("box")
    cutter.marks.setCurrentText("strokes")
    expected = segment.cut_out(photo, (17, 0, 121, 95), marks=strokes.data).mask
    assert press(cutter) == f"kept {expected.mean():.1%} of the pixels"
    assert np.array_equal(viewer.layers["photo cut-out"].data, expected)
    assert viewer.layers["box"].face_color[0, 3] == 0

    strokes.translate = (0, 0)
    assert press(cutter).startswith("error: 'strokes' does not lie on the pixels of 'photo'")
    viewer.layers["box"].data = []
    assert press(cutter).startswith("error: 'box' has no rectangle")


def test_an_error_is_one_plain_line(viewer, panel, monkeypatch):
    assert press(panel) == "error: there is no image layer; open an image first"
    viewer.add_image(np.full((9, 9), np.nan), contrast_limits=(0, 1))
    assert press(panel).startswith("error: no pixels are left")

    def fail(**_):
        raise OSError("the <b>disk</b>\nis gone")

    monkeypatch.setattr(segment, "segment_image", fail)
    assert press(panel) == "error: OSError: the <b>disk</b> is gone"
    assert panel.status.textFormat() == Qt.TextFormat.PlainText
    assert len(viewer.layers) == 1


@pytest.mark.parametrize("how", ["button", "closing"])
def test_a_fit_shows_progress_from_another_thread_and_stops(viewer, panel, photo, monkeypatch, how):
    steps, may_go_on, real = [], threading.Event(), segment.segment_image

    def held_at_second_step(**keywords):
        report = listener().progress

        def progress(task, done, total):
            report(task, done, total)
            if task == "k=8":
                steps.append(threading.current_thread())
                assert len(steps) < 2 or may_go_on.wait(300)

        with segment.notices.listening(listener()._replace(progress=progress)):
            return real(**keywords)

    monkeypatch.setattr(segment, "segment_image", held_at_second_step)
    viewer.add_image(photo)
    click(panel.button)
    job = panel.job
    wait_until(lambda: panel.status.text() == "k=8" and panel.bar.value() == 1)
    click(panel.cancel_button) if how == "button" else panel.close()
    assert finished(panel) == "cancelled"
    may_go_on.set()
    wait_until(job.future.done)
    assert len(steps) == 2 and threading.main_thread() not in steps
    assert len(viewer.layers) == 1

    monkeypatch.undo()
    panel.show()
    assert press(panel).startswith("8 clusters")


def test_a_unit_for_each_axis_is_converted():
    units = "ms", "um", "nm", "nm"
    layer = napari.layers.Image(noise(2, 3, 8, 9), scale=(5, 1, 200, 100), units=units)
    spacing = layers.LayerSnapshot(layer, "tzyx").arguments()["spacing"]
    assert spacing == pytest.approx([1000, 200, 100])


@pytest.mark.parametrize("most_bytes", [10, 10**6])
def test_tensorstore_data_is_read(monkeypatch, most_bytes):
    tensorstore = pytest.importorskip("tensorstore")
    monkeypatch.setattr(layers, "MAX_BYTES_READ", most_bytes)
    values = noise(5, 20, 30)
    source = layers.LayerSnapshot(napari.layers.Image(tensorstore.array(values)), "zyx")
    assert isinstance(source.arguments()["image"], da.Array) == (most_bytes == 10)
    expected = segment.segment_image(values, 3, channel_axis=None).labels
    assert np.array_equal(
        segment.segment_image(n_clusters=3, **source.arguments()).labels, expected
    )
