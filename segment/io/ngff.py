"""Reading and writing OME-Zarr: versions 0.4 and 0.5 of OME's next-generation file format."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import LocalStore

from segment.arrays import Array
from segment.errors import InputError, require_valid
from segment.io.raster import DecodeOptions, Geometry, note_other_frames
from segment.io.stored import ZARR, Part, StoredImage, subsampled, tiles_in, whole_tiles
from segment.io.units import symbol_of, with_steps

_ZARR_FORMATS: dict[str, Any] = {"0.4": 2, "0.5": 3}  # By the version of OME-Zarr
_UNIT_NAMES = {
    symbol_of(name): name
    for name in (
        "picometer angstrom nanometer micrometer millimeter centimeter decimeter meter kilometer "
        "inch foot yard mile"
    ).split()
}
_TOP_SIDE = 1024  # The smallest level of a pyramid fits within this.
_MOST_CHUNK_SIDE, _MOST_UPPER_CHUNK_SIDE = 2048, 512


class Placement(NamedTuple):
    """What labels copy from an OME-Zarr, beside its geometry."""

    version: str = "0.4"
    offsets: tuple[float, ...] = ()  # Of the first pixel along each axis, in pixels


class OmeZarr(StoredImage):
    """The full resolution of an OME-Zarr image. Only files under its own folder are read."""

    kind = ZARR

    def __init__(self, path: Path, options: DecodeOptions) -> None:
        super().__init__(path, options)
        group, multiscale, version = _image_group(path)
        dataset = multiscale["datasets"][0]
        self._array = array = _member(group, dataset["path"])
        roles = _roles(multiscale["axes"], array.shape)
        axes = "".join(axis for axis in "tzyx" if axis in roles)
        self._order = [i for role in "tzyxc-" for i, own in enumerate(roles) if own == role]
        kept = self._order[: len(axes)]
        n_channels = math.prod(array.shape[axis] for axis in self._order[len(axes) :])
        self.shape = *(array.shape[axis] for axis in kept), n_channels
        self.dtype = array.dtype.newbyteorder("=")
        tile = [array.chunks[axis] for axis in kept]
        self.chunk_shape = whole_tiles(tile, self.shape, axes, options.max_pixels)

        scales, shifts = _transform([dataset, multiscale], array.ndim)
        steps = {roles[i]: (float(scales[i]), multiscale["axes"][i].get("unit")) for i in kept}
        self.geometry = with_steps(Geometry(axes), steps)
        offsets = (float(shifts[i] / scales[i]) if scales[i] else 0.0 for i in kept)
        self.placement = Placement(version, tuple(offsets))

    def read(self, part: Part) -> Array:
        index = [slice(0, length) for length in self._array.shape]
        for axis, along in zip(self._order, part, strict=False):
            index[axis] = along
        values = read_part(self._array, tuple(index)).transpose(self._order)
        return values.reshape(*values.shape[: len(part)], -1).astype(self.dtype, copy=False)


class _CheckedStore(LocalStore):  # type: ignore[misc]
    """A folder whose Blosc chunks have their length checked. Blosc reads past a cut-off one."""

    blosc_folder: str | None = None

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        data = await super().get(key, prototype, byte_range)
        if data is not None and self.blosc_folder and key.startswith(self.blosc_folder):
            stated = int.from_bytes(data[12:16].to_bytes(), "little")
            require_valid(len(data) >= max(stated, 16), "the chunk is truncated")
        return data


def read_part(array: Any, part: Part, is_tiff: bool = False) -> Array:
    """Return a part of a Zarr array. An error names the first chunk that cannot be decoded."""
    try:
        return np.asarray(array[part])
    except MemoryError:
        raise
    except Exception as error:  # Codecs report damage with every kind of exception.
        tile = array.shards or array.chunks
        for index, extent in tiles_in(part, tile):
            try:
                array[extent]
            except Exception:
                name = f"chunk {array.path}/{array.metadata.encode_chunk_key(index)}"
                if is_tiff:
                    name = f"the tile from {tuple(along.start for along in extent)}"
                raise InputError(f"{name} is damaged; copy the image again") from error
        raise


def _image_group(path: Path) -> tuple[Any, Mapping[str, Any], str]:
    """Return the Zarr group of the image, its entry in "multiscales", and the format's version."""
    # Given a name instead of a store, zarr would take some for URLs.
    group: Any = zarr.open(_CheckedStore(path, read_only=True), mode="r")
    if isinstance(group, zarr.Array):
        raise InputError("it is a plain Zarr array, which does not name its axes as OME-Zarr does")
    group = zarr.open_group(group.store, mode="r", use_consolidated=False)
    if "bioformats2raw.layout" in _ome(group) and "plate" not in _ome(group):
        if "1" in group:
            note_other_frames()
        group = group["0"]
    ome = _ome(group)
    if "plate" in ome or "well" in ome:
        raise InputError("it is a plate or a well; name the folders of its images, such as A/1/0")
    if not ome.get("multiscales"):
        raise InputError("it is a Zarr group, but no OME-Zarr image; name an image's folder in it")
    multiscale = ome["multiscales"][0]
    version = ome.get("version") or multiscale.get("version", "0.4")
    if version not in _ZARR_FORMATS:
        raise InputError(f"it is OME-Zarr {version!s:.20}; convert it to 0.4 or 0.5")
    return group, multiscale, version


def _ome(group: Any) -> Mapping[str, Any]:
    attributes = group.attrs.asdict()
    return dict(attributes.get("ome", attributes))


def _member(group: Any, name: str) -> Any:
    """Return the array of this name in a group, if it is one of numbers."""
    parts = name.replace("\\", "/").split("/")
    leads_out = any(part in (".", "..") or PureWindowsPath(part).drive for part in parts)
    array = None if leads_out else group.get(name)
    if not isinstance(array, zarr.Array):
        raise InputError(f"its pixels are said to be at {name!r:.100}, which is not in its folder")
    if array.dtype.kind not in "buif":
        raise InputError(f"an image is real numbers; got {array.dtype}")
    if not array.shards and "blosc" in repr(array.compressors[-1:]).lower():
        array.store.blosc_folder = f"{array.path}/"
    return array


def _roles(axes: Sequence[Mapping[str, Any]], shape: Sequence[int]) -> str:
    """Return a letter for each axis: t, z, y, x, c for channels, or - to drop it."""
    kinds = [axis.get("type") or {"t": "time", "c": ""}.get(axis["name"], "space") for axis in axes]
    spatial = [
        str(axis["name"]).lower() for axis, kind in zip(axes, kinds, strict=True) if kind == "space"
    ]
    if len(axes) != len(shape) or len(spatial) not in (2, 3) or kinds.count("time") > 1:
        raise InputError(f"its axes are not those of an image of shape {tuple(shape)}")
    in_order = "zyx"[-len(spatial) :]
    names = iter(spatial if sorted(spatial) == sorted(in_order) else in_order)
    roles = [next(names) if kind == "space" else "t" if kind == "time" else "c" for kind in kinds]
    pairs = zip(roles, shape, strict=True)
    return "".join("-" if role in "tz" and length == 1 else role for role, length in pairs)


def _transform(owners: Iterable[Mapping[str, Any]], n_axes: int) -> tuple[Array, Array]:
    """Return the scale and translation along each axis that the owners' transformations make."""
    scales, shifts = np.ones(n_axes), np.zeros(n_axes)
    for step in (step for owner in owners for step in owner.get("coordinateTransformations", ())):
        if "path" in step:
            raise InputError("its scale is kept in another file, which is not opened")
        scale = step.get("scale", 1)
        scales, shifts = scales * scale, shifts * scale + step.get("translation", 0)
    return scales, shifts


class LabelLayout(NamedTuple):
    """The size and position of a label image that is written by chunks."""

    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    geometry: Geometry
    placement: Placement


def write_labels(
    path: Path,
    parts: Iterable[tuple[Part, Array]],
    layout: LabelLayout,
    colors: Mapping[int, Sequence[int]],
    names: Mapping[int, str],
) -> None:
    """Write the parts of a label image as an OME-Zarr pyramid, with each id's RGB and name."""
    shape, chunk_shape, _, (version, _) = layout
    n_levels = 1 + max(0, math.ceil(math.log2(max(shape[-2:]) / _TOP_SIDE)))
    description = {
        "colors": [{"label-value": n, "rgba": [*color, 255]} for n, color in colors.items()],
        "properties": [{"label-value": n, "name": name} for n, name in names.items()],
    }
    own, shared = ({"version": version}, {}) if version == "0.4" else ({}, {"version": version})
    ome = {"multiscales": [_multiscale(layout, n_levels) | own], "image-label": description | own}
    zarr_format = _ZARR_FORMATS[version]
    attributes: Any = {"ome": shared | ome} if shared else ome
    group = zarr.create_group(LocalStore(path), zarr_format=zarr_format, attributes=attributes)
    options: dict[str, Any] = {"dimension_names": list(layout.geometry.axes)}
    if zarr_format == 2:
        options = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}

    levels = []
    for level in range(n_levels):
        sides = *shape[:-2], *(-(-length // 2**level) for length in shape[-2:])
        most = _MOST_UPPER_CHUNK_SIDE if level else _MOST_CHUNK_SIDE
        chunks = tuple(min(*pair, most) for pair in zip(sides, chunk_shape, strict=True))
        dtype = np.min_scalar_type(max(colors))
        levels.append(
            group.create_array(
                str(level), shape=sides, dtype=dtype, chunks=chunks, fill_value=0, **options
            )
        )
    for part, labels in parts:
        for level, array in enumerate(levels):
            source, target = subsampled(part, (1,) * (len(part) - 2) + (2**level,) * 2)
            if labels[source].size:
                array[target] = labels[source]


def _multiscale(layout: LabelLayout, n_levels: int) -> dict[str, Any]:
    """Return the entry of "multiscales" for a pyramid that halves y and x at each level."""
    geometry = layout.geometry
    n_times = geometry.axes.count("t")
    units = {
        "time": geometry.interval and "second",
        "space": _UNIT_NAMES.get(symbol_of(geometry.unit)),
    }
    axes = []
    for name in geometry.axes:
        kind = "time" if name == "t" else "space"
        axes.append({"name": name, "type": kind, **({"unit": units[kind]} if units[kind] else {})})
    spacing = geometry.spacing or (1.0,) * (len(axes) - n_times)
    scales = [*[geometry.interval or 1.0] * n_times, *spacing]
    shifts = np.multiply(scales, layout.placement.offsets or 0).round(12).tolist()
    datasets = []
    for level in range(n_levels):
        scale = [*scales[:-2], *(size * 2**level for size in scales[-2:])]
        steps = [{"type": "scale", "scale": scale}]
        steps += [{"type": "translation", "translation": shifts}] * any(shifts)
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    return {"name": "labels", "axes": axes, "datasets": datasets, "type": "nearest"}
