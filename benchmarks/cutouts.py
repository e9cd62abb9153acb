"""Cut-outs against OpenCV's `grabCut`: how well they overlap the object, and how fast they are."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import segment
from benchmarks.cutout_objects import Case, bsds_cases, corrected, measured_cases
from benchmarks.harness import duration, load, row, seconds, table, times, warm_seconds
from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft, Editor
from segment.cutout.hints import Hints

_HINTS = {
    "box": "A box",
    "few": "Few strokes",
    "many": "Many strokes",
    "point": "One point",
    "any point": "One point, anywhere on the object",
    "keep and drop": "One point, and one on the background",
    "none": "None",
}
_CORRECTED = {"point": (1, 2, 4), "box": (1, 3)}  # The numbers of corrections that get a row
_N_ROUNDS = 5  # As in OpenCV's tutorial
_DOG = 660, 0, 2620, 4032


def grab_cut(photo: np.ndarray, box: list[int] | None = None, marks: np.ndarray | None = None):
    if marks is None:
        sides = np.full(photo.shape[:2], cv2.GC_BGD, np.uint8)
        sides[box[1] : box[3], box[0] : box[2]] = cv2.GC_PR_FGD
        sides[0, 0] = cv2.GC_BGD  # It fails on a box that fills the photo.
    else:
        sides = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[marks]
    cv2.grabCut(photo, sides, None, None, None, _N_ROUNDS, cv2.GC_INIT_WITH_MASK)
    return np.isin(sides, [cv2.GC_FGD, cv2.GC_PR_FGD])


def _ours(photo: np.ndarray, **hints: object) -> np.ndarray:
    return segment.cut_out(photo, **hints).mask


def _scored(method, cases: list[Case], kind: str) -> tuple[float, float]:
    """The mean IoU, and the mean time."""
    method(cases[0].photo, **cases[0].hints[kind])
    started = time.perf_counter()
    masks = [method(case.photo, **case.hints[kind]) for case in cases]
    return np.mean(list(map(Case.iou, cases, masks))), (time.perf_counter() - started) / len(cases)


def _corrections(case: Case, kind: str, count: int) -> list[float]:
    """The IoU at first, and after each point that is put on the largest error."""
    hints = case.hints[kind]
    masks = [_ours(case.photo, **hints)]
    for _ in range(count):
        hints = corrected(case, hints, masks[-1])
        masks.append(_ours(case.photo, **hints))
    return list(map(case.iou, masks))


def _compare(title: str, cases: Iterable[Case]) -> None:
    table(title, "Hint", "Objects", "IoU", "`grabCut`", "Time", "Lead")
    cases = list(cases)
    for kind, name in _HINTS.items():
        chosen = [case for case in cases if kind in case.hints]
        iou, ours = _scored(_ours, chosen, kind)
        their_iou = lead = ""
        if kind in ("box", "few", "many"):
            score, theirs = _scored(grab_cut, chosen, kind)
            their_iou, lead = f"{score:.3f}", times(theirs / ours)
        row(name, len(chosen), f"{iou:.3f}", their_iou, duration(ours), lead)
    for kind, counts in _CORRECTED.items():
        ious = np.mean([_corrections(case, kind, max(counts)) for case in cases], axis=0)
        for count in counts:
            row(
                f"{_HINTS[kind]}, and {count} to correct it",
                len(cases),
                f"{ious[count]:.3f}",
                "",
                "",
                "",
            )


def quality(data: Path) -> None:
    _compare("Cut-outs of the GrabCut and Berkeley objects", measured_cases(data))
    _compare("Cut-outs of objects in BSDS500's validation photos", bsds_cases(data, "val"))


def large(data: Path) -> None:
    photo = load(data / "photos/dog-portrait.jpg")
    ours = warm_seconds(partial(segment.cut_out, photo, _DOG))
    cutter = Cutter(photo, None, 1)
    editor = Editor(cutter, [Draft(Hints(), cutter.cut(Hints()))])

    def stroke() -> None:
        editor.paint(np.array([[1500, 1800], [1600, 3600]]), True, 40)
        editor.pictures()
        editor.undo()

    table("A cut-out at 12 MP", "From a box", "Lead over `grabCut`", "One more stroke")
    theirs = seconds(partial(grab_cut, photo, _DOG))
    row(duration(ours), times(theirs / ours), duration(warm_seconds(stroke)))
