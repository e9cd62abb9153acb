"""Fit the cost of merging regions on the BSDS500 training set. The validation set is never read.

    python -m benchmarks.tune_regions BSDS500_FOLDER [--weights]

This fits the network to how often people keep two regions apart, rewrites network.txt in
segment/regions/, and prints the threshold for cost.py there: the one with the best
covering + PRI − 0.12 VI. Each photo also counts mirrored, and some of those in grey.
With --weights it instead searches for better linear weights, starting from the present ones.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, xlogy

from benchmarks import bsds
from segment.api.regions import oversegment
from segment.image.loading import load_pixels
from segment.options import RegionOptions, thread_count
from segment.regions.cost import LINEAR_WEIGHTS, ROWS, TABLE, MergeCost
from segment.regions.merging import Merger, merge_hierarchical
from segment.regions.rag import RegionGraph

GENERATIONS, POPULATION, BATCH, SPREAD = 40, 16, 100, 0.08
MEAN_COUNTS = np.geomspace(16, 7, 13)  # Thresholds are tried that leave this many regions.
FINEST = 60

STOPS = 1000, 600, 350, 200, 120, 70, 45, 30, 20, 14, 10, 7, 5, 3, 2  # Where examples are taken
BORDERS_PER_STOP = 120
N_HIDDEN, N_STEPS, EXAMPLES_PER_STEP, RATE, DECAY = 16, 8000, 512, 0.01, 3e-4
GAIN = 2.0  # Of the network's log-odds, against the linear cost


class Example(NamedTuple):
    graph: RegionGraph
    overlaps: np.ndarray  # Of each superpixel with each person's regions, side by side
    people: np.ndarray  # The first column of each


def prepare(photo, people):
    found = oversegment(load_pixels(photo, RegionOptions(), 1), RegionOptions())
    tables = [bsds.overlaps(found.labels, truth) for truth in people]
    firsts = np.cumsum([0, *(table.shape[1] for table in tables[:-1])])
    return Example(found.graph, np.hstack(tables), firsts)


def training_set(folder):
    images = []
    for number, (photo, people) in enumerate(bsds.load_split(folder, "train")):
        mirrored = photo[:, ::-1] if number % 5 else photo[:, ::-1, 1]
        images += [prepare(photo, people), prepare(mirrored, [truth[:, ::-1] for truth in people])]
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

    table = rng.normal(0, 0.08, (len(ROWS), 1 + N_HIDDEN)).astype(np.float32)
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


def fit_network(images, rng):
    """Return a table fitted on the edges that the linear cost meets, and then also on its own."""
    edges, table = [], None
    for _ in range(2):
        cost = MergeCost.of(LINEAR_WEIGHTS, table)
        edges += [found for image in images for found in edges_met(image, cost, rng)]
        table = fit_table(edges, rng)
    return table


def improve_linear_weights(images, rng):
    """Return the linear weights after an evolution strategy that starts from the present ones."""

    def named(values):
        return dict(zip(LINEAR_WEIGHTS, values.tolist(), strict=True))

    path = [np.array(list(LINEAR_WEIGHTS.values()))]
    with ThreadPoolExecutor(thread_count(None)) as pool:
        for _ in range(GENERATIONS):
            batch = [images[index] for index in rng.permutation(len(images))[:BATCH]]
            moves = rng.normal(0, SPREAD, (POPULATION // 2, len(LINEAR_WEIGHTS)))
            moves = np.vstack([moves, -moves])
            tried = [MergeCost.of(named(weights)) for weights in path[-1] + moves]
            scores = [found[0] for found in pool.map(evaluate, [batch] * POPULATION, tried)]
            ranks = np.argsort(np.argsort(scores)) / (POPULATION - 1) - 0.5
            path.append(path[-1] + 2 * ranks @ moves / POPULATION)
    return named(np.mean(path[-GENERATIONS // 3 :], axis=0).round(2))


def write_table(table):
    lines = ["# Written by benchmarks/tune_regions.py, and explained in cost.py"]
    for name, numbers in zip(ROWS, table, strict=True):
        lines.append(f"{name:18}" + "".join(f"{number:7.2f}" for number in numbers))
    TABLE.write_text("\n".join(lines) + "\n")


def main(folder, flags):
    images, rng = training_set(folder), np.random.default_rng(0)
    if "--weights" in flags:
        print(improve_linear_weights(images, rng))
        return
    table = fit_network(images, rng)
    write_table(table)
    score, threshold, scores = evaluate(images, MergeCost.of(LINEAR_WEIGHTS, table))
    print(f"THRESHOLD = {threshold:.2f}", f"training: {score:.4f} {scores}", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
