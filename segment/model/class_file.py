"""The part of a model file that lists the ids, once marks or a merge have set them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from segment.errors import OptionError
from segment.fields import require_name
from segment.options import MAX_CLUSTERS
from segment.result.classes import Classes
from segment.view.colors import parse_colors, to_hex

if TYPE_CHECKING:
    from segment.model.model import Model


def class_rows(model: Model) -> list[dict[str, Any]]:
    ids, names = model.classes.used, model.classes.names
    colors = to_hex(model.colors[ids - 1]), to_hex(model.label_colors[ids - 1])
    return [
        {"id": number, "name": names.get(number), "color": color, "label_color": label_color}
        for number, color, label_color in zip(ids.tolist(), *colors, strict=True)
    ]


def read_classes(rows: list[dict[str, Any]], clusters: list[dict[str, Any]]) -> dict[str, Any]:
    """Some fields of `Model`. A ValueError says what is wrong."""
    ids = [cluster["class"] for cluster in clusters]
    are_ids = all(type(number) is int and 1 <= number <= MAX_CLUSTERS for number in ids)
    if not (are_ids and [row["id"] for row in rows] == sorted(set(ids))):
        raise ValueError("classes do not match clusters")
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
