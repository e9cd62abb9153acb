"""The controls that fit again, and saving from the window."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from matplotlib.backend_bases import NavigationToolbar2
from pictures import contents, read, save
from windows import click, drag, open_viewer, press, push

from segment import segment_image
from segment.api import live
from segment.cli.console import shell_line
from segment.options import STRATEGIES
from segment.plot import viewer as viewer_module

pytestmark = pytest.mark.filterwarnings("ignore::segment.SegmentWarning")


@pytest.fixture
def shown(monkeypatch):
    """Shows a result of the library, and returns its window."""

    def shown(result, **options):
        opened = []
        monkeypatch.setattr(viewer_module, "show", lambda *args: opened.append(open_viewer(*args)))
        result.show(**options)
        return opened[0]

    return shown


@pytest.fixture
def session(run, monkeypatch):
    """Runs the command with --show, and lets `act` use the window."""

    def session(act, *arguments):
        monkeypatch.setattr(viewer_module, "show", lambda *args: act(open_viewer(*args)))
        finished = run(*arguments, "--show")
        assert finished.status == 0, finished.err
        return finished

    return session


def final_labels(viewer):
    press(viewer, "end")
    return viewer.snapshot.labels


def set_k(viewer, k):
    drag(viewer, viewer.panel.sliders["n_clusters"], k - 1)


def place(viewer, *points):
    for x, y in points:
        click(viewer, viewer.photo.axes, x, y)


def assert_command_makes_the_same_files(run, printed, folder):
    program, *arguments = shlex.split(printed.splitlines()[-1].replace(os.sep, "/"))
    saved = contents(folder)
    shutil.rmtree(folder)
    assert (program, run(*arguments).status) == ("segment", 0)
    assert contents(folder) == saved


def test_each_control_gives_what_its_option_gives(shown, photo):
    viewer, options = shown(segment_image(photo, 3)), {"n_clusters": 3}
    weight = viewer.panel.sliders["position_weight"]
    for act, changes in [
        (lambda: set_k(viewer, 6), {"n_clusters": 6}),
        (lambda: push(viewer, "g"), {"features": "rb"}),
        (lambda: push(viewer, "y"), {"features": "rby"}),
        (lambda: push(viewer, "x", "r", "b"), {"features": "xy"}),
        (lambda: push(viewer, "r", "g"), {"features": "rgxy"}),
        (lambda: drag(viewer, weight, 7), {"position_weight": 1}),
        (lambda: push(viewer, "Lab"), {"features": "laxy", "color_space": "lab"}),
        (lambda: push(viewer, "New seed"), {"rng": 1}),
        (lambda: push(viewer, "random", "best of 3"), {"init": "random", "n_init": 1}),
        (lambda: push(viewer, "RGB"), {"features": "rgxy", "color_space": "rgb"}),
        *((lambda name=name: push(viewer, name), {"init": name}) for name in STRATEGIES),
    ]:
        act()
        options |= changes
        expected = segment_image(photo, **options)
        assert np.array_equal(viewer.snapshot.labels, expected.labels), options
        assert np.array_equal(viewer.content.curve.values, expected.history.curve.values)


def test_given_centres_stay_until_they_no_longer_fit(shown, photo):
    viewer = shown(segment_image(photo, init=[[0, 0, 0], [1, 1, 1]]))
    push(viewer, "RGB", "New seed")
    assert viewer.content.features.start == "given"
    push(viewer, "x")
    assert np.array_equal(final_labels(viewer), segment_image(photo, 2, features="rgbx").labels)


def test_the_weight_turns_position_on(shown, photo):
    viewer = shown(segment_image(photo, 3))
    drag(viewer, viewer.panel.sliders["position_weight"], 5)
    assert np.array_equal(final_labels(viewer), segment_image(photo, 3, position_weight=0.5).labels)


def test_choosing_a_start_stays_on_the_start(shown, photo):
    viewer = shown(segment_image(photo, 3))
    assert push(viewer, "random", "New seed") == 0
    place(viewer, (5, 5))
    assert viewer.number == 0
    assert push(viewer, "x") == viewer.last
    assert push(viewer, "first") == viewer.last


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"spacing": (3, 1)}])
def test_clicks_place_the_starting_centres(shown, photo, options):
    viewer = shown(segment_image(photo, 5, features="rgbxy", **options))
    points = np.array([(10, 20), (100, 30), (70, 80)])
    place(viewer, *points, (3, 3))
    click(viewer, viewer.photo.axes, 50, 50, button=3)
    click(viewer, viewer.map.axes, 50, 50)
    features = viewer.content.features
    assert features.ids.tolist() == [1, 2, 3]
    assert features.places[0] == pytest.approx(points, abs=0.1)
    assert np.array_equal(features.start_colors, photo[points[:, 1], points[:, 0]])
    push(viewer, "x", "Lab")  # The same pixels, in other features
    assert np.array_equal(viewer.content.features.start_colors, features.start_colors)
    set_k(viewer, 4)
    assert viewer.content.features.start == "k-means++"


def test_a_zoom_places_no_centre_and_outlasts_a_refit(shown, photo):
    viewer = shown(segment_image(photo, 3))
    toolbar, axes = NavigationToolbar2(viewer.figure.canvas), viewer.photo.axes
    whole = axes.axis()
    toolbar.zoom()
    place(viewer, (20, 20))
    toolbar.zoom()
    assert not viewer.panel.settings.points
    toolbar.push_current()
    axes.axis((10, 50, 40, 10))
    push(viewer, "x")
    scatter = viewer.scatter.artists[0].axes
    limits = scatter.axis()
    assert axes.axis() == (10, 50, 40, 10)
    toolbar.home()
    assert (axes.axis(), scatter.axis()) == (whole, limits)


def test_a_change_that_cannot_be_made_says_why_and_changes_nothing(shown, photo):
    mask = np.indices(photo.shape[:2])[1] > 50
    viewer = shown(segment_image(photo, 3, features="r", mask=mask))
    settings, content = viewer.panel.settings, viewer.content
    push(viewer, "r")
    assert "at least one" in viewer.panel.status.get_text()
    place(viewer, (10, 10))
    assert "excluded" in viewer.panel.status.get_text()
    assert (viewer.panel.settings, viewer.content is content) == (settings, True)


def test_a_refit_leaves_nothing_of_the_last_on_the_screen(shown, photo):
    viewer = shown(segment_image(photo, 9, features="xy"))
    push(viewer, "y", "x", "r")
    place(viewer, (10, 10), (90, 60))
    blitted = np.array(viewer.figure.canvas.buffer_rgba())
    viewer.figure.canvas.draw()
    assert np.array_equal(blitted, viewer.figure.canvas.buffer_rgba())


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "act",
    [
        lambda viewer: None,
        lambda viewer: push(viewer, "x", "y", "random", "New seed", "best of 3", "mean colours"),
        lambda viewer: push(viewer, "first"),
        lambda viewer: (push(viewer, "Lab", "r"), place(viewer, (9, 9), (300, 150), (200, 330))),
    ],
    ids=["unchanged", "random", "first", "placed"],
)
def test_saving_writes_what_is_shown_and_its_command(
    run, session, coffee, monkeypatch, act, is_large
):
    if is_large:
        monkeypatch.setattr(live, "_MAX_PREVIEW_PIXELS", 30_000)
    seen = []

    def use(viewer):
        act(viewer)
        seen.append(final_labels(viewer))
        push(viewer, "Save")
        assert viewer.panel.status.get_text().startswith("Saved")
        seen.append(viewer.snapshot.labels)

    name = save("it's a $cup.png", coffee)
    finished = session(use, name, "-k", 4, "--gif", "--select", "@5,5", "-o", "my files")
    (folder,) = Path("my files").iterdir()
    labels = read(folder / "labels.png")
    assert (labels == seen[0]).mean() >= (0.95 if is_large else 1)
    assert np.array_equal(labels, seen[1])
    assert_command_makes_the_same_files(run, finished.out, folder)


def test_a_large_image_is_refitted_on_a_copy_that_stands_for_it(shown, coffee, monkeypatch):
    monkeypatch.setattr(live, "_MAX_PREVIEW_PIXELS", 30_000)
    image = coffee * np.float32(7) + 100  # Its range comes from its extremes, which a copy lacks.
    image[1:3, 1:3] = 2500
    viewer = shown(segment_image(image, 3, init="mean-std"))
    push(viewer, "x", "y")
    whole = segment_image(image, 3, init="mean-std", features="rgbxy")
    assert 0.97 < (viewer.snapshot.labels == whole.labels).mean() < 1
    assert viewer.content.curve.values[-1] == pytest.approx(whole.inertia, rel=0.03)
    assert viewer.content.legend.counts == pytest.approx(whole.legend.counts, rel=0.05)


@pytest.mark.parametrize(
    "flags",
    [
        "-k auto --standardize --min-size 9",
        "--init all -k 3 --no-alpha --range 0,300",
        "--colors red,white --tol 0.01",
        "-k 3 --smooth 1",
        "-k 2 --flatten",
        "-k 2 --bands 1,3",
        "-k 2 --bands 2 --color-space lab",
    ],
)
@pytest.mark.parametrize("is_placed", [False, True])
def test_the_other_options_stay_in_force(run, session, photo, flags, is_placed):
    def use(viewer):
        push(viewer, "y")
        place(viewer, *[(10, 10), (70, 40)] * is_placed)
        push(viewer, "Save")
        assert viewer.panel.status.get_text().startswith("Saved")
        assert viewer.content.features.names[-1] == "y"

    finished = session(use, save("a.png", photo), *flags.split())
    assert_command_makes_the_same_files(run, finished.out, "outputs/a")


def test_a_stack_is_live_and_a_click_is_in_the_slice_shown(run, session):
    volume = np.random.default_rng(0).integers(0, 4000, (5, 20, 30), np.uint16)
    tifffile.imwrite("a.tif", volume, imagej=True, metadata={"axes": "ZYX"})

    def use(viewer):
        push(viewer, "z", "x")
        place(viewer, (4, 7))
        press(viewer, "up")
        place(viewer, (20, 9))
        offsets, scales = viewer.content.features.units
        expected = np.array([(volume[2, 7, 4], 4, 2), (volume[3, 9, 20], 20, 3)])
        start = viewer.content.features.path[0] * scales + offsets
        assert start == pytest.approx(expected, rel=1e-3)
        push(viewer, "Save")

    assert_command_makes_the_same_files(run, session(use, "a.tif", "-k", 3).out, "outputs/a")


def test_marks_keep_their_classes_and_texture_takes_no_clicks(run, session, photo):
    def with_marks(viewer):
        assert viewer.panel.sliders.keys() == {"position_weight"}
        assert not {"random", "New seed"} & viewer.panel.buttons.by_name.keys()
        push(viewer, "Lab", "Save")

    def with_texture(viewer):
        place(viewer, (10, 10))
        assert not viewer.panel.settings.points
        set_k(viewer, 3)
        push(viewer, "Save")
        assert len(viewer.content.legend.ids) == 3

    marks = np.zeros(photo.shape[:2], np.uint8)
    marks[5:15, 5:15], marks[30:40, 60:80] = 1, 4
    for use, flags in [
        (with_marks, ["--marks", save("marks.png", marks)]),
        (with_texture, ["-k", 2, "--texture"]),
    ]:
        finished = session(use, save("a.png", photo), *flags)
        assert_command_makes_the_same_files(run, finished.out, "outputs/a")


@pytest.mark.parametrize(
    "arguments",
    [
        "regions a.png",
        "a.png --model model.json",
        "a.png --merge dark=1,2",
        "a.png --max-iter 0",
        "a.png --find red",
    ],
)
def test_results_that_cannot_be_refitted_have_no_panel(run, session, photo, arguments):
    def use(viewer):
        place(viewer, (10, 10))
        press(viewer, "home", "right", "m", " ")
        seen.append((hasattr(viewer, "panel"), viewer.view))

    seen = []
    run("fit", save("a.png", photo), "-k", 3)
    session(use, *arguments.split())
    assert seen == [(False, "mean")]


def test_a_failed_save_keeps_the_earlier_files(session, photo):
    def use(viewer):
        before = contents("outputs")
        set_k(viewer, 2)
        push(viewer, "Save")
        assert "select" in viewer.panel.status.get_text()
        assert contents("outputs") == before

    assert "segment a.png" not in session(use, save("a.png", photo), "--select", 5).out


def test_with_json_every_line_of_output_is_json(session, photo):
    finished = session(lambda viewer: push(viewer, "x", "Save"), save("a.png", photo), "--json")
    assert len([json.loads(line) for line in finished.out.splitlines()]) == 2
    assert "segment a.png" in finished.err


@pytest.mark.skipif(sys.platform == "win32", reason="it is about POSIX shells")
def test_a_shell_reads_the_printed_words_back():
    words = ["it's $HOME; `a` *", "two\nlines\x1b[2J", "bytes\udcff", "é", "", "-0.5,1 2,3"]
    line = shell_line(["printf", "%s\\0", *words])
    echoed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert (line.isprintable(), os.fsdecode(echoed).split("\0")[:-1]) == (True, words)


def test_the_command_takes_starting_centres(run, photo):
    assert run(save("a.png", photo), "--init", "0.9,0.8,0.7 0,0,0", "--ids").status == 0
    expected = segment_image(photo, init=[[0.9, 0.8, 0.7], [0, 0, 0]]).labels
    assert np.array_equal(read("outputs/a/ids.png"), expected)
    for wrong in "0,0 1,1", "0,0,0 1,1", "nan,0,0", "frist", "":
        assert "--init must be" in run("a.png", "--init", wrong).error


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_says_so_and_keeps_the_files(tmp_path, photo):
    hidden = "DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND"
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    command = sys.executable, "-m", "segment", save(tmp_path / "a.png", photo), "--show"
    finished = subprocess.run(
        [*command, "-o", tmp_path], env=environment, capture_output=True, text=True, check=False
    )
    assert "cannot open a window: there is no display" in finished.stderr
    assert (tmp_path / "a/labels.png").exists()
