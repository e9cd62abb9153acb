"""Fit the cost of merging regions on the BSDS500 training set. The validation set is never read.

    python -m benchmarks.tune_regions BSDS500_FOLDER [--semantic]

This fits a network to how often people keep two regions apart, and rewrites its file in
segment/regions/. The threshold is the one with the best covering + PRI − 0.12 VI. Each photo also
counts mirrored, and some of those in grey. Cut-outs use the networks, so refit those afterwards.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, xlogy

from benchmarks import bsds
from segment.api.regions import oversegment
from segment.image.loading import load_pixels
from segment.options import RegionOptions
from segment.regions.cost import LINEAR_WEIGHTS, MergeCost, network_path, row_names
from segment.regions.merging import Merger, merge_hierarchical
from segment.regions.rag import RegionGraph

MEAN_COUNTS = np.geomspace(16, 7, 13)  # Thresholds are tried that leave this many regions.
FINEST = 60

STOPS = 1000, 600, 350, 200, 120, 70, 45, 30, 20, 14, 10, 7, 5, 3, 2  # Where examples are taken
BORDERS_PER_STOP = 120
N_AVERAGED = 3  # Networks, from different random starts
N_HIDDEN, N_STEPS, EXAMPLES_PER_STEP, RATE, DECAY = 16, 8000, 512, 0.01, 3e-4
GAIN = 2.0  # Of the network's log-odds, against the linear cost


class Example(NamedTuple):
    graph: RegionGraph
    overlaps: np.ndarray  # Of each superpixel with each person's regions, side by side
    people: np.ndarray  # The first column of each


def prepare(photo, people, options):
    found = oversegment(load_pixels(photo, options, 1), options)
    tables = [bsds.overlaps(found.labels, truth) for truth in people]
    firsts = np.cumsum([0, *(table.shape[1] for table in tables[:-1])])
    return Example(found.graph, np.hstack(tables), firsts)


def training_set(folder, options):
    images = []
    for number, (photo, people) in enumerate(bsds.load_split(folder, "train")):
        mirrored = photo[:, ::-1] if number % 5 else photo[:, ::-1, 1]
        images.append(prepare(photo, people, options))
        images.append(prepare(mirrored, [truth[:, ::-1] for truth in people], options))
    return images


def summed(overlaps, region_of):
    """Return the overlaps of the regions, each in the row of its id."""
    leaves = np.arange(len(region_of))
    return (
        csr_array((np.ones(len(region_of)), (region_of, leaves)), (len(region_of),) * 2) @ overlaps
    )


def evaluate(images, cost):
    """Return the best score, smoothed over nearby thresholds, with its threshold and parts."""
    trees = [merge_hierarchical(image.graph, cost) for image in images]
    last_costs = np.concatenate([tree.costs[-FINEST:] for tree in trees])
    thresholds = np.quantile(last_costs, 1 - (MEAN_COUNTS - 1) / FINEST)

    def score_at(threshold):
        scores = []
        for tree, image in zip(trees, images, strict=True):
            region_of = tree.region_of(tree.count_at(threshold))
            table = summed(image.overlaps, region_of)[np.unique(region_of)]
            scores.append(bsds.score_image(table, len(image.people)))
        return bsds.combine(scores)

    scores = [score_at(threshold) for threshold in thresholds]
    smoothed = np.convolve(np.array(scores) @ [1, 1, -0.12], [1 / 5] * 5, "valid")
    best = smoothed.argmax() + 2
    return smoothed.max(), thresholds[best], scores[best]


def edges_met(image, cost, rng):
    """Yield at each stop some edges' features, how far people part them, and their weights."""
    merger = Merger(image.graph, cost)
    for n_regions in STOPS:
        overlaps = summed(image.overlaps, merger.merge_to(n_regions).region_of(n_regions))
        ends, features = merger.edges()
        picked = rng.permutation(len(features))[:BORDERS_PER_STOP]
        a, b = overlaps[ends[:, picked]]
        both, first, second = (np.add.reduceat(x, image.people, 1) for x in (a * b, a * a, b * b))
        apart = 1 - (both / np.sqrt(first * second)).mean(axis=1)
        p, q = a.sum(axis=1) / overlaps.sum(), b.sum(axis=1) / overlaps.sum()
        entropy_lost = xlogy(p + q, p + q) - xlogy(p, p) - xlogy(q, q)
        yield features[picked], apart, np.sqrt(entropy_lost) * len(features) / len(picked)


def fit_table(edges, rng):
    """Return a network for raw features, fitted by Adam on the logistic loss."""
    features, apart, importance = map(np.concatenate, zip(*edges, strict=True))
    batches = rng.choice(len(apart), (N_STEPS, EXAMPLES_PER_STEP), p=importance / importance.sum())
    some = features[batches[:100].ravel()]
    mean, deviation = some.mean(axis=0), some.std(axis=0)
    inputs = np.column_stack([(features - mean) / deviation, np.ones(len(apart), np.float32)])

    table = rng.normal(0, 0.08, (inputs.shape[1] + 1, 1 + N_HIDDEN)).astype(np.float32)
    momentum, power = np.zeros_like(table), np.zeros_like(table)
    for step, batch in enumerate(batches):
        table[-1, 0] = 1
        sums = inputs[batch] @ table[:-1]
        counts = (sums > 0) | (np.arange(1 + N_HIDDEN) == 0)
        errors = (expit(sums * counts @ table[-1]) - apart[batch].astype(np.float32)) / len(batch)
        gradients = (
            inputs[batch].T @ (errors[:, None] * table[-1] * counts),
            errors @ (sums * counts),
        )
        gradient = np.vstack(gradients) + DECAY * table
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient**2 - power)
        table -= RATE * (1 - step / N_STEPS) * momentum / (np.sqrt(power) + 1e-8)

    table[:, 0] *= GAIN
    table[-1] = 1, *(GAIN * table[-1, 1:])
    table[:-2] = (table[:-2] / deviation[:, None]).round(2)
    table[-2] -= mean @ table[:-2]
    return table.round(2) + 0


def averaged(tables):
    """Return one network whose output is the mean of those of several."""
    linear = np.mean([table[:, :1] for table in tables], axis=0)
    units = np.hstack([table[:, 1:] for table in tables])
    units[-1] /= len(tables)
    return np.hstack([linear, units]).round(2) + 0


def fit_network(images, names, rng):
    """Return a table fitted on the edges that the linear cost meets, and then also on its own."""
    edges, table = [], np.zeros((len(names), 1))
    for n_networks in 1, N_AVERAGED:
        cost = MergeCost.of(LINEAR_WEIGHTS, table)
        edges += [found for image in images for found in edges_met(image, cost, rng)]
        table = averaged([fit_table(edges, rng) for _ in range(n_networks)])
    return table


def main(folder, is_semantic):
    images, names = (
        training_set(folder, RegionOptions(semantic=is_semantic)),
        row_names(is_semantic),
    )
    table = fit_network(images, names, np.random.default_rng(0))
    score, threshold, scores = evaluate(images, MergeCost.of(LINEAR_WEIGHTS, table))
    lines = ["# Written by benchmarks/tune_regions.py, and explained in cost.py"]
    for name, numbers in [*zip(names, table, strict=True), ("threshold", [threshold])]:
        lines.append(f"{name:18}" + "".join(f" {number:6.2f}" for number in numbers))
    network_path(is_semantic).write_text("\n".join(lines) + "\n")
    print(f"training: {score:.4f} {scores}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--semantic" in sys.argv[2:])
