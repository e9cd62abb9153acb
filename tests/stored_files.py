"""Making the files that are read by chunks, each with its own library."""

from fractions import Fraction

import av
import tifffile
import zarr

CODECS = {"mp4": "libx264", "mov": "libx264", "avi": "mpeg4", "webm": "libvpx", "mkv": "libx264"}
NTSC = Fraction(30000, 1001)


def ome_zarr(
    path, values, axes, version="0.5", scale=None, translation=None, chunk=32, shards=None
):
    """Write an OME-Zarr of one level, and return its array."""
    kinds = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    space = {"type": "space", "unit": "micrometer"}
    steps = [{"type": "scale", "scale": scale or [1] * len(axes)}]
    steps += [{"type": "translation", "translation": translation}] if translation else []
    multiscale = {
        "axes": [{"name": name, **kinds.get(name, space)} for name in axes],
        "datasets": [{"path": "0", "coordinateTransformations": steps}],
    }
    if version == "0.4":
        attributes = {"multiscales": [multiscale | {"version": version}]}
        options = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    else:
        attributes = {"ome": {"version": version, "multiscales": [multiscale]}}
        options = {"dimension_names": list(axes)}
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)
    chunks = tuple(1 if name in "tc" else chunk for name in axes)
    return group.create_array("0", data=values, chunks=chunks, shards=shards, **options)


def slide(path, rgb, **options):
    """Write an SVS as Aperio's scanners do: the image, a thumbnail, a level and a label."""
    start = "Aperio Image Library v12\r\n"
    options |= {"metadata": None, "description": f"{start}{rgb.shape}|AppMag = 40|MPP = 0.2500"}
    with tifffile.TiffWriter(path) as file:
        file.write(rgb, tile=(32, 32), **options)
        file.write(rgb[::8, ::8], **options)
        file.write(rgb[::4, ::4], tile=(32, 32), **options)
        file.write(rgb[:16, :16], subfiletype=1, metadata=None, description=f"{start}label 16x16")
    return path


def video(
    name, frames, codec=None, rate=NTSC, layout="yuv420p", stamps=None, prepare=None, **settings
):
    suffix = str(name).rpartition(".")[2]
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    with av.open(str(name), "w", options=options) as container:
        stream = container.add_stream(codec or CODECS[suffix], rate, {"g": "6", **settings})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = layout
        if prepare:
            prepare(stream)
        for stamp, values in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(values, "rgb24" if values.ndim == 3 else layout)
            frame.pts, frame.time_base = stamp, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return name
