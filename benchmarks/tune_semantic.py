"""Fit the discriminants of `--semantic`: `python -m benchmarks.tune_semantic BSDS500_FOLDER`.

It reads the training set alone, and rewrites segment/semantic/discriminants.txt. Models that were
saved under other discriminants are refused afterwards.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.linalg import eigh

from benchmarks import bsds
from segment.image.ranges import BYTES
from segment.semantic.discriminants import N_DISCRIMINANTS, TABLE
from segment.semantic.patches import patches_of

SHRINKAGE = 0.5  # Of the mean variance within regions; added along every direction


def covariances(photo, people):
    """Return the covariance of a photo's embeddings: in all, and between people's regions."""
    embeddings = patches_of(photo, None, BYTES, 1).embeddings[:, :, -1].astype(float)
    size, rows = embeddings.shape[1::-1], embeddings.reshape(-1, embeddings.shape[2])
    rows, between = rows - rows.mean(axis=0), []
    for truth in people:
        labels = np.ravel(Image.fromarray(truth).resize(size, Image.Resampling.NEAREST))
        members = labels == np.unique(labels)[:, None]
        sums = members @ rows
        between.append(sums.T @ (sums / members.sum(axis=1, keepdims=True)))
    return np.array([rows.T @ rows, np.mean(between, axis=0)]) / len(rows)


def main(folder):
    photos = bsds.load_split(folder, "train")
    total, between = sum(covariances(*pair) for pair in photos) / len(photos)
    within = total - between
    within += SHRINKAGE * within.diagonal().mean() * np.eye(len(within))
    directions = eigh(between, within)[1][:, ::-1][:, :N_DISCRIMINANTS]
    directions *= (
        np.sign(directions.sum(axis=0)) / np.trace(directions.T @ total @ directions) ** 0.5
    )
    np.savetxt(
        TABLE, directions.round(2) + 0, "%5.2f", header="Written by benchmarks/tune_semantic.py"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
