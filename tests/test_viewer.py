"""The figure, its animation, the window, and sheets."""

import io
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import BLUE, GREEN, RED, read, save, stripes
from PIL import Image, ImageSequence
from windows import drag, hover, press, push, window

from segment import SegmentWarning, segment_image, segment_regions
from segment.io.pictures import write_rgb_gif
from segment.plot.canvas import off_screen
from segment.plot.content import Legend, legend_entries, legend_height
from segment.plot.layout import arrange
from segment.plot.sheet import Thumbnail, contact_sheet, with_scores
from segment.plot.viewer import Viewer, figure_png


@pytest.fixture
def shown(photo):
    result = segment_image(photo, 4, max_iter=3)
    return result, window(result)


def frames_of(file):
    with Image.open(file) as gif:
        return [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


def shown_map(viewer):
    return viewer.map.get_array()[..., :3]


def test_keys_buttons_and_the_slider_go_through_the_steps(shown):
    result, viewer = shown
    keys = "left", "right", "end", "right", "left", "home"
    assert [press(viewer, key) for key in keys] == [0, 1, 7, 7, 6, 0]
    assert [push(viewer, name) for name in "→→←"] == [1, 2, 1]
    drag(viewer, viewer.sliders[""], 3)
    assert np.array_equal(shown_map(viewer), result.palette[list(result.frames())[1]])


def test_the_window_opens_on_the_centres_alone(shown):
    _, viewer = shown
    assert viewer.snapshot.phase == "start"
    assert not np.ptp(shown_map(viewer), axis=-1).any()
    assert hover(viewer, viewer.map.axes, 50, 50) == ""
    assert not any("%" in text.get_text() for text in viewer.legend.texts)


def test_steps_alternate_as_in_the_textbook(photo):
    start = np.array([[0.1, 0.1, 0.1], [0.2, 0.1, 0.1], [0.9, 0.8, 0.7]]) + np.pi / 1000
    viewer = window(segment_image(photo, init=start, max_iter=3))
    rows, path = photo.reshape(-1, 3) / 255, viewer.content.features.path
    centers, before = start, None

    def shown_inertia():
        return viewer._curve.trace.get_ydata()[-1]

    for _ in range(4):
        press(viewer, "right")
        labels = ((rows[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
        if before is not None:
            assert viewer.remark.get_text().startswith(f"{(labels != before).sum():,} pixels (")
        shares = [f"{share:.1%}" for share in np.bincount(labels) / len(labels)]
        assert [text.get_text().split()[-1] for text in viewer.legend.texts[:3]] == shares
        assert viewer.snapshot.phase == "assign the pixels"
        assert path[viewer.snapshot.iteration] == pytest.approx(centers)
        assert shown_inertia() == pytest.approx(((rows - centers[labels]) ** 2).sum())
        if viewer.number < viewer.last:
            press(viewer, "right")
            centers = np.array([rows[labels == n].mean(axis=0) for n in range(3)])
            assert viewer.snapshot.phase == "move the centres"
            assert path[viewer.snapshot.iteration] == pytest.approx(centers)
            assert shown_inertia() == pytest.approx(((rows - centers[labels]) ** 2).sum())
        assert np.array_equal(viewer.snapshot.labels.ravel(), labels + 1)
        before = labels
    assert viewer.remark.get_text().endswith("Stopped early.")


def test_play_runs_at_its_pace_and_stops_at_the_end(photo):
    viewer = window(segment_image(photo, 4, max_iter=3), fps=4)
    label = viewer.buttons.by_name["Play"].label
    press(viewer, "end")
    assert (press(viewer, " "), label.get_text(), viewer.timer.interval) == (0, "Pause", 250)
    for _ in range(7):
        viewer._advance()
    assert (viewer.number, viewer.is_playing, label.get_text()) == (7, False, "Play")
    push(viewer, "Play")
    assert viewer.is_playing


def test_in_mean_colours_each_pixel_and_badge_has_its_centres_colour(shown, photo):
    result, viewer = shown
    press(viewer, "end", "m")
    assert np.array_equal(shown_map(viewer), result.render("mean"))
    badges = viewer.legend.badges.artists[1]
    assert badges.get_facecolor()[:, :3] * 255 == pytest.approx(result.mean_palette[1:])
    press(viewer, "home")
    features, labels = viewer.content.features, next(result.frames())
    for centers in features.path[:2, np.argsort(features.ids)]:
        press(viewer, "right")
        assert np.abs(shown_map(viewer) - 255 * centers[labels - 1]).max() <= 0.5 + 1e-9
    push(viewer, "mean colours")
    press(viewer, "end")
    assert np.array_equal(shown_map(viewer), result.render())
    assert badges.get_facecolor()[:, :3] * 255 == pytest.approx(result.palette[1:])


def test_position_alone_is_plotted_as_the_image_lies(photo):
    viewer = window(segment_image(photo, 3, features="xy"))
    dots = viewer.scatter.artists[0]
    assert (dots.axes.get_ylabel(), dots.axes.yaxis_inverted()) == ("y (pixels)", True)
    assert np.asarray(dots.get_offsets()).max(axis=0) == pytest.approx((140, 98), abs=1e-3)


def test_centres_that_coincide_in_a_corner_can_all_be_seen(photo):
    viewer = window(segment_image(photo, 9, features="rgbxy", init="first"))
    for artists in viewer.centers.artists, viewer.scatter.artists:
        axes, discs = artists[-2].axes, artists[-2]
        places, radius = axes.transData.transform(discs.get_offsets()), 7 * 100 / 72
        assert len(places) == 9
        assert min(np.hypot(*(a - b)) for a, b in combinations(places, 2)) >= 2 * radius
        assert ((places >= axes.bbox.min + radius) & (places <= axes.bbox.max - radius)).all()


def test_regions_that_end_have_mean_colours_too(photo):
    viewer = window(segment_regions(photo, 3))
    press(viewer, "m", "home")
    assert np.abs(viewer.map.get_array()[..., :3] - photo.astype(int)).mean() < 15


def test_hovering_tells_the_id_and_its_share():
    image = stripes(RED, RED, RED, BLUE, GREEN, width=300, height=900)  # Thinned for the screen
    viewer = window(segment_image(image, 2, mask=image[..., 1] == 0))
    press(viewer, "end")
    assert hover(viewer, viewer.map.axes, 880, 50) == "id 2  ·  red  ·  75.0%"
    assert hover(viewer, viewer.photo.axes, 920, 50) == "id 1  ·  blue  ·  25.0%"
    assert hover(viewer, viewer.map.axes, 1400, 50) == "excluded"
    assert hover(viewer, viewer.map.axes, 100, -100) == ""


def test_redrawing_a_step_leaves_nothing_of_the_last(shown):
    _, viewer = shown
    canvas = viewer.figure.canvas
    canvas.draw()
    hover(viewer, viewer.map.axes, 50, 50)
    press(viewer, "home", "m", "right")
    stepped = np.array(canvas.buffer_rgba())
    canvas.draw()
    assert np.array_equal(stepped, canvas.buffer_rgba())


@pytest.mark.parametrize("text", [r"$\broken{$_%.jpg", "細胞 خلية", "a\udcff\0\nb", "W" * 5000])
def test_users_text_stays_text_and_inside_the_figure(photo, text):
    content = segment_image(photo, 3, max_iter=1).figure_content(text)
    content = content._replace(legend=content.legend._replace(names=np.array([text] * 3, object)))
    with matplotlib.rc_context({"text.usetex": True}), off_screen((12, 8)) as figure:
        viewer = Viewer(content, figure)
        viewer.go_to(viewer.last)
        figure.canvas.draw()
        texts = [*figure.texts, *(text for axes in figure.axes for text in axes.texts)]
        assert max(text.get_window_extent().x1 for text in texts) <= figure.bbox.x1
    assert (viewer.title.get_text() == text) == (text.isprintable() and len(text) < 50)


@given(st.floats(-8, 8), st.booleans(), st.booleans(), st.integers(1, 300))
def test_parts_never_overlap_and_fit_a_screen(log_aspect, has_scatter, has_curve, n_ids):
    width, height, boxes = arrange(np.exp(log_aspect), has_scatter, has_curve, n_ids)
    assert (width <= 1200, height <= 820, len(boxes)) == (True, True, 3 + has_scatter + has_curve)
    assert min(min(box) for box in boxes.values()) > 0
    for a, b in combinations(boxes.values(), 2):
        assert a.right <= b.left or b.right <= a.left or a.bottom <= b.top or b.bottom <= a.top


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (900, 2)])
def test_any_image_has_a_figure(shape):
    result = segment_image(np.zeros(shape, np.uint8), 1)
    figure = read(io.BytesIO(figure_png(result.figure_content())), "RGB")
    assert (figure == result.palette[1]).all(axis=-1).any()


def test_the_moving_figure_ends_as_the_still_one(photo, tmp_path):
    result = segment_image(photo, 4, init="random", max_iter=2)
    result.save(tmp_path, figure=True, gif=True)
    frames, still = frames_of(tmp_path / "figure.gif"), read(tmp_path / "figure.png", "RGB")
    assert len(frames) == 6
    assert np.abs(frames[-1] - still).mean() < 1.5
    assert (frames[0] != frames[-1]).any()


@pytest.mark.parametrize("name", ["iterations.gif", "figure.gif"])
def test_a_gif_keeps_its_pace_and_rests_at_both_ends(photo, tmp_path, name):
    segment_image(photo, 3, max_iter=2).save(tmp_path, figure=True, gif=True, fps=4)
    with Image.open(tmp_path / name) as gif:
        first, *others, last = (frame.info["duration"] for frame in ImageSequence.Iterator(gif))
    assert (first, set(others), last) == (1750, {250}, 1750)


@pytest.mark.parametrize("fps", [0, -1, "nan", 51])
def test_an_impossible_pace_is_refused(run, photo, fps):
    assert "--fps must be from" in run(save("a.png", photo), "--gif", "--fps", fps).error


@pytest.mark.parametrize("k", [3, 300])
def test_the_mean_view_colours_frames_and_gifs(photo, tmp_path, k):
    result = segment_image(photo, k, max_iter=2)
    result.save(tmp_path, frames=True, gif=True, view="mean")
    animated = frames_of(tmp_path / "iterations.gif")
    for number, labels in enumerate(result.frames()):
        means = np.zeros(photo.shape)
        for label in np.unique(labels):
            means[labels == label] = photo[labels == label].mean(axis=0)
        assert np.abs(animated[number] - means).mean() <= (0.5 if k == 3 else 2)
        assert np.array_equal(read(tmp_path / f"frames/00{number}.png"), labels)
        if k == 3:
            assert np.array_equal(
                read(tmp_path / f"frames/00{number}.png", "RGB"), animated[number]
            )


def test_figure_frames_hold_every_step_for_slides(run, photo):
    run(save("a.png", photo), "-k", 3, "--max-iter", 2, "--frames", "--figure", "--view", "mean")
    slides = [read(path) for path in sorted(Path("outputs/a/figures").iterdir())]
    assert (len(slides), len(list(Path("outputs/a/frames").iterdir()))) == (6, 3)
    assert len({slide.tobytes() for slide in slides}) == 6
    assert np.abs(slides[-1] - read("outputs/a/figure.png", "RGB").astype(int)).mean() < 0.1
    random_color = segment_image(photo, 3).palette[2]
    assert not (slides[-1] == random_color).all(axis=-1).any()


def test_a_gif_of_few_colours_is_exact_even_if_nothing_moves():
    rng, file = np.random.default_rng(0), io.BytesIO()
    first, second = rng.integers(0, 256, (2, 255, 3), np.uint8)[:, rng.integers(0, 255, (40, 50))]
    second[:20] = first[:20]
    write_rgb_gif(file, [first, second, second, first], 4, 5)
    assert np.array_equal(frames_of(file), [first, second, second, first])


@pytest.mark.parametrize("width", [240, 500, 1050])
@pytest.mark.parametrize("n_ids", [1, 3, 7, 24, 300])
def test_a_legend_lists_the_largest_ids_within_its_bounds(n_ids, width):
    ids = np.arange(1, n_ids + 1)
    counts = np.random.default_rng(n_ids).permutation(ids)
    legend = Legend(ids.astype(str), np.zeros((n_ids, 3), np.uint8), counts, ids)
    height = legend_height(legend, width)
    entries = list(legend_entries(legend, width, height, lambda _: 5000))
    assert [entry.id for entry in entries] == ids[counts > n_ids - 24].tolist()
    assert len({(entry.badge_x, entry.y) for entry in entries}) == len(entries)
    assert all(entry.bar_left < entry.bar_right < width and entry.y < height for entry in entries)


def test_curves_on_a_sheet_share_a_scale():
    def end_of(chosen):
        curves, picture = ([9.0, 5, 4], [9.0, 8, 7, 6, 5]), np.zeros((10, 36, 3), np.uint8)
        thumbnails = [
            Thumbnail("", picture, n == chosen, curve=np.array(curves[n])) for n in (0, 1)
        ]
        chart = contact_sheet(thumbnails)[150:, 380 * chosen :][:, :390]
        rows, columns = np.nonzero((chart == (0xD1, 0x41, 0x0C)).all(axis=-1))
        return rows.max(), columns.max()

    (lower, earlier), (higher, later) = end_of(0), end_of(1)
    assert lower > higher + 20
    assert earlier < later - 100


def test_the_chosen_k_is_marked_on_the_curve_of_scores():
    def mark_of(chosen):
        chart = with_scores(np.zeros((0, 700, 3), np.uint8), {2: -1, 3: 0.5, 4: 2, 5: 1}, chosen)
        rows, columns = np.nonzero((chart == (0xD1, 0x41, 0x0C)).all(axis=-1))
        return columns.mean(), -rows.min()

    across, up = np.transpose([mark_of(k) for k in (2, 3, 4, 5)])
    assert np.diff(across) == pytest.approx(np.diff(across).mean(), abs=1)
    assert (up - up[0]) / (up[2] - up[0]) == pytest.approx([0, 1 / 2, 1, 2 / 3], abs=0.02)


def test_strategies_show_their_starting_centres_and_how_many_starts_they_had(photo):
    with pytest.warns(SegmentWarning, match="kept"):
        result = segment_image(photo, 3, init="all", features="rgbxy")
    candidates = {each.caption.split("  ")[0]: each for each in result.history.candidates}
    assert {"first", "random, best of 3", "k-means++, best of 3"} < candidates.keys()
    colors, places = candidates["first"].centers(result.image)
    pixels = np.rint(places[0] * photo.shape[1::-1] - 0.5).astype(int)
    assert sorted(pixels.tolist()) == [[0, 0], [0, 1], [0, 2]]
    assert np.array_equal(colors[0], photo[pixels[:, 1], 0])


@pytest.mark.parametrize("option", ["init='all'", "'auto'"])
def test_candidates_are_drawn_without_matplotlib(tmp_path, option):
    script = f"""
import sys, numpy, segment
segment.segment_image(numpy.eye(20, dtype="uint8"), {option}).save(sys.argv[1])
sys.exit("matplotlib" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert (tmp_path / "candidates.png").exists()


@pytest.mark.parametrize(("depth", "n_shown"), [(3, 3), (30, 1)])
def test_the_preview_of_a_thin_stack_has_whole_slices(tmp_path, depth, n_shown):
    volume = np.zeros((depth, 90, 90), np.uint8)
    volume[:, 10:30, 10:30] = 255  # Sections through the middle miss it.
    result = segment_image(volume, 2, channel_axis=None)
    preview = read(result.save(tmp_path) / "preview.png", "RGB")
    squares = (preview == result.palette[2]).all(axis=-1).sum() / 80**2
    assert squares == pytest.approx(n_shown, abs=0.1)


def test_a_stack_has_a_slider_for_each_of_time_and_slice():
    series = np.random.default_rng(0).integers(0, 256, (3, 5, 20, 30), np.uint8)
    result = segment_image(series, 3, channel_axis=None, max_iter=2)
    viewer = window(result)
    assert viewer.plane == (1, 2)
    press(viewer, "up", "up", "up", "down", "right")
    drag(viewer, viewer.sliders["t"], 0)
    photo, labels = (axes.images[0].get_array()[..., :3] for axes in viewer.figure.axes[:2])
    assert np.array_equal(photo[..., 0], series[0, 3])
    assert np.array_equal(labels, result.palette[next(result.frames())[0, 3]])
