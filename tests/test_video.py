"""Videos that PyAV wrote, through the library and the command, and read back with PyAV."""

import json
import pickle
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas
import pytest
from PIL import Image
from stored_files import CODECS
from stored_files import video as write

from segment import InputError, segment_image
from segment.io import video


def scene(n_frames=20, height=48, width=64):
    """A green square that moves over brown, and its mask."""
    inside = np.zeros((n_frames, height, width), bool)
    for time, plane in enumerate(inside):
        plane[8:24, 2 * time % 44 :][:, :16] = True
    return np.where(inside[..., None], [40, 200, 60], [110, 70, 40]).astype(np.uint8), inside


def read(name, layout="rgb24"):
    """The frames, their times and the rate."""
    with av.open(str(name)) as container:
        frames = list(container.decode(video=0))
        rate = Fraction(container.streams.video[0].average_rate)
    values = np.array([frame.to_ndarray(format=layout) for frame in frames])
    return values, [frame.time for frame in frames], rate


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(video, "_CHUNK_PIXELS", 2 * 48 * 64)


@pytest.mark.parametrize("suffix", CODECS)
def test_a_video_is_one_fit_with_a_row_for_each_frame(run, suffix):
    frames, _, rate = read(write(f"a.{suffix}", scene()[0]))
    expected = segment_image(frames, 2, stack_axis="time")
    report = json.loads(run(f"a.{suffix}", "-k", 2, "--ids", "--json").out)
    assert (report["times"], report["height"], report["width"]) == (20, 48, 64)
    assert [row["pixels"] for row in report["clusters"]] == expected.legend.counts.tolist()
    table = pandas.read_csv("outputs/a/clusters.csv")
    pandas.testing.assert_frame_equal(table, pandas.DataFrame(expected.stats()), check_dtype=False)
    assert np.array_equal(read("outputs/a/ids.mkv", "gray")[0], expected.labels)
    mean, _, mean_rate = read("outputs/a/mean.mp4")
    assert mean_rate == rate
    assert np.abs(mean - expected.render("mean").astype(int)).mean() < 2


def test_selections_and_overlays_are_videos(run):
    frames, inside = scene()
    write("a.mkv", frames, "ffv1", layout="bgr0")
    flags = "-k", 2, "--select", "@5,10", "--overlay", "--masks"
    assert "5,120 pixels, 8.33%" in run("a.mkv", *flags).out
    for name in "selection", "masks/2":
        assert np.array_equal(read(f"outputs/a/{name}.mp4", "gray")[0] > 127, inside)
    changes = np.abs(read("outputs/a/selection-overlay.mp4")[0] - frames.astype(int)).max(axis=-1)
    assert changes[:, 32:].max() < 8 < changes[inside].mean()
    assert read("outputs/a/overlay.mp4")[0].shape == frames.shape


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_frames_are_turned_upright(run, degrees, is_mirrored):
    frames, inside = scene(3)
    write("a.mp4", frames, prepare=lambda stream: stream.set_display_rotation(degrees, is_mirrored))
    assert run("a.mp4", "-k", 2).status == 0
    shown = np.rot90(inside, degrees // 90, (1, 2))[..., :: -1 if is_mirrored else 1]
    assert np.array_equal(read("outputs/a/mean.mp4")[0][..., 1] > 135, shown)


def test_uneven_times_odd_sides_and_oblong_pixels_are_kept(run):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    frames = scene(5, 47, 63)[0]
    write("a.mp4", frames, rate=30, layout="yuv444p", stamps=[0, 1, 2, 9, 30], prepare=stretch)
    assert run("a.mp4", "-k", 2).status == 0
    mean, times, _ = read("outputs/a/mean.mp4")
    assert (mean.shape, times) == (frames.shape, pytest.approx(read("a.mp4")[1]))
    with av.open("outputs/a/mean.mp4") as container:
        assert Fraction(container.streams.video[0].sample_aspect_ratio) == Fraction(4, 3)


def test_an_avi_that_ends_by_holding_a_frame_is_whole(tmp_path):
    with av.open(path := str(tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("mpeg4", 25)
        stream.codec_context.height, stream.codec_context.width = 48, 64
        for packet in [
            *stream.encode(av.VideoFrame.from_ndarray(scene(1)[0][0])),
            *stream.encode(),
        ]:
            packet.duration = 3
            container.mux(packet)
    with av.open(path) as container:
        assert container.streams.video[0].frames == 3
    assert segment_image(path, 2).labels.shape == (1, 48, 64)


def test_deep_grey_keeps_its_values(tmp_path):
    frames = np.where(scene(3)[1], 3001, 1000).astype(np.uint16)
    result = segment_image(write(tmp_path / "a.mkv", frames, "ffv1", layout="gray16le"), 2)
    assert result.stats()["gray"].tolist() == [1000, 3001] * 3


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        ("webm", {}),
        ("mp4", {"x264-params": "open-gop=1"}),
        ("mkv", {"codec": "mpeg2video", "bf": "2"}),
        ("avi", {"bf": "2"}),
        ("avi", {"codec": "libx264"}),
    ],
)
def test_frames_can_be_read_in_any_order_and_in_another_process(
    tmp_path, monkeypatch, suffix, settings
):
    monkeypatch.setattr(video, "chunks_in_flight", lambda threads: 2)
    frames = read(path := write(tmp_path / f"a.{suffix}", scene(40)[0], **settings))[0]
    stored = segment_image(path, 1).image.stored
    for image in stored, pickle.loads(pickle.dumps(stored)):
        for time in np.random.default_rng(0).permutation(40).tolist():
            part = slice(time, time + 1), slice(0, 48), slice(0, 64)
            assert np.array_equal(image.read(part)[0], frames[time])


def test_models_masks_and_folders_of_videos(run):
    Path("in").mkdir()
    frames, inside = scene()
    write("in/a.mkv", frames, "ffv1", layout="bgr0")
    Image.fromarray(np.full_like(frames[0], 255)).save("in/white.png")
    Image.fromarray(np.indices(inside.shape[1:])[0] < 16).save("top.png")
    fitted = run("fit", "in", "-k", 3, "--jobs", 1)
    assert [line.split()[2] for line in fitted.out.splitlines()[1:]] == ["56,320", "5,120", "3,072"]
    assert run("in", "--model", "model.json", "--mask", "top.png", "--jobs", 1).status == 0
    assert pandas.read_csv("outputs/summary.csv").pixels.tolist() == [17920, 2560, 0, 0, 0, 1024]


@pytest.mark.parametrize("suffix", CODECS)
def test_a_truncated_video_is_an_error(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", scene(30)[0])
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    data = path.read_bytes()
    for length in 20, *(start + extra for start, size in packets for extra in (0, size // 2)):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=rf"a\.{suffix}: .*truncated"):
            segment_image(path, 1)


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_a_damaged_frame_is_an_error(run, suffix):
    frames = np.random.default_rng(0).integers(0, 256, (12, 48, 64, 3), np.uint8)
    data = bytearray(Path(write(f"a.{suffix}", frames)).read_bytes())
    start = len(data) * 2 // 3
    data[start : start + 900] = bytes(900)
    Path(f"a.{suffix}").write_bytes(data)
    assert "damaged" in run(f"a.{suffix}").error
    assert not Path("outputs").exists()
