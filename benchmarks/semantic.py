"""`semantic=True` beside the same calls without it, on photos that nothing was fitted on."""

from pathlib import Path

import numpy as np

import segment
from benchmarks import bsds
from benchmarks.cutout_objects import measured_cases
from benchmarks.harness import row, table

_HINTS = {"box": "A box", "point": "One point", "none": "None"}


def quality(data: Path) -> None:
    photos, truths = zip(*bsds.load_split(data / "bsds500", "val"), strict=True)
    methods = {
        "k=4": lambda photo: segment.segment_image(photo, 4),
        "k=4, `texture`": lambda photo: segment.segment_image(photo, 4, texture=True),
        "k=4, `semantic`": lambda photo: segment.segment_image(photo, 4, semantic=True),
        "Regions": segment.segment_regions,
        "Regions, `semantic`": lambda photo: segment.segment_regions(photo, semantic=True),
    }
    table("Whole objects", "Method", "Covering", "PRI", "VI")
    for name, method in methods.items():
        scores = bsds.score([method(photo).labels for photo in photos], truths)
        row(name, *(f"{value:.3f}" for value in scores))

    table("Cut-outs of whole objects", "Hint", "IoU", "With `semantic`")
    cases = list(measured_cases(data))
    for kind, name in _HINTS.items():
        ious = [
            [
                case.iou(segment.cut_out(case.photo, **case.hints[kind], semantic=semantic).mask)
                for semantic in (False, True)
            ]
            for case in cases
        ]
        row(name, *(f"{iou:.3f}" for iou in np.mean(ious, axis=0)))
