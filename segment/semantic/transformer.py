"""The forward pass of DINOv2-small (Oquab and others, 2023), in NumPy.

It is a vision transformer (Dosovitskiy and others, 2021): each square patch of the picture becomes
a token, a class token stands for the whole, and twelve layers mix them by self-attention.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from segment.arrays import Array
from segment.notices import report_progress
from segment.threads import in_parallel

PATCH_SIDE = 14  # In pixels
TAPPED_LAYERS = 6, 9, 12  # Those whose tokens are returned, from patterns to kinds of thing
MEAN_COLOR = np.array([0.485, 0.456, 0.406], np.float32)  # Of the pictures that it was trained on

_COLOR_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_N_LAYERS, _N_HEADS = 12, 6
_TRAINED_SIDE = 37  # In patches
_N_PARTS = 4  # Threads share the tokens in so many parts, whatever their own number.

Weights = Mapping[str, Array]


class Activations(NamedTuple):
    """What the network makes of a picture of n patches, which are in reading order."""

    tokens: Array  # (tapped layers, 1 + n, 384), after the final norm. The class token is first.
    attention: Array  # (heads, n): that of the class token to each patch, in the last layer


def forward(weights: Weights, picture: Array, threads: int) -> Activations:
    """Return the activations for an (h, w, 3) 8-bit sRGB picture of whole patches."""
    tapped = []
    with one_blas_thread():
        tokens = _embedded(weights, picture)
        for number in range(_N_LAYERS):
            report_progress("layers", number, _N_LAYERS)
            layer = _Layer(weights, f"encoder.layer.{number}", tokens)
            _in_parts(layer.project, len(tokens), threads)
            _in_parts(layer.update, len(tokens), threads)
            if number + 1 in TAPPED_LAYERS:
                tapped.append(_layer_norm(weights, "layernorm", tokens))
        attention = np.vstack([layer.attention(head, slice(1)) for head in range(_N_HEADS)])
    return Activations(np.stack(tapped), attention[:, 1:] / attention.sum(axis=1, keepdims=True))


def one_blas_thread() -> AbstractContextManager[object]:
    """Return a context in which BLAS starts no threads, as they could change the order of a sum."""
    from threadpoolctl import threadpool_limits  # It comes with the extra.

    return cast(AbstractContextManager[object], threadpool_limits(1, "blas"))


class _Layer:
    """One layer at work on (n, 384) tokens, which it updates in place."""

    def __init__(self, weights: Weights, name: str, tokens: Array) -> None:
        self._weights, self._name, self._tokens = weights, name, tokens
        shape = _N_HEADS, len(tokens), tokens.shape[1] // _N_HEADS
        self._queries, self._keys, self._values = np.empty((3, *shape), np.float32)

    def project(self, part: slice) -> None:
        """Compute the queries, keys and values of some tokens."""
        normed = _layer_norm(self._weights, f"{self._name}.norm1", self._tokens[part])
        for kind, heads in ("query", self._queries), ("key", self._keys), ("value", self._values):
            rows = self._linear(f"attention.attention.{kind}", normed)
            heads[:, part] = rows.reshape(len(rows), _N_HEADS, heads.shape[2]).swapaxes(0, 1)
        self._queries[:, part] *= self._queries.shape[2] ** -0.5

    def attention(self, head: int, part: slice) -> Array:
        """Return the (part, n) attention of some tokens to all, before it is made to sum to 1."""
        scores = self._queries[head, part] @ self._keys[head].T
        scores -= scores.max(axis=1, keepdims=True)
        return np.asarray(np.exp(scores, out=scores))

    def update(self, part: slice) -> None:
        """Add to some tokens what they attend to, and then their perceptron's output."""
        tokens, mixed = self._tokens[part], []
        for head in range(_N_HEADS):
            shares = self.attention(head, part)
            mixed.append(shares @ self._values[head] / shares.sum(axis=1, keepdims=True))
        scales = [self._weights[f"{self._name}.layer_scale{n}.lambda1"] for n in (1, 2)]
        tokens += scales[0] * self._linear("attention.output.dense", np.hstack(mixed))
        hidden = self._linear("mlp.fc1", _layer_norm(self._weights, f"{self._name}.norm2", tokens))
        tokens += scales[1] * self._linear("mlp.fc2", _gelu(hidden))

    def _linear(self, name: str, rows: Array) -> Array:
        result: Array = rows @ self._weights[f"{self._name}.{name}.weight"].T
        result += self._weights[f"{self._name}.{name}.bias"]
        return result


def _in_parts(function: Callable[[slice], None], n_tokens: int, threads: int) -> None:
    """Call `function` on each part of the tokens."""
    size = -(-n_tokens // _N_PARTS)
    parts = [slice(first, first + size) for first in range(0, n_tokens, size)]

    def work(first: int) -> None:
        for part in parts[first::threads]:
            function(part)

    in_parallel([partial(work, first) for first in range(min(threads, len(parts)))])


def _embedded(weights: Weights, picture: Array) -> Array:
    """Return the (1 + n, 384) first tokens: each patch's projection, plus that of its position."""
    n_rows, n_columns = (side // PATCH_SIDE for side in picture.shape[:2])
    colors = (picture / np.float32(255) - MEAN_COLOR) / _COLOR_DEVIATION
    patches = colors.reshape(n_rows, PATCH_SIDE, n_columns, PATCH_SIDE, 3).transpose(0, 2, 4, 1, 3)
    kernels = weights["embeddings.patch_embeddings.projection.weight"]
    tokens = patches.reshape(n_rows * n_columns, -1) @ kernels.reshape(len(kernels), -1).T
    tokens += weights["embeddings.patch_embeddings.projection.bias"]

    positions = weights["embeddings.position_embeddings"][0]
    by_row = _bicubic(n_rows) @ positions[1:].reshape(_TRAINED_SIDE, -1)
    tokens += (_bicubic(n_columns) @ by_row.reshape(n_rows, _TRAINED_SIDE, -1)).reshape(
        tokens.shape
    )
    return np.vstack([weights["embeddings.cls_token"][0] + positions[0], tokens])


def _bicubic(count: int) -> Array:
    """Return the (count, 37) matrix that resamples the trained positions along one axis.

    It is cubic convolution (Keys, 1981) with a = −0.75 and no antialiasing, as in training.
    """
    places = (np.arange(count)[:, None] + 0.5) * _TRAINED_SIDE / count - 0.5
    taps = np.floor(places).astype(int) + np.arange(-1, 3)
    gaps = np.abs(places - taps)
    near, far = (1.25 * gaps - 2.25) * gaps**2 + 1, -0.75 * (gaps - 1) * (gaps - 2) ** 2
    matrix = np.zeros((count, _TRAINED_SIDE), np.float32)
    index = np.arange(count)[:, None], taps.clip(0, _TRAINED_SIDE - 1)
    np.add.at(matrix, index, np.where(gaps <= 1, near, far))
    return matrix


def _layer_norm(weights: Weights, name: str, tokens: Array) -> Array:
    centered = tokens - tokens.mean(axis=1, keepdims=True)
    centered /= np.sqrt(np.vecdot(centered, centered)[:, None] / tokens.shape[1] + 1e-6)
    return np.asarray(centered * weights[f"{name}.weight"] + weights[f"{name}.bias"])


def _gelu(values: Array) -> Array:
    """Return the GELU of `values`, in the tanh form of Hendrycks and Gimpel (2016)."""
    gates = values * values  # The rest is in place, which halves the time.
    gates *= 0.044715 * (2 / np.pi) ** 0.5
    gates += (2 / np.pi) ** 0.5
    gates *= values
    np.tanh(gates, out=gates)
    gates += 1
    gates *= values
    gates *= 0.5
    return np.asarray(gates)
