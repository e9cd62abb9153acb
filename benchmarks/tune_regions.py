"""Fit the cost of merging regions on the BSDS500 training set. The validation set is never read.

    python -m benchmarks.tune_regions BSDS500_FOLDER [--weights]

This fits the network to how often people part two regions, rewrites network.txt in
segment/regions/, and prints the threshold for weights.py there. With --weights it instead
prints the plain weights, which an evolution strategy improves from the present ones. Merit is
covering + PRI − 0.12 VI. Each photo also counts mirrored, and some of those in grey.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, xlogy

from benchmarks import bsds
from segment.api.regions import superpixel_graph
from segment.image.loading import load_pixels
from segment.options import RegionOptions, thread_count
from segment.regions.graph import Graph
from segment.regions.merging import Merger, merge_all
from segment.regions.network import ROWS, TABLE, Network
from segment.regions.weights import WEIGHTS, Weights

GENERATIONS, POPULATION, BATCH, SPREAD = 40, 16, 100, 0.08
MEAN_COUNTS = np.geomspace(16, 7, 13)  # Thresholds are tried that leave this many regions.
FINEST = 60

STOPS = 1000, 600, 350, 200, 120, 70, 45, 30, 20, 14, 10, 7, 5, 3, 2  # Where examples are taken
BORDERS_PER_STOP = 120
N_HIDDEN, N_STEPS, EXAMPLES_PER_STEP, RATE, DECAY = 16, 8000, 512, 0.01, 3e-4
GAIN = 2.0  # Of the network's log-odds, against the plain cost


class Example(NamedTuple):
    graph: Graph
    overlaps: np.ndarray  # Of each superpixel with each person's regions, side by side
    people: np.ndarray  # The first column of each


def prepare(photo, people):
    leaves, _, graph = superpixel_graph(load_pixels(photo, RegionOptions(), 1), RegionOptions())
    tables = [bsds.overlaps(leaves, truth) for truth in people]
    firsts = np.cumsum([0, *(table.shape[1] for table in tables[:-1])])
    return Example(graph, np.hstack(tables), firsts)


def training_set(folder):
    images = []
    for number, (photo, people) in enumerate(bsds.load_split(folder, "train")):
        mirrored = photo[:, ::-1] if number % 5 else photo[:, ::-1, 1]
        images += [prepare(photo, people), prepare(mirrored, [truth[:, ::-1] for truth in people])]
    return images


def summed(overlaps, owners):
    """The overlaps of the regions, each in the row of its id."""
    leaves = np.arange(len(owners))
    return csr_array((np.ones(len(owners)), (owners, leaves)), (len(owners),) * 2) @ overlaps


def evaluate(images, network):
    """The merit, smoothed over nearby thresholds; the best threshold; and its scores."""
    hierarchies = [merge_all(image.graph, network) for image in images]
    last_costs = np.concatenate([hierarchy.costs[-FINEST:] for hierarchy in hierarchies])
    thresholds = np.quantile(last_costs, 1 - (MEAN_COUNTS - 1) / FINEST)

    def score_at(threshold):
        scores = []
        for hierarchy, image in zip(hierarchies, images, strict=True):
            owners = hierarchy.owners(hierarchy.count_at(threshold))
            table = summed(image.overlaps, owners)[np.unique(owners)]
            scores.append(bsds.score_image(table, len(image.people)))
        return bsds.combine(scores)

    scores = [score_at(threshold) for threshold in thresholds]
    smoothed = np.convolve(np.array(scores) @ [1, 1, -0.12], [1 / 5] * 5, "valid")
    best = smoothed.argmax() + 2
    return smoothed.max(), thresholds[best], scores[best]


def fit_weights(images, rng):
    path = [np.array(WEIGHTS)]
    with ThreadPoolExecutor(thread_count(None)) as pool:
        for _ in range(GENERATIONS):
            batch = [images[index] for index in rng.permutation(len(images))[:BATCH]]
            moves = rng.normal(0, SPREAD, (POPULATION // 2, len(WEIGHTS)))
            moves = np.vstack([moves, -moves])
            tried = [Weights(*weights) for weights in path[-1] + moves]
            merits = [found[0] for found in pool.map(evaluate, [batch] * POPULATION, tried)]
            ranks = np.argsort(np.argsort(merits)) / (POPULATION - 1) - 0.5
            path.append(path[-1] + 2 * ranks @ moves / POPULATION)
    return Weights(*np.mean(path[-GENERATIONS // 3 :], axis=0).round(2).tolist())


def borders_met(image, network, rng):
    """At each stop, some borders' measures, how far people part them, and how much they matter."""
    merger = Merger(image.graph, network)
    for n_regions in STOPS:
        overlaps = summed(image.overlaps, merger.merge_to(n_regions).owners(n_regions))
        ends, measures = merger.borders()
        picked = rng.permutation(len(measures))[:BORDERS_PER_STOP]
        a, b = overlaps[ends[:, picked]]
        both, first, second = (np.add.reduceat(x, image.people, 1) for x in (a * b, a * a, b * b))
        apart = 1 - (both / np.sqrt(first * second)).mean(axis=1)
        p, q = a.sum(axis=1) / overlaps.sum(), b.sum(axis=1) / overlaps.sum()
        entropy_lost = xlogy(p + q, p + q) - xlogy(p, p) - xlogy(q, q)
        yield measures[picked], apart, np.sqrt(entropy_lost) * len(measures) / len(picked)


def fit_table(borders, rng):
    """Logistic regression by Adam, on standardised measures. The table is for the raw ones."""
    measures, apart, importance = map(np.concatenate, zip(*borders, strict=True))
    batches = rng.choice(len(apart), (N_STEPS, EXAMPLES_PER_STEP), p=importance / importance.sum())
    some = measures[batches[:100].ravel()]
    mean, deviation = some.mean(axis=0), some.std(axis=0)
    inputs = np.column_stack([(measures - mean) / deviation, np.ones(len(apart), np.float32)])

    table = rng.normal(0, 0.08, (len(ROWS), 1 + N_HIDDEN)).astype(np.float32)
    momentum, power = np.zeros_like(table), np.zeros_like(table)
    for step, batch in enumerate(batches):
        table[-1, 0] = 1
        sums = inputs[batch] @ table[:-1]
        counts = (sums > 0) | (np.arange(1 + N_HIDDEN) == 0)
        errors = (expit(sums * counts @ table[-1]) - apart[batch].astype(np.float32)) / len(batch)
        slopes = inputs[batch].T @ (errors[:, None] * table[-1] * counts), errors @ (sums * counts)
        slope = np.vstack(slopes) + DECAY * table
        momentum += 0.1 * (slope - momentum)
        power += 0.01 * (slope**2 - power)
        table -= RATE * (1 - step / N_STEPS) * momentum / (np.sqrt(power) + 1e-8)

    table[:, 0] *= GAIN
    table[-1] = 1, *(GAIN * table[-1, 1:])
    table[:-2] = (table[:-2] / deviation[:, None]).round(2)
    table[-2] -= mean @ table[:-2]
    return table.round(2) + 0


def fit_corrections(images, rng):
    """First on the borders that the plain weights meet, and then also on those that it meets."""
    borders, table = [], None
    for _ in range(2):
        network = Network.of(WEIGHTS, table)
        borders += [found for image in images for found in borders_met(image, network, rng)]
        table = fit_table(borders, rng)
    return table


def write_table(table):
    lines = ["# Written by benchmarks/tune_regions.py, and explained in network.py"]
    for name, numbers in zip(ROWS, table, strict=True):
        lines.append(f"{name:15}" + "".join(f"{number:7.2f}" for number in numbers))
    TABLE.write_text("\n".join(lines) + "\n")


def main(folder, flags):
    images, rng = training_set(folder), np.random.default_rng(0)
    if "--weights" in flags:
        print(fit_weights(images, rng))
        return
    table = fit_corrections(images, rng)
    write_table(table)
    merit, threshold, scores = evaluate(images, Network.of(WEIGHTS, table))
    print(f"THRESHOLD = {threshold:.2f}", f"training: {merit:.4f} {scores}", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
