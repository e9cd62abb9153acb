"""The model file: versioned JSON that holds all that it takes to apply a model."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.arrays import Floats
from segment.colors.notation import parse_colors, to_hex
from segment.errors import InputError, OptionError, SegmentError, require_valid
from segment.features.groups import REGISTRY, FeatureGroups, group_class
from segment.features.pixelwise import Color, Position
from segment.features.space import SHARES, FeatureSpace
from segment.image.ranges import ValueRange
from segment.io.writing import explaining_errors, sole_writer, text_writer, write_whole
from segment.keywords import require_name
from segment.model.classes import Classes
from segment.model.model import FittedModel
from segment.options import MAX_CLUSTERS, ImageOptions

if TYPE_CHECKING:
    from segment.mrf.smoothing import Smoothing

_FORMAT = "segment-model"
_VERSION = 3
_REQUIRED_KEYS = (
    "format", "version", "channels", "color_space", "features", "position_weight", "scale",
    "spreads", "fixed_colors", "clusters",
)  # fmt: skip
_OPTIONAL_KEYS = "bands", "smooth", "classes"  # And a section for each feature group
_MAX_BYTES = 1 << 28


def to_json(model: FittedModel) -> str:
    """Return the text of a model's file, with a line for each key and for each cluster."""
    color, position = model.space.color, model.space.position
    has_z = "z" in position.coordinates
    flags = [channel in color.channels for channel in range(color.n_channels)]
    flags += [letter in position.coordinates for letter in "xy"] + [True] * has_z
    optional: dict[str, Any] = {"bands": color.bands} if color.bands else {}
    optional |= {group.option: group.to_section() for group in model.space.groups}
    of_clusters: dict[str, list[Any]] = {}
    if model.smoothing:
        from segment.mrf.file import smoothing_fields

        optional["smooth"], of_clusters = smoothing_fields(model.smoothing)
    is_plain = model.classes.is_plain
    of_ids: dict[str, list[Any]]
    if is_plain:
        of_ids = {"color": to_hex(model.colors), "label_color": to_hex(model.label_colors)}
    else:
        of_ids = {"class": model.classes.ids.tolist()}
    # A model is written in the oldest version that holds it, so that older releases can read it.
    versions = [group.file_version for group in model.space.groups]
    version = max([2 if optional or has_z or not is_plain else 1, *versions])
    head = {
        "format": _FORMAT,
        "version": version,
        "channels": color.n_channels,
        "color_space": color.space,
        "features": "".join(str(int(flag)) for flag in flags),
        "position_weight": position.weight,
        "scale": {"depth": color.range.storage, "low": color.range.low, "span": color.range.span},
        "spreads": model.space.deviations,
        "fixed_colors": model.has_fixed_colors,
        **optional,
    }
    columns = {
        "id": range(1, len(model.centers) + 1),
        **of_ids,
        "tie_rank": np.argsort(model.tie_order).tolist(),
        "center": model.centers.tolist(),
        **of_clusters,
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    lines = "".join(f'  "{name}": {json.dumps(value)},\n' for name, value in head.items())
    classes = "" if is_plain else _listing("classes", _class_rows(model)) + ",\n"
    return f"{{\n{lines}{classes}{_listing('clusters', rows)}\n}}\n"


def _class_rows(model: FittedModel) -> list[dict[str, Any]]:
    """Return the rows of the file's "classes"."""
    ids, names = model.classes.used, model.classes.names
    colors = to_hex(model.colors[ids - 1]), to_hex(model.label_colors[ids - 1])
    return [
        {"id": number, "name": names.get(number), "color": color, "label_color": label_color}
        for number, color, label_color in zip(ids.tolist(), *colors, strict=True)
    ]


def _listing(name: str, rows: Iterable[dict[str, Any]]) -> str:
    lines = ",\n".join(f"    {json.dumps(row)}" for row in rows)
    return f'  "{name}": [\n{lines}\n  ]'


def check_replaceable(path: Path) -> None:
    """Raise SegmentError unless `path` is free, empty, or a model that is as it was written."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with explaining_errors(path):
        if path.is_file() and _is_as_written(path):
            return
    problem = "exists and is not a model as we wrote it, so it is kept"
    raise SegmentError(f"{path} {problem}; move it, or choose another name")


def write_model(path: Path, model: FittedModel) -> None:
    text = to_json(model)
    with sole_writer(path):
        check_replaceable(path)
        write_whole(path, text_writer(f"{text}{_checksum_line(text)}\n"))


def _checksum_line(text: str) -> str:
    """Return the text's CRC-32 in spaces and tabs, so that the JSON needs no key for it."""
    return f"{zlib.crc32(text.encode()):032b}".replace("0", " ").replace("1", "\t")


def _is_as_written(path: Path) -> bool:
    """Return whether a model matches its checksum, or if it has none, holds just what we write."""
    try:
        model, text = read_model(path), path.read_text("utf-8")
    except (SegmentError, UnicodeError):
        return False
    *lines, last = text.splitlines()
    if len(last) == len(_checksum_line("")) and last.isspace():
        return last == _checksum_line("\n".join(lines) + "\n")
    return bool(json.loads(text.encode()) == json.loads(to_json(model)))


def read_model(path: Path) -> FittedModel:
    """Return the model in a file, or raise an error that says what is wrong with it."""
    try:
        require_valid(path.stat().st_size <= _MAX_BYTES, "it is too large")
        document = json.loads(path.read_bytes())
        require_valid(
            isinstance(document, dict) and document.get("format") == _FORMAT, "wrong format"
        )
        if (version := document["version"]) > _VERSION:
            raise SegmentError(f"{path} is a version {version} model; upgrade segment to read it")
        require_valid(version in range(1, _VERSION + 1), "unknown version")
        for key in _REQUIRED_KEYS:
            require_valid(key in document, f"{key!r} is missing")
        if unknown := sorted(document.keys() - {*_REQUIRED_KEYS, *_OPTIONAL_KEYS, *REGISTRY}):
            problem = f"has a section {unknown[0]!r:.60} that this release does not know"
            raise SegmentError(f"{path} {problem}; upgrade segment to read it")
        return FittedModel(**_fields(document))
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged or not a model ({cause}); fit it again") from error


def _fields(document: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `FittedModel`, or raise ValueError."""
    space, clusters = _space(document), document["clusters"]
    require_valid(0 < len(clusters) <= MAX_CLUSTERS, "bad number of clusters")
    ids = [row["id"] for row in clusters]
    require_valid(ids == list(range(1, len(clusters) + 1)), "ids out of order")
    centers = np.array([row["center"] for row in clusters], np.float64)
    is_shaped = centers.shape == (len(clusters), len(space.deviations))
    require_valid(is_shaped and bool((np.abs(centers) < 1e150).all()), "bad centres")
    return {
        "space": space,
        "smoothing": _smoothing(document, space, centers),
        "centers": centers,
        "has_fixed_colors": bool(document["fixed_colors"]),
        "tie_order": np.argsort([int(row["tie_rank"]) for row in clusters], kind="stable"),
        **_of_ids(document, clusters),
    }


def _space(document: dict[str, Any]) -> FeatureSpace:
    """Return the feature space, or raise ValueError."""
    stated = document["scale"]
    scale = ValueRange(stated["depth"], float(stated["low"]), float(stated["span"]))
    require_valid(scale.storage in ("uint8", "integer", "float"), "unknown depth")
    names = "color_space", "position_weight"
    options = ImageOptions(**{name: document[name] for name in names}, bands=document.get("bands"))
    n_channels, flags = document["channels"], ["01".index(flag) for flag in document["features"]]
    is_sized = isinstance(n_channels, int) and n_channels > 0 and len(flags) - n_channels in (2, 3)
    require_valid(is_sized, "features do not match channels")
    bands = options.band_numbers
    require_valid(bands is None or len(bands) in (1, n_channels), "bands do not match channels")
    require_valid(options.color_space != "lab" or n_channels in (1, 3), "bad colour space")
    color = Color(
        n_channels, options.color_space, tuple(compress(range(n_channels), flags)), scale, bands
    )
    position = Position(
        "".join(compress("xyz", flags[n_channels:])), float(document["position_weight"])
    )
    groups = _groups(document, n_channels)
    n_features = len(color) + groups.n_channels + len(position)
    deviations = tuple(map(float, document["spreads"]))
    is_scaled = all(0 < number < 1e150 for number in (*deviations, scale.span))
    require_valid(
        is_scaled and math.isfinite(scale.low) and 0 < len(deviations) == n_features,
        "bad scaling",
    )
    space = FeatureSpace(color, position, deviations, groups)
    offsets, divisors = space.units(SHARES)
    # Features have to stay small enough to square. Only floats can be as tiny as their divisors.
    values = np.abs(offsets) + (1e-150 if scale.storage == "float" else 255)
    require_valid(bool((values * 1e-150 < divisors).all()), "bad scaling")
    return space


def _of_ids(document: dict[str, Any], clusters: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the fields of `FittedModel` that describe ids."""
    if "classes" in document:
        return _read_classes(document["classes"], clusters)
    return {
        "colors": parse_colors([row["color"] for row in clusters]),
        "label_colors": parse_colors([row["label_color"] for row in clusters]),
    }


def _read_classes(rows: list[dict[str, Any]], clusters: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the classes and colours, as fields of `FittedModel`, or raise ValueError."""
    ids = [cluster["class"] for cluster in clusters]
    are_ids = all(type(number) is int and 1 <= number <= MAX_CLUSTERS for number in ids)
    are_listed = are_ids and [row["id"] for row in rows] == sorted(set(ids))
    require_valid(are_listed, "classes do not match clusters")
    names = {int(row["id"]): row["name"] for row in rows if row["name"] is not None}
    try:
        for name in names.values():
            require_name(name)
    except OptionError:
        raise ValueError("bad name") from None
    classes = Classes.of(np.array(ids), names)
    colors, label_colors = np.zeros((2, classes.highest, 3), np.uint8)
    colors[classes.used - 1] = parse_colors([row["color"] for row in rows])
    label_colors[classes.used - 1] = parse_colors([row["label_color"] for row in rows])
    return {"given_classes": classes, "colors": colors, "label_colors": label_colors}


def _groups(document: dict[str, Any], n_channels: int) -> FeatureGroups:
    stored = [option for option in REGISTRY if option in document]
    return FeatureGroups.of(
        [group_class(option).from_section(dict(document[option]), n_channels) for option in stored]
    )


def _smoothing(document: dict[str, Any], space: FeatureSpace, centers: Floats) -> Smoothing | None:
    if not ("smooth" in document or space.stride > 1):
        return None
    from segment.mrf.file import read_smoothing

    return read_smoothing(document["smooth"], document["clusters"], space, centers)
