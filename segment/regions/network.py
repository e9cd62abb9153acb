"""The cost of a merge: a weighted sum of its measures, plus a few more that count when above 0.

The first sum is `Weights`, which is right in the main. The others are a network with one hidden
layer, and correct it where measures act together, as a faint edge does in a calm sky.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.jit.compiler import inline
from segment.jit.lanes import WIDTH, load, maximum, multiply_add, total, where
from segment.regions.measures import Measures
from segment.regions.weights import WEIGHTS, Weights

TABLE = Path(__file__).with_name("network.txt")
ROWS = (*Measures._fields, "constant", "gain")


class Network(NamedTuple):
    table: Array  # (ROWS, 64) float32: a column for each sum. The first counts whatever its sign.

    @classmethod
    def of(cls, weights: Weights, corrections: Floats | None = None) -> Self:
        table = aligned((len(ROWS), WIDTH), np.float32)
        table.fill(0)
        if corrections is not None:
            table[:, : corrections.shape[1]] = corrections
        table[: len(weights), 0] += weights
        table[-1, 0] = 1
        return cls(table)


@cache
def fitted_network() -> Network:
    lines = (line.split() for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    rows = {name: numbers for name, *numbers in lines}
    return Network.of(WEIGHTS, np.array([rows[name] for name in ROWS], float))


@inline
def price(network: Network, measures: Array, border: int) -> float:
    n_measures = measures.shape[1]
    sums = load(network.table, n_measures)
    for row in range(n_measures):
        sums = multiply_add(load(network.table, row), measures[border, row], sums)
    cost: float = total(where(1, sums, maximum(sums, 0)) * load(network.table, n_measures + 1))
    return cost
