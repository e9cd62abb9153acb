"""Find the constants in segment/methods/regions/weights.py on the BSDS500 training set.

    python -m benchmarks.tune_regions BSDS500_FOLDER

An evolution strategy improves covering + PRI − 0.12 VI, starting from the present weights.
Each photo also counts mirrored. The validation set is never read.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import bsds
from segment.data.loading import load_pixels
from segment.methods.regions.api import superpixel_graph
from segment.methods.regions.merging import merge_all
from segment.methods.regions.weights import WEIGHTS, Weights
from segment.options import RegionOptions, thread_count

GENERATIONS, POPULATION, BATCH, SPREAD = 40, 16, 100, 0.08
MEAN_COUNTS = 16, 13.5, 11.5, 10, 8.5, 7.2, 6  # Thresholds are tried that leave this many regions.
FINEST = 60


def prepare(photo, people):
    leaves, _, graph = superpixel_graph(load_pixels(photo, RegionOptions(), 1), RegionOptions())
    return graph, np.hstack([bsds.overlaps(leaves, truth) for truth in people]), len(people)


def evaluate(images, weights):
    """The objective, smoothed over nearby thresholds; the best threshold; and its scores."""
    hierarchies = [merge_all(graph, Weights(*weights)) for graph, _, _ in images]
    last_costs = np.concatenate([hierarchy.costs[-FINEST:] for hierarchy in hierarchies])
    thresholds = np.quantile(last_costs, 1 - (np.array(MEAN_COUNTS) - 1) / FINEST)

    def score_at(threshold):
        scores = []
        for hierarchy, (_, table, n_people) in zip(hierarchies, images, strict=True):
            owners = hierarchy.owners(hierarchy.count_at(threshold))
            members = (np.unique(owners)[:, None] == owners).astype(float)
            scores.append(bsds.score_image(members @ table, n_people))
        return bsds.combine(scores)

    scores = [score_at(threshold) for threshold in thresholds]
    smoothed = np.convolve(np.array(scores) @ [1, 1, -0.12], [1 / 3] * 3, "valid")
    best = smoothed.argmax() + 1
    return smoothed.max(), thresholds[best], scores[best]


def main(folder):
    images = [
        prepare(photo[:, ::direction], [truth[:, ::direction] for truth in people])
        for photo, people in bsds.load_split(folder, "train")
        for direction in (1, -1)
    ]
    rng, path = np.random.default_rng(0), [np.array(WEIGHTS)]
    print("start", *evaluate(images, path[0]), flush=True)
    with ThreadPoolExecutor(thread_count(None)) as pool:
        for _ in range(GENERATIONS):
            batch = [images[index] for index in rng.permutation(len(images))[:BATCH]]
            moves = rng.normal(0, SPREAD, (POPULATION // 2, len(WEIGHTS)))
            moves = np.vstack([moves, -moves])
            merits = [
                found[0] for found in pool.map(evaluate, [batch] * POPULATION, path[-1] + moves)
            ]
            ranks = np.argsort(np.argsort(merits)) / (POPULATION - 1) - 0.5
            path.append(path[-1] + 2 * ranks @ moves / POPULATION)
    weights = np.mean(path[-GENERATIONS // 3 :], axis=0).round(2).tolist()
    merit, threshold, scores = evaluate(images, weights)
    print(
        Weights(*weights),
        f"THRESHOLD = {threshold:.2f}",
        f"training: {merit:.4f} {scores}",
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
