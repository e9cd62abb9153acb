"""The cost of merging two adjacent regions.

It is a plain sum of four features, plus a small neural network that predicts whether people would
keep the two apart. There is one network for `EdgeFeatures` alone, and one that also has
`SemanticFeatures`. `python -m benchmarks.tune_regions` fits both, and writes their files.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.jit.compiler import inline
from segment.jit.lanes import WIDTH, load, maximum, multiply_add, total, where
from segment.regions.edge_features import EdgeFeatures, SemanticFeatures

LINEAR_WEIGHTS = {"color": 1.0, "gradient": 1.0, "size": 1.0, "length": -0.5}


def row_names(is_semantic: bool) -> tuple[str, ...]:
    """Return the names of a network's rows: its features, and then its bias and output weights."""
    return *EdgeFeatures._fields, *SemanticFeatures._fields * is_semantic, "bias", "output"


def network_path(is_semantic: bool) -> Path:
    return Path(__file__).with_name("semantic_network.txt" if is_semantic else "network.txt")


class MergeCost(NamedTuple):
    """A linear term plus one hidden layer of rectified linear units."""

    table: Array  # (rows, 64) float32. Column 0 is the linear term, and the others are the units.
    threshold: float = 0.0  # The cost at which merging stops by default

    @classmethod
    def of(cls, linear: Mapping[str, float], network: Floats, threshold: float = 0.0) -> Self:
        """Return the sum of some `EdgeFeatures` with weights, and a (rows, 1 + units) network."""
        table = aligned((len(network), WIDTH), np.float32)
        table.fill(0)
        table[:, : network.shape[1]] = network
        for name, weight in linear.items():
            table[EdgeFeatures._fields.index(name), 0] += weight
        table[-1, 0] = 1
        return cls(table, threshold)

    @property
    def n_features(self) -> int:
        return len(self.table) - 2


@cache
def fitted_cost(is_semantic: bool = False) -> MergeCost:
    """Return the linear cost plus a network from its file."""
    lines = network_path(is_semantic).read_text().splitlines()
    rows = {name: numbers for name, *numbers in map(str.split, lines)}
    network = np.array([rows[name] for name in row_names(is_semantic)], float)
    return MergeCost.of(LINEAR_WEIGHTS, network, float(*rows["threshold"]))


@inline
def edge_cost(model: MergeCost, features: Array, edge: int) -> float:
    """Return the cost of merging along `edge`, from its row of (edges, n) `features`."""
    n_features = features.shape[1]
    sums = load(model.table, n_features)
    for row in range(n_features):
        sums = multiply_add(load(model.table, row), features[edge, row], sums)
    cost: float = total(where(1, sums, maximum(sums, 0)) * load(model.table, n_features + 1))
    return cost
