"""Telling found objects from specks and haze, by their size and the sharpness of their outlines.

This is the validation step of Yanowitz and Bruckstein (1989). A smudge or a reflection may have as
much contrast as a faint object, but it fades out gradually.
"""

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import kernel
from segment.measure.components import ConnectedComponents, Runs

_GRADIENT, _CONTRAST, _TOP, _BOTTOM, _LEFT, _RIGHT = range(6)


def typical_sharpness(inside: Array, contrast: Array, least_area: float) -> float:
    """Return the gradient of the usual outline over its contrast, for (planes, h, w) arrays.

    Each object of `least_area` or more counts by its gradient summed along its outline. With no
    such object it is 0.
    """
    tables = []
    for mask, plane in zip(inside, contrast, strict=True):
        components = ConnectedComponents(mask)
        is_counted = (components.labels > 0) & (components.sizes >= least_area)
        tables.append(_describe(components, plane)[is_counted])
    table = np.concatenate(tables)
    table = table[table[:, _CONTRAST] > 0]
    sharpness = table[:, _GRADIENT] / table[:, _CONTRAST]
    order = np.argsort(sharpness)
    weights = np.cumsum(table[order, _GRADIENT])
    return float(sharpness[order[np.searchsorted(weights, weights[-1] / 2)]]) if len(order) else 0.0


def remove_false_objects(
    margin: Array, contrast: Array, least_area: float, least_sharpness: float, widest: int
) -> None:
    """Make the (planes, h, w) margin negative on each plane's small or soft components.

    Those wider than `widest` always stay, so that a halo of that width gives any chunk the same.
    """
    for plane, own in zip(margin, contrast, strict=True):
        components = ConnectedComponents(plane >= 0)
        gradients, contrasts, top, bottom, left, right = _describe(components, own).T
        is_false = (components.sizes < least_area) | (gradients < least_sharpness * contrasts)
        is_false &= (components.labels > 0) & (np.maximum(bottom - top, right - left) < widest)
        if is_false.any():
            plane[components.paint(is_false)] = -64


def _describe(components: ConnectedComponents, contrast: Array) -> Floats:
    """Return a row for each component: its outline's summed gradient and contrast, and its box."""
    table = np.zeros((len(components.labels), 6))
    table[:, [_TOP, _LEFT]] = np.inf
    _add_runs(components.runs, components.labels, frozen(contrast), table)
    return table


@kernel
def _add_runs(runs: Runs, labels: Array, contrast: Array, table: Floats) -> None:
    """The two ends of each run stand for the outline, unless they are at the frame or by NaN."""
    height, width = contrast.shape
    for run in range(len(runs.components)):
        row = table[runs.components[run]]
        if not labels[runs.components[run]]:
            continue
        y, first = divmod(runs.starts[run], width)
        last = first + runs.starts[run + 1] - runs.starts[run] - 1
        row[_TOP], row[_BOTTOM] = min(row[_TOP], y), y
        row[_LEFT], row[_RIGHT] = min(row[_LEFT], first), max(row[_RIGHT], last)
        for x in first, last:
            if 0 < x < width - 1 and 0 < y < height - 1:
                across = contrast[y, x + 1] - contrast[y, x - 1]
                down = contrast[y + 1, x] - contrast[y - 1, x]
                gradient = np.sqrt(across * across + down * down) / 2
                if not np.isnan(gradient):
                    row[_GRADIENT] += gradient
                    row[_CONTRAST] += contrast[y, x]
