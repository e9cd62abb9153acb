"""Videos and gigapixel images through the command, from file to file."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import imagecodecs
import numpy as np
import skimage
import tifffile
import zarr

from benchmarks.harness import SEGMENT, cost_of, load, row, table

SAMPLES = Path(__file__).parent.parent / "sample_images"
CLIP_FRAMES = 300
TILE, SIDE = 256, 63_488  # 4.03 gigapixels


def write_clip(path: Path) -> None:
    """Write 720p H.264 at 5 Mbit/s, of a noisy camera that circles over a photo."""
    photo, rng = load(SAMPLES / "coffee.png", 2), np.random.default_rng(0)
    noise = rng.normal(0, 3, (820, 1380, 3)).round().astype(np.int16)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast", "b": "5M"})
        stream.codec_context.width, stream.codec_context.height = 1280, 720
        for angle in np.linspace(0, 2 * math.pi, CLIP_FRAMES, endpoint=False):
            y, x = (round(200 + 200 * turn(angle)) for turn in (math.sin, math.cos))
            down, across = rng.integers(100, size=2)
            frame = photo[y:, x:][:720, :1280] + noise[down:, across:][:720, :1280]
            rgb = frame.clip(0, 255).astype(np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        file.mux(stream.encode())


def write_repeated(clip: Path, path: Path, n_times: int) -> None:
    """Write a clip several times over, without encoding it again."""
    with av.open(path, "w") as file:
        for turn in range(n_times):
            with av.open(clip) as source:
                own = source.streams.video[0]
                stream = file.streams[0] if turn else file.add_stream_from_template(own)
                for packet in filter(lambda packet: packet.size, source.demux(own)):
                    packet.pts += turn * own.duration
                    packet.dts += turn * own.duration
                    packet.stream = stream
                    file.mux(packet)


def video() -> None:
    table("720p video", "Frames", "Arguments", "Time", "Peak memory", "Frames a second")
    with TemporaryDirectory() as name:
        write_clip(short := Path(name, "short.mp4"))
        write_repeated(short, long := Path(name, "long.mp4"), 10)
        cost_of([*SEGMENT, short, "-o", name])  # It may compile.
        runs = (short, 1, ""), (long, 10, ""), (short, 1, "--select 1 --overlay")
        for path, n_times, flags in runs:
            cost, n = cost_of([*SEGMENT, path, *flags.split(), "-o", name]), n_times * CLIP_FRAMES
            row(f"{n:,}", f"`{flags}`" if flags else "none", *cost.cells(), round(n / cost.seconds))


def write_slide(path: Path, side: int = SIDE) -> None:
    """Write an SVS of JPEG tiles that repeats a stained section."""
    section = skimage.data.immunohistochemistry()
    corners = [(y, x) for y in (0, TILE) for x in (0, TILE)]
    jpegs = {
        at: imagecodecs.jpeg8_encode(section[at[0] :, at[1] :][:TILE, :TILE], 70) for at in corners
    }
    options = {"dtype": np.uint8, "tile": (TILE, TILE), "compression": "jpeg", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        starts = range(0, side, TILE)
        tiles = (bytes(jpegs[y % (2 * TILE), x % (2 * TILE)]) for y in starts for x in starts)
        description = "Aperio Image Library|MPP = 0.25"
        file.write(tiles, shape=(side, side, 3), description=description, **options)


def write_zarr(path: Path, side: int = SIDE) -> None:
    """Write an OME-Zarr that repeats a stained section. Its chunks are links to a few files."""
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space"} for n in "yx")]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 3}]}]
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    array = zarr.create_group(path, attributes={"ome": ome}).create_array(
        "0", shape=(3, side, side), dtype=np.uint8, chunks=(1, 1024, 1024)
    )
    array[:, :1024, :1024] = np.tile(skimage.data.immunohistochemistry().transpose(2, 0, 1), (2, 2))
    for channel, y, x in np.ndindex(array.cdata_shape):
        if y or x:
            (chunk := path / f"0/c/{channel}/{y}/{x}").parent.mkdir(exist_ok=True)
            chunk.hardlink_to(path / f"0/c/{channel}/0/0")


def slides() -> None:
    table(f"{SIDE**2 / 1e9:.2f} gigapixels of colour", "Input", "Time", "Peak memory")
    for file, write in ("slide.svs", write_slide), ("image.ome.zarr", write_zarr):
        with TemporaryDirectory() as name:
            write(path := Path(name, file))
            row(f"`{file}`", *cost_of([*SEGMENT, path, "-o", name]).cells())
