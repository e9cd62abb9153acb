"""Reading and writing video with PyAV: MP4, MOV, AVI, WebM and MKV."""

import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from segment.arrays import Array
from segment.errors import InputError
from segment.io.photos import picture_raster
from segment.io.raster import DecodeOptions, Geometry, check_size, upright
from segment.io.stored import VIDEO, Part, StoredImage, chunks_in_flight
from segment.notices import report_progress

_CHUNK_PIXELS = 1 << 21
_BROKEN = "the video is truncated or damaged; copy or export it again"
_NO_STAMP = -(2**63)
_USUAL_RATE = Fraction(25)  # For a file that states none
_HDR_CURVES = 16, 18  # PQ and HLG, as CICP codes
_BT709, _SRGB_CURVE = 1, 13
# The EXIF orientation for the signs of a display matrix's upper left 2×2 entries
_ORIENTATIONS = {
    **{(1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4},
    **{(0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8},
}
_H264 = {"crf": "18", "preset": "superfast"}
_ENCODER_THREADS = 4  # Fixed, because the bytes of the file depend on it
_log_lock = threading.Lock()


class FrameIndex(NamedTuple):
    """The time stamp of every frame and the number of every key frame, each as packed int64."""

    stamps: bytes
    keys: bytes


class Video(StoredImage):
    """A video's frames, upright, as a time series.

    Frames can only be decoded in order, from a key frame on. So one decoder serves all threads, and
    keeps its last frames for the chunks that are asked for slightly out of turn.
    """

    kind = VIDEO
    is_lossy = True

    def __init__(
        self, path: Path, demuxer: str, options: DecodeOptions, index: FrameIndex | None = None
    ) -> None:
        self._path, self._demuxer, self._threads = path, demuxer, options.threads
        with self._open() as container:
            codec = _stream_of(container).codec_context
            check_size((codec.height or 1, codec.width or 1), options.max_pixels)
        index = index or self._index()
        super().__init__(path, demuxer, options, index)
        self._stamps, self._keys = (np.frombuffer(packed, np.int64) for packed in index)
        self._has_stamps = self._stamps[0] != _NO_STAMP and bool(np.all(np.diff(self._stamps) > 0))

        with self._open() as container:
            stream = _stream_of(container)
            first = next(container.decode(stream))
            self.rate = Fraction(stream.average_rate or stream.guessed_rate or _USUAL_RATE)
            self._tick = Fraction(stream.time_base)
            self.aspect = Fraction(stream.sample_aspect_ratio or 1)  # A pixel's width over height
        self._orientation = _orientation_of(first)
        self.aspect **= -1 if self._orientation > 4 else 1
        plane = self._plane(first, VideoReformatter())
        self.shape, self.dtype = (len(self._stamps), *plane.shape), plane.dtype
        height, width = plane.shape[:2]
        self.chunk_shape = max(1, _CHUNK_PIXELS // (height * width)), height, width
        self.geometry = Geometry("tyx", interval=float(1 / self.rate))

        self._lock = threading.Lock()
        self._recent: dict[int, Any] = {}
        self._n_recent = self.chunk_shape[0] * chunks_in_flight(options.threads)
        self._frames: Iterator[Any] = iter(())
        self._next = len(self._stamps)  # The number of the frame that `_frames` gives next

    def read(self, part: Part) -> Array:
        numbers = range(part[0].start, part[0].stop)
        values = np.empty((len(numbers), *self.shape[1:]), self.dtype)
        reformatter = VideoReformatter()
        for plane, number in zip(values, numbers, strict=True):
            with self._lock:
                frame = self._frame(number)
            plane[...] = self._plane(frame, reformatter)
        return values[:, part[1], part[2]]

    def timing(self) -> tuple[Fraction, Iterable[int]]:
        """Return a unit in seconds and the time of each frame in it, from 0."""
        stamps = self._stamps - self._stamps[0]
        steady = np.arange(len(stamps)) * float(1 / self.rate / self._tick)
        if self._has_stamps and np.abs(stamps - steady).max() > 1:  # As phones record
            return self._tick, map(int, stamps)
        return 1 / self.rate, range(len(stamps))

    def _open(self) -> Any:
        """Return the container. With its demuxer fixed, no file is taken for a list of URLs."""
        options = {"protocol_whitelist": "file"}
        try:
            return av.open(f"file:{self._path}", format=self._demuxer, options=options)
        except (av.InvalidDataError, EOFError) as error:
            raise InputError(_BROKEN) from error

    def _index(self) -> FrameIndex:
        """Return the index, by decoding every frame: a container's own count is not reliable."""
        stamps, keys, size = array("q"), array("q"), None
        n_packets = self._count_packets()
        try:
            for frame in self._decoded():
                if frame.is_corrupt or frame.decode_error_flags:
                    raise _damaged(len(stamps))
                if (size := size or (frame.width, frame.height)) != (frame.width, frame.height):
                    raise InputError(f"its size changes at frame {len(stamps):,}; cut it there")
                if frame.key_frame:
                    keys.append(len(stamps))
                stamps.append(_NO_STAMP if frame.pts is None else frame.pts)
                report_progress("frames", len(stamps), n_packets)
        except av.FFmpegError as error:
            raise _damaged(len(stamps)) from error
        if not stamps:
            raise InputError(_BROKEN)
        return FrameIndex(stamps.tobytes(), keys.tobytes())

    def _count_packets(self) -> int:
        """Return the number of the video's packets, or raise `InputError` if any is cut or gone.

        FFmpeg would end the video there, or go on after the gap, and each container shows it in
        another way.
        """
        count, size = 0, self._path.stat().st_size
        with _error_log() as log, self._open() as container:
            stream = _stream_of(container)
            try:
                for packet in container.demux(stream):
                    if packet.is_corrupt:
                        raise InputError(_BROKEN)
                    count += packet.size > 0
            except av.FFmpegError as error:
                raise InputError(_BROKEN) from error
            if self._demuxer == "mov":
                is_cut = any(entry.pos + entry.size > size for entry in stream.index_entries)
            elif self._demuxer == "avi":
                n_listed = sum(entry.size > 0 for entry in stream.index_entries)
                is_cut = count < n_listed or _riff_length(self._path) > size
            else:
                is_cut = any(source.startswith(self._demuxer) for _, source, _ in log)
        if is_cut:
            raise InputError(_BROKEN)
        return count

    def _decoded(self, stamp: int | None = None) -> Iterator[Any]:
        """Yield the frames from the first, or from the key frame with this time stamp."""
        return _decode(self._open(), self._threads, stamp)

    def _frame(self, number: int) -> Any:
        """Return a frame, from among the recent ones or else by decoding up to it."""
        if number not in self._recent:
            # The frames just before it are likely to be asked for as well.
            earliest = max(number - self._n_recent + 1, 0)
            n_keys = bisect_right(self._keys, earliest) if self._has_stamps else 0
            key = int(self._keys[n_keys - 1]) if n_keys else 0
            if not key <= self._next <= number:
                self._seek(key)
        while number not in self._recent:
            frame = next(self._frames, None)
            if frame is None or (self._has_stamps and frame.pts != self._stamps[self._next]):
                raise InputError("the video changed while it was read")
            self._recent.pop(self._next, None)
            self._recent[self._next] = frame
            self._next += 1
            if len(self._recent) > self._n_recent:
                del self._recent[next(iter(self._recent))]
        if self._next == len(self._stamps):
            self._frames = iter(())  # This closes the file.
        return self._recent[number]

    def _seek(self, key: int) -> None:
        """Go on from this key frame, or from the start if the container cannot find it."""
        self._frames, self._next = self._decoded(), 0
        if key:
            frames = self._decoded(stamp := int(self._stamps[key]))
            if (first := next(frames, None)) is not None and first.pts == stamp:
                self._frames, self._next = chain([first], frames), key

    def _plane(self, frame: Any, reformatter: Any) -> Array:
        """Return a frame as upright (H, W, C) values: grey at its depth, or else 8-bit sRGB."""
        components = frame.format.components
        if len(components) == 1 and not frame.format.has_palette:
            target = "gray" if components[0].bits <= 8 else "gray16le"
        else:
            target = "rgb48le" if frame.color_trc in _HDR_CURVES else "rgb24"
        values = np.atleast_3d(reformatter.reformat(frame, format=target, threads=1).to_ndarray())
        if target == "rgb48le":
            info = {"cicp": (frame.color_primaries, frame.color_trc)}
            deep = picture_raster(values.copy(), False, info, DecodeOptions(values.size)).values
            values = (deep >> 8).astype(np.uint8)
        return upright(values, self._orientation)


def _decode(container: Any, threads: int, stamp: int | None) -> Iterator[Any]:
    """Yield the frames, from the one with any given time stamp on, and close the container."""
    with container:
        stream = _stream_of(container)
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = min(threads, 8)
        if stamp is None:
            yield from container.decode(stream)
        else:
            container.seek(stamp, stream=stream)
            yield from dropwhile(lambda frame: (frame.pts or 0) < stamp, container.decode(stream))


def _stream_of(container: Any) -> Any:
    """Return the first video stream that is not an album's cover."""
    for stream in container.streams.video:
        if not stream.disposition & av.stream.Disposition.attached_pic:
            if stream.codec_context is None:
                raise InputError("its codec is not known; convert it to H.264")
            return stream
    raise InputError("the file holds no video")


@contextmanager
def _error_log() -> Iterator[list[tuple[int, str, str]]]:
    """Yield the list of FFmpeg's errors in this thread, each as (level, source, message)."""
    with _log_lock, av.logging.Capture() as log:
        level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips)


def _riff_length(path: Path) -> int:
    """Return how many bytes an AVI says that it has. A long one is several RIFF chunks."""
    end = 0
    with path.open("rb") as file:
        while (header := file.read(8)).startswith(b"RIFF"):
            end = file.tell() + int.from_bytes(header[4:], "little")
            file.seek(end + end % 2)
    return end


def _damaged(number: int) -> InputError:
    return InputError(f"the video is damaged near frame {number:,}; copy or export it again")


def _orientation_of(frame: Any) -> int:
    """Return the EXIF orientation that a frame's display matrix amounts to."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    signs = np.rint(entries / max(np.abs(entries).max(), 1)).astype(int)
    return _ORIENTATIONS.get(tuple(signs.tolist()), 1)


def write_video(file: BinaryIO, frames: Iterable[Array], like: Video) -> None:
    """Write (H, W, 3) uint8 frames as H.264 in MP4, with the timing of another video."""
    # Chroma at half the resolution, which every player takes, needs even sides.
    layout = "yuv444p" if like.shape[1] % 2 or like.shape[2] % 2 else "yuv420p"
    reformatter = VideoReformatter()

    def as_yuv(rgb: Array) -> Any:
        return reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(rgb), "rgb24"),
            format=layout,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )

    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", like.rate, _H264)
        codec = stream.codec_context
        codec.pix_fmt, codec.color_range = layout, ColorRange.MPEG
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_CURVE
        _encode(container, stream, map(as_yuv, frames), like)


def write_ids(file: BinaryIO, frames: Iterable[Array], like: Video, n_ids: int) -> None:
    """Write (H, W) label images as the grey levels of lossless FFV1 in Matroska."""
    layout, dtype = ("gray", np.uint8) if n_ids < 256 else ("gray16le", np.uint16)
    with av.open(file, "w", format="matroska", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("ffv1", like.rate)
        stream.codec_context.pix_fmt = layout
        planes = (av.VideoFrame.from_ndarray(ids.astype(dtype), layout) for ids in frames)
        _encode(container, stream, planes, like)


def _encode(container: Any, stream: Any, frames: Iterable[Any], like: Video) -> None:
    tick, stamps = like.timing()
    codec = stream.codec_context
    codec.height, codec.width = like.shape[1:3]
    codec.time_base, codec.sample_aspect_ratio = tick, like.aspect
    codec.thread_type, codec.thread_count = "FRAME", _ENCODER_THREADS
    for frame, stamp in zip(frames, stamps, strict=True):
        frame.pts, frame.time_base = stamp, tick
        container.mux(stream.encode(frame))
    container.mux(stream.encode())
